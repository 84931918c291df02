/// What `compile` does ahead of the first run, for a model with open sizes and large weights.

#include <tenon/ops/builtins.hpp>
#include <tenon/runtime/model.hpp>

#include "engine/engines.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

using namespace ops;

constexpr std::int64_t features = 512;

/// 2.2 MB, with columns that do not fill their last panel.
Tensor large_matrix() { return Tensor::random(DType::f32, {features, 1075}, 1, 0.05); }

Graph projection(const Shape& leading, const Tensor& matrix = large_matrix()) {
  Graph g;
  const AnyValue x = g.input<float>("x", leading + Shape{features});
  g.output("y", g.add(Tanh{}, g.add(MatMul{}, x, g.constant(matrix))));
  return g;
}

Tensors samples(const Ints& leading) {
  return {Tensor::random(DType::f32, leading + Ints{features}, 2)};
}

/// Whether `compile` makes a plan, and these inputs need no other.
bool is_foreseen(const Graph& g, const Tensors& inputs, const CompileOptions& options = {}) {
  const Program program = compile(g, options);
  const int before = program.plan_count();
  Context(program).run(inputs);
  return before == 1 && program.plan_count() == 1;
}

TEST_CASE("compiling makes the plan that the first run will probably need") {
  CHECK(is_foreseen(projection({"batch", "length"}), samples({1, 5})));
  CHECK(is_foreseen(projection({Dim(), Dim()}), samples({1, 5})));
  CHECK(is_foreseen(projection({"time_steps", 1}), samples({5, 1})));
  CHECK(is_foreseen(projection({"batch", "length"}), samples({3, 5}), {.bounds = {{"batch", 4}}}));

  Graph with_lengths = projection({"batch", "length"});
  with_lengths.output("twice", with_lengths.input<float>("lengths", {"batch"}) * 2);
  CHECK(is_foreseen(with_lengths, {samples({1, 5})[0], floats({1}, {5})}));
}

TEST_CASE("where sizes cannot be guessed, the first inputs make the only plan") {
  Graph refusing = projection({1, "length"});
  const AnyValue x = refusing.value({refusing.inputs()[0]});
  refusing.output("triples", refusing.add(Reshape{{-1, 3, features}}, x));
  Graph related = projection({1, "length"});
  related.output("twice", related.input<float>("mask", {1, "total"}) * 2);

  const Tensor six = samples({1, 6})[0];
  for (const auto& [graph, inputs] :
       {std::pair(refusing, Tensors{six}), std::pair(related, Tensors{six, floats({1, 1}, {1})})}) {
    const Model model(graph);
    CHECK(model.program().plan_count() == 0);
    model.run(inputs);
    CHECK(model.program().plan_count() == 1);
  }
}

TEST_CASE("weights that products alone read are kept only packed, and serve every plan") {
  Tensor matrix = large_matrix();
  const std::weak_ptr<std::byte> given = matrix.storage();
  Graph open = projection({"batch", "length"}, std::exchange(matrix, {}));
  const Model model(std::move(open));
  CHECK(given.expired() == (cpu().engines().shortcuts() != nullptr));

  for (const Ints& leading : {Ints{1, 7}, Ints{1, 1}, Ints{3, 5}, Ints{2, 0}}) {
    const Tensors inputs = samples(leading);
    const Tensors expected = Model(projection(leading)).run(inputs);
    CHECK(model.run(inputs) == expected);
    CHECK(Context(model.program(inputs)).run(inputs) == expected);
  }
}

