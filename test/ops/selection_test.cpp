#include <cmath>

#include <tenon/tenon.hpp>

#include "support/support.hpp"

namespace tenon::test {
namespace {

using namespace ops;

Tensor integers(const Ints& shape, const std::vector<std::int64_t>& values) {
  return Tensor::of(shape, values);
}

/// The operator on inputs of unknown shape.
Tensors run_alone(const Op& op, const Tensors& inputs) {
  Graph g;
  std::vector<AnyValue> values;
  for (const Tensor& input : inputs) {
    values.push_back(g.input(std::to_string(values.size()), {input.dtype()}));
  }
  for (const AnyValue& output : g.values(g.add_node(op, values))) g.output("", output);
  return Model(g).run(inputs);
}

TEST_CASE("sorting is stable, puts NaN last, and tells all integers apart") {
  const Tensor x = floats({6}, {0, NAN, -0.0F, INFINITY, -2, 0});
  CHECK(run_alone(ArgSort{}, {x})[0] == integers({6}, {4, 0, 2, 5, 3, 1}));
  CHECK(run_alone(TopK{4}, {x})[1] == integers({4}, {1, 3, 0, 2}));
  CHECK(run_alone(TopK{0}, {x})[0].shape() == Ints{0});
  const Tensor wide = integers({3}, {INT64_MAX - 1, INT64_MIN, INT64_MAX});
  CHECK(run_alone(TopK{2}, {wide})[0] == integers({2}, {INT64_MAX, INT64_MAX - 1}));
  CHECK_ERROR(run_alone(TopK{7}, {x}), "cannot take 7 of 6 elements");
}

TEST_CASE("NonZero and Compress may find many, one or none") {
  const Tensor x = floats({2, 3}, {0, 5, 0, NAN, 0, 7});
  CHECK(run_alone(NonZero{}, {x})[0] == integers({2, 3}, {0, 1, 1, 1, 0, 2}));
  CHECK(run_alone(NonZero{}, {Tensor(DType::i8, {2, 3})})[0] == integers({2, 0}, {}));
  CHECK(run_alone(NonZero{}, {Tensor(DType::f32, {0, 3})})[0] == integers({2, 0}, {}));
  CHECK(run_alone(NonZero{}, {Tensor::scalar(true)})[0] == integers({0, 1}, {}));
  CHECK(run_alone(Compress{-1}, {x, Tensor::of<bool>({2}, {false, true})})[0] ==
        floats({2, 1}, {5, 0}));
  CHECK_ERROR(run_alone(Compress{}, {x, Tensor::full(DType::boolean, {3}, 1)}), "out of range");
}

TEST_CASE("Unique gives slices sorted, or as they first occur") {
  const Tensor x = integers({2, 4}, {3, 1, 3, 1, 0, 9, 0, 2});
  CHECK(run_alone(Unique{1}, {x}) == Tensors{integers({2, 3}, {1, 1, 3, 2, 9, 0}),
                                             integers({3}, {3, 1, 0}), integers({4}, {2, 1, 2, 0}),
                                             integers({3}, {1, 1, 2})});
  CHECK(run_alone(Unique{1, false}, {x}) ==
        Tensors{integers({2, 3}, {3, 1, 1, 0, 9, 2}), integers({3}, {0, 1, 3}),
                integers({4}, {0, 1, 0, 2}), integers({3}, {2, 1, 1})});
  CHECK(run_alone(Unique{}, {integers({0}, {})})[0] == integers({0}, {}));
}

TEST_CASE("suppression treats each class apart") {
  const Tensors inputs{floats({1, 3, 4}, {0, 0, 2, 2, 2, 2.1F, 0, 0, 5, 5, 6, 6}),
                       floats({1, 2, 3}, {0.5, 0.9F, 0.6F, 0.9F, 0.9F, 0.1F})};
  CHECK(run_alone(NonMaxSuppression{9, 0.5F, 0.2F}, inputs)[0] ==
        integers({3, 3}, {0, 0, 1, 0, 0, 2, 0, 1, 0}));
  CHECK(run_alone(NonMaxSuppression{1}, inputs)[0] == integers({2, 3}, {0, 0, 1, 0, 1, 0}));
  CHECK(run_alone(NonMaxSuppression{}, inputs)[0] == integers({0, 3}, {}));
}

/// The rows whose first element is positive, times a matrix.
Graph filter() {
  Graph g;
  const AnyValue x = g.input<float>("x", {8, 2});
  const AnyValue first = g.add(Gather{1}, x, g.constant(integers({}, {0})));
  const AnyValue kept = g.add(Compress{}, x, first > 0).named("kept");
  g.output("y", g.add(MatMul{}, kept, g.constant(floats({2, 1}, {1, 10}))));
  return g;
}

Tensor rows_with(int count, float value) {
  const Tensor x(DType::f32, {8, 2});
  std::ranges::fill(x.values<float>().last(std::size_t{2} * count), value);
  return x;
}

TEST_CASE("sizes that depend on data stay within one plan") {
  Context context(compile(filter()));
  CHECK(to_string(context.program().outputs()[0].type) == "f32[?,1]");
  for (const int count : {3, 0, 8, 1, 5, 7, 3}) {
    check_close(context.run({rows_with(count, 2)}), {Tensor::full(DType::f32, {count, 1}, 22)});
  }
  CHECK(context.program().plan_count() == 1);
  const Tensors inputs{rows_with(2, 1)};
  const Tensors outputs{Tensor(DType::f32, {3, 1})};
  CHECK_ERROR(context.run(inputs, outputs), "must be f32[2,1] for these inputs");
}

TEST_CASE("a size that depends on data may shape other tensors, and variables carry on across it") {
  Graph g;
  const AnyValue x = g.input<float>("x", {"n"});
  const AnyValue positive = g.add(Compress{}, x, x > 0);
  const AnyValue distinct = std::get<0>(g.add(Unique{}, positive));
  const AnyValue scale = g.variable("scale", floats({}, {7}));
  g.output(
      "",
      g.value({g.add_node(Op(Expand{}).deferring("shape"), {scale, g.add(ShapeOf{}, distinct)})}));
  g.output("", positive);
  g.output("", x);
  const Tensor input = floats({4}, {2, -1, 2, 1});
  CHECK(Model(g).run({input}) == Tensors{floats({2}, {7, 7}), floats({3}, {2, 2, 1}), input});
  g.add(Assign{}, scale, scale + 1);
  Context context(compile(g));
  context.run({input});
  CHECK(context.run({floats({3}, {1, 2, 3})})[0] == floats({3}, {8, 8, 8}));
}

}  // namespace
}  // namespace tenon::test
