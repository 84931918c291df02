/// What inference knows of results whose attributes the graph computes.

#include <tenon/ops/builtins.hpp>
#include <tenon/runtime/model.hpp>

#include "support/support.hpp"

namespace tenon::test {
namespace {

using namespace ops;

AnyValue size_list(Graph& g, const std::vector<std::int64_t>& values) {
  return g.constant(Tensor::of({std::ssize(values)}, values));
}

/// The size of one axis as a list of one, in the steps that PyTorch's exporter takes.
AnyValue size_of_axis(const AnyValue& x, std::int64_t axis) {
  Graph& g = x.graph();
  const AnyValue size = g.add(Gather{}, g.add(ShapeOf{}, x), g.constant(Tensor::scalar(axis)));
  return g.add(Unsqueeze{{0}}, size);
}

AnyValue with_computed(const Op& op, std::string_view attribute, const AnyValue& x,
                       const AnyValue& value) {
  return x.graph().value({x.graph().add_node(op.deferring(attribute), {x, value})});
}

/// That `y` is inferred to have this shape, and that runs at several sizes bear it out.
void check_inferred(const AnyValue& y, const std::string& expected) {
  CHECK(to_string(y.shape()) == expected);
  Graph g = y.graph();
  g.output("y", g.value(y.entry()));
  const Model model(g);
  for (const std::int64_t open : {1, 2, 5}) {
    Ints sizes;
    for (const Dim& dim : g.type({g.inputs()[0]}).shape) {
      sizes.push_back(dim.known() ? dim.size() : open);
    }
    const Tensor result = model.run({Tensor(DType::f32, sizes)})[0];
    CHECK(y.type().admits(result.type()));
  }
}

TEST_CASE("a computed shape gives its rank, and its known elements give sizes") {
  Graph g;
  const AnyValue x = g.input<float>("x", {Dim(), Dim(), 12});
  const AnyValue leading = g.add(Slice{{0}, {-1}}, g.add(ShapeOf{}, x));
  const AnyValue heads = g.add(Concat{}, leading, size_list(g, {3}), size_of_axis(x, -1) / 3);
  check_inferred(with_computed(Reshape{}, "shape", x, heads), "[?,?,3,4]");

  const AnyValue reversed = g.add(Slice{{-1}, {-9}, {0}, {-1}}, g.add(ShapeOf{}, x));
  const AnyValue narrow = g.add<std::int64_t>(Cast{}, g.add<std::int32_t>(Cast{}, reversed));
  check_inferred(with_computed(Reshape{}, "shape", x, narrow), "[12,?,?]");

  // 0 and -1 are not sizes.
  const AnyValue halved = g.add<std::int64_t>(Cast{}, g.add<float>(Cast{}, size_of_axis(x, 2)) / 2);
  const AnyValue codes = g.add(Concat{}, size_list(g, {0, -1}), halved, size_list(g, {2}));
  check_inferred(with_computed(Reshape{.copy_zeros = true}, "shape", x, codes), "[?,?,6,2]");
}

TEST_CASE("PyTorch's expand, which replaces each -1 of a shape by 1, keeps its sizes") {
  Graph g;
  const AnyValue x = g.input<float>("x", {Dim(), 1, 6});
  const AnyValue asked = g.add(Concat{}, size_of_axis(x, 0), size_list(g, {4, -1}));
  const AnyValue one = g.constant(Tensor::scalar<std::int64_t>(1));
  const AnyValue ones = with_computed(Expand{}, "shape", one, g.add(ShapeOf{}, asked));
  const AnyValue shape = g.add(Where{}, g.add(Equal{}, asked, ones * -1), ones, asked);
  check_inferred(ones, "[3]");
  check_inferred(with_computed(Expand{}, "shape", x, shape), "[?,4,6]");
}

TEST_CASE("an operator keeps its rank and its other axes while its attribute is unknown") {
  Graph g;
  const AnyValue x = g.input<float>("x", {Dim(), 7, 3});
  const AnyValue batch = size_of_axis(x, 0);
  const AnyValue zero = batch - batch;
  check_inferred(with_computed(Slice{.starts = {0}, .axes = {1}}, "ends", x, batch), "[?,?,3]");
  check_inferred(with_computed(Pad{.axes = {2}}, "pads", x, g.add(Concat{}, batch, zero)),
                 "[?,7,?]");
  check_inferred(with_computed(Tile{}, "repeats", x, g.add(ShapeOf{}, x)), "[?,?,?]");
  check_inferred(with_computed(Unsqueeze{}, "axes", x, zero), "[?,?,?,?]");
  check_inferred(with_computed(ReduceSum{}, "axes", x, zero), "[?,?,?]");
  check_inferred(with_computed(ReduceMax{.keep_dims = false}, "axes", x, zero), "[?,?]");
}

TEST_CASE("an attribute that is fully known counts as a plain one, once its source is known") {
  Graph g;
  const AnyValue x = g.input("x", {DType::f32});
  const AnyValue rank = g.add(ReduceProd{}, g.add(ShapeOf{}, g.add(ShapeOf{}, x)));
  g.output("y", with_computed(Unsqueeze{}, "axes", x, rank));
  g.output("z", with_computed(Slice{.starts = {0}}, "ends", x, size_of_axis(x, 1)));
  CHECK_FALSE(g.type(g.outputs()[0].entry).shape.has_rank());

  const Graph known = infer_from({.inputs = {{DType::f32, {9, 4, Dim()}}}})(g);
  CHECK(to_string(known.type(known.outputs()[0].entry).shape) == "[9,4,?,1]");
  CHECK(to_string(known.type(known.outputs()[1].entry).shape) == "[4,4,?]");
}

TEST_CASE("shape arithmetic that is too long to follow still gives the rank") {
  Graph g;
  const AnyValue x = g.input<float>("x", {Dim(), 6});
  AnyValue shape = g.add(ShapeOf{}, x);
  // A walk that followed every path would take 2^100 steps.
  for (int i = 0; i < 100; ++i) shape = g.add(Max{}, shape, shape);
  check_inferred(with_computed(Reshape{}, "shape", x, shape), "[?,?]");
}

}  // namespace
}  // namespace tenon::test