TEST_CASE("packed weights may be transposed, shared, or read by something else as well") {
  Graph g;
  const AnyValue x = g.input<float>("x", {"n", features});
  const AnyValue tied = g.constant(large_matrix());
  const AnyValue square = weights(g, {features, features});
  const AnyValue rows = weights(g, {70, features});
  const AnyValue shown = weights(g, {features, 64});
  const MatMul by_rows{.transpose_b = true};
  g.output("tied", g.add(by_rows, g.add(MatMul{}, x, tied), tied));
  g.output("shared", g.add(MatMul{}, g.add(MatMul{}, x, square), square));
  g.output("vector", g.add(by_rows, g.add(ReduceSum{{0}, false}, x), rows));
  g.output("product", g.add(MatMul{}, x, shown));
  g.output("shown", shown);
  const Tensors inputs = samples({9});
  check_close(Model(g).run(inputs), run_reference(infer_from({{inputs[0].type()}})(g), inputs),
              1e-3);
}

TEST_CASE("the weights of a recurrent layer are kept only packed") {
  constexpr std::int64_t units = 67;
  constexpr std::int64_t width = 4000;
  using enum Recurrent::Direction;
  for (const Recurrent& layer :
       {Recurrent{Cell::lstm, both}, Recurrent{Cell::gru, reverse},
        Recurrent{.cell = Cell::gru, .direction = both, .reset_first = true}}) {
    const std::int64_t directions = layer.direction == both ? 2 : 1;
    const std::int64_t rows = (layer.cell == Cell::lstm ? 4 : 3) * units;
    std::vector<std::weak_ptr<std::byte>> given;
    const auto network = [&](const Shape& leading) {
      Graph g;
      const auto matrices = [&](std::int64_t depth) {
        const Tensor tensor = Tensor::random(DType::f32, {directions, rows, depth}, depth, 0.02);
        given.emplace_back(tensor.storage());
        return g.constant(tensor);
      };
      const std::vector<AnyValue> inputs{g.input<float>("x", leading + Shape{width}),
                                         matrices(width),
                                         matrices(units),
                                         weights(g, {directions, 2, rows}),
                                         {},
                                         {},
                                         g.input<std::int32_t>("lengths", {leading[1]})};
      for (const AnyValue& output : g.values(g.add_node(layer, inputs))) g.output("", output);
      return g;
    };
    const Model model(network({"steps", "batch"}));
    for (const auto& each : given)
      CHECK(each.expired() == (cpu().engines().shortcuts() != nullptr));
    for (const int steps : {3, 1}) {
      const Tensors inputs{Tensor::random(DType::f32, {steps, 2, width}, 1),
                           Tensor::of<std::int32_t>({2}, {steps, steps - 1})};
      check_close(model.run(inputs), run_reference(network({steps, 2}), inputs), 1e-4);
    }
  }
}

TEST_CASE("a small tensor of open size keeps no large one out of a slot") {
  // Each round has one large tensor, and leaves a small one that lives to the end.
  Graph g;
  const AnyValue x = g.input<float>("x", {"n", 1});
  std::vector<AnyValue> kept{x};
  for (int round = 0; round < 5; ++round) {
    const AnyValue large = g.add(Concat{1}, std::vector(64, kept.back()));
    kept.push_back(g.add(Exp{}, g.add(CumSum{0}, g.add(ReduceMin{{1}, true}, large))));
  }
  g.output("y", g.add(Concat{1}, kept));
  Context context(compile(g, {cpu({.threads = 1}), false}));
  context.run({Tensor(DType::f32, {1000, 1})});
  CHECK(context.allocated_bytes() < 2 * 1000 * 64 * 4);
}

TEST_CASE("a huge product by packed weights is still tiled") {
  Graph g;
  const AnyValue x = g.input<float>("x", {"n", 64});
  const AnyValue scores = g.add(MatMul{}, x, g.constant(Tensor::full(DType::f32, {64, 8192}, 1)));
  g.output("y", g.add(ReduceMax{{1}, false}, scores));
  Context context(compile(g));
  CHECK(context.run({Tensor::full(DType::f32, {2100, 64}, 1)})[0] ==
        Tensor::full(DType::f32, {2100}, 64));
  CHECK(context.allocated_bytes() < 2100 * 8192);
}

}  // namespace
}  // namespace tenon::test
