/// Small files that ask for much. This runs under caps on memory and time.

#include <tenon/tenon.hpp>

#include "support/onnx_writer.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

using namespace ops;
using detail::concat;

constexpr std::int64_t huge = std::int64_t{1} << 40;

Registry held_to(const Limits& limits) { return Registry(onnx_ops::all).with_limits(limits); }

Graph load(const std::string& bytes, const Limits& limits = {}) {
  return load_onnx(std::as_bytes(std::span(bytes)), held_to(limits));
}

Tensors run_alone(const Graph& g, const Tensors& inputs = {}) {
  return Model(g, {cpu({.threads = 1})}).run(inputs);
}

/// Each function calls the one before it, `width` times.
std::string calls(int depth, int width) {
  Messages functions{function("F0", {"in"}, {node("Neg", {"in"}, {"out"})})};
  for (int i = 1; i < depth; ++i) {
    const std::string inner = concat("F", i - 1);
    functions.push_back(
        function(concat("F", i), {"in"},
                 width == 1 ? Messages{call(inner, {"in"}, "out")}
                            : Messages{call(inner, {"in"}, "half"), call(inner, {"half"}, "out")}));
  }
  const Message use = call(concat("F", depth - 1), {"x"}, "y");
  return Message{model(graph({use}, {value("x")}, {value("y")}))}.add(25, functions).bytes;
}

std::string branches(int depth) {
  const Message plain = graph({node("Neg", {"x"}, {"y0"})}, {}, {value("y0")});
  Message inner = plain;
  for (int i = 1; i <= depth; ++i) {
    const Message branch = node("If", {"c"}, {concat("y", i)},
                                {subgraph("then_branch", inner), subgraph("else_branch", plain)});
    inner = graph({branch}, i < depth ? Messages{} : Messages{value("c", {}, 9), value("x")},
                  {value(concat("y", i))});
  }
  return model(inner);
}

TEST_CASE("rank") {
  const auto of_rank = [](int rank) {
    const Message shape = Message().add(1, Messages(rank, Message().add(1, 1)));
    const Message type = Message().add(1, Message().add(1, 1).add(2, shape));
    return model(graph({}, {Message().add(1, "x").add(2, type)}, {value("x")}));
  };
  CHECK(load(of_rank(16)).size() == 1);
  CHECK_ERROR(load(of_rank(17)), "at most 16 axes");
  CHECK_ERROR(load(of_rank(5), {.rank = 4}), "the limit on rank is 4, and this needs at least 5");
}

TEST_CASE("nesting, in either format") {
  const Graph deepest = load(branches(static_cast<int>(Limits{}.nesting)));
  CHECK(run_alone(deepest, {Tensor::scalar(true), floats({}, {2})}) == Tensors{floats({}, {-2})});
  CHECK_ERROR(load(branches(2000)), "the limit on nesting is 12");
  CHECK_ERROR(load(branches(3), {.nesting = 2}), "the limit on nesting is 2");

  const Folder folder;
  save_graph(load(branches(3)), folder / "g.json");
  CHECK_ERROR(load_graph(folder / "g.json", held_to({.nesting = 2})), "limit on nesting is 2");
  CHECK_ERROR(load_graph(folder.write("deep.json", std::string(1'000'000, '['))), "not valid JSON");
}

TEST_CASE("calls and nodes") {
  CHECK(load(calls(64, 1)).size() == 2);
  CHECK_ERROR(load(calls(65, 1)), "the limit on call_depth is 64");
  CHECK(load(calls(65, 1), {.call_depth = 65}).size() == 2);
  CHECK_ERROR(load(calls(60, 2)), "the limit on nodes is 2000000");
  CHECK_ERROR(load(calls(8, 2), {.nodes = 100}), "the limit on nodes is 100");

  Graph g(held_to({.nodes = 10}));
  CHECK_ERROR(g.add(Split{0, 20}, g.input<float>("x", {20})), "the limit on nodes is 10");

  // A recurrent layer takes as few nodes for any number of steps.
  Graph recurrent(held_to({.nodes = 100}));
  const AnyValue w = weights(recurrent, {1, 1, 1});
  const AnyValue x = recurrent.input<float>("x", {100'000, 1, 1});
  recurrent.output("y", recurrent.value({recurrent.add_node(Recurrent{Cell::relu}, {x, w, w})}));
  CHECK_NOTHROW(compile(recurrent));
}

TEST_CASE("loop trips, whether or not the loop is planned") {
  const auto counting = [](const Limits& limits, bool is_endless, bool grows) {
    Graph body;
    body.input<std::int64_t>("trip", {});
    const AnyValue x = body.input<float>("x", {"n"});
    body.output("goes_on", is_endless ? body.constant(Tensor::scalar(true))
                                      : AnyValue(body.add(ReduceMax{}, x) < 50));
    body.output("x", grows ? body.add(Pad{{0, 1}}, x + 1) : x + 1);
    Graph g(held_to(limits));
    const AnyValue limit = g.input<std::int64_t>("limit", {});
    g.output("y", g.add(Loop{std::make_shared<const Graph>(body), 1},
                        g.constant(Tensor::scalar(true)), limit, g.input<float>("x", {1}))[0]);
    return run_alone(g, {Tensor::scalar(huge), floats({1}, {0})})[0].values<float>()[0];
  };
  for (const bool grows : {false, true}) {
    CHECK(counting({.loop_trips = 51}, false, grows) == 51);
    CHECK_ERROR(counting({.loop_trips = 50}, false, grows), "the limit on loop_trips is 50");
    CHECK_ERROR(counting({}, true, grows), "the limit on loop_trips is 10000000");
  }
}

TEST_CASE("folding stops at its limit, and leaves the rest to each run") {
  const auto folded = [](const Limits& limits) {
    Graph g(held_to(limits));
    for (int i = 0; i < 3; ++i) g.output("", g.add(Expand{{1000}}, g.constant(floats({}, {1}))));
    CHECK(run_alone(g) == Tensors(3, Tensor::full(DType::f32, {1000}, 1)));
    return outline(fold(infer(g)));
  };
  CHECK(folded({}).empty());
  CHECK(folded({.folded_bytes = 5000}) == "Expand Expand");
}

TEST_CASE("a transposed convolution with vast strides takes no memory for each of their phases") {
  Graph g;
  const AnyValue x = g.input<float>("x", {1, 1, 2, 2});
  g.output("y",
           g.add(ConvTranspose{.strides = {2000, 2000}}, x, g.constant(floats({1, 1, 1, 1}, {3}))));
  const Tensor y = Model(g, {cpu({.threads = 1})}).run({floats({1, 1, 2, 2}, {1, 2, 3, 4})})[0];
  CHECK(y.values<float>()[2000] == 6);
  CHECK(y.values<float>().back() == 12);
}

TEST_CASE("tables and sparse tensors") {
  const auto apply = [](const Op& op, const std::vector<TensorType>& types) {
    Graph g;
    std::vector<AnyValue> inputs;
    for (const TensorType& type : types) inputs.push_back(g.input(concat(g.size()), type));
    g.output("y", g.value({g.add_node(op, inputs)}));
    compile(g, {cpu({.threads = 1})});
  };
  const auto real = [](const Ints& shape) { return TensorType{DType::f32, shape}; };
  constexpr std::int64_t wide = 1 << 20;
  const char* const refusal = "the limit on table_bytes";
  CHECK_ERROR(apply(OneHot{huge}, {real({2}), {DType::i64, {1}}}), refusal);
  CHECK_ERROR(apply(CosineWindow{}, {real({huge})}), refusal);
  CHECK_ERROR(apply(AffineGrid{{0, 1, wide, wide}}, {real({0, 2, 3})}), refusal);
  CHECK_ERROR(apply(Col2Im{.sizes = {wide, wide}, .kernel = {2, 2}}, {real({1, 4, 1})}), refusal);
  CHECK_ERROR(apply(Resize{.sizes = {huge}}, {real({2})}), refusal);
  CHECK_ERROR(apply(Pad{.pads = {0, huge}, .mode = Pad::Mode::edge}, {real({2})}), refusal);
  CHECK_ERROR(apply(GatherElements{}, {real({huge}), {DType::i64, {1}}}), refusal);
  CHECK_ERROR(apply(Det{}, {real({wide, wide})}), refusal);

  const Message values = initialiser("y", Tensor(DType::f32, {0}));
  const Message sparse = Message().add(1, values).add(3, huge);
  CHECK_ERROR(load(model(graph({}, {}, {value("y")}).add(15, sparse))), refusal);
}

TEST_CASE("memory") {
  const auto filled = [](std::int64_t size, const Limits& limits) {
    const Messages shape{initialiser("shape", Tensor::of<std::int64_t>({2}, {size, size}))};
    const Message fill = node("ConstantOfShape", {"shape"}, {"y"});
    return run_alone(load(model(graph({fill}, {}, {value("y")}, shape)), limits))[0].size();
  };
  CHECK(filled(100, {}) == 10'000);
  CHECK_ERROR(filled(100, {.memory_bytes = 39'999}), "the limit on memory_bytes is 39999");
  CHECK_ERROR(filled(1 << 20, {}), "the limit on memory_bytes");
  CHECK_ERROR(filled(huge, {}), "is too large");
  CHECK_ERROR(Graph().input<float>("x", {0, huge, huge}), "is too large");
}

TEST_CASE("an operator with no output to write does no work") {
  Graph g;
  g.output("y", g.add(RoiAlign{1 << 16, 1 << 16, 1, 1024}, g.input<float>("x", {1, 0, 1, 1}),
                      g.constant(Tensor(DType::f32, {1, 5}))));
  CHECK(run_alone(g, random_inputs(g))[0].size() == 0);
}

}  // namespace
}  // namespace tenon::test
