/// The operators that a back end takes whole, and the pass that raises their spellings.

#include <tenon/ops/builtins.hpp>

#include "ops/elementwise/formula.hpp"
#include "runtime/tuned.hpp"

namespace tenon::test {
namespace {

using namespace ops;

int count_named(const Graph& g, std::string_view name) {
  int count = 0;
  for (NodeId id = 0; id < g.size(); ++id) count += g[id].op.name() == name ? 1 : 0;
  return count;
}

/// `x cos + rotate_half(x) sin`, as the Transformers library writes it for heads of 8 elements.
AnyValue spelled_rotation(const AnyValue& x, const AnyValue& angles) {
  Graph& g = x.graph();
  const std::vector<AnyValue> turned{-g.add(Slice{{4}, {99}, {3}}, x),
                                     g.add(Slice{{0}, {4}, {-1}}, x)};
  return x * g.add(Cos{}, angles) + g.add(Concat{-1}, turned) * g.add(Sin{}, angles);
}

/// A layer of a decoder as PyTorch exports it: 6 heads share 2 heads of keys, and there is a cache.
Graph spelled_decoder(const Dim& steps, const Dim& past) {
  Graph g;
  const auto heads = [&](const char* name, std::int64_t count) {
    const AnyValue x = g.input<float>(name, {2, steps, count * 8});
    return g.add(Transpose{{0, 2, 1, 3}}, g.add(Reshape{{0, 0, count, 8}, true}, x));
  };
  const AnyValue half = g.input<float>("angles", {2, 1, steps, 4});
  const AnyValue angles = g.add(Concat{-1}, std::vector{half, half});
  const auto cached = [&](const std::string& name, const AnyValue& added) {
    const AnyValue old = g.input<float>("past " + name, {2, 2, past, 8});
    const AnyValue all = g.add(Concat{2}, std::vector{old, added});
    g.output(name, all);
    const AnyValue repeated = g.add(Expand{{1, 1, 3, 1, 1}}, g.add(Unsqueeze{{2}}, all));
    return g.add(Reshape{{2, 6, -1, 8}}, repeated);
  };
  const AnyValue q = spelled_rotation(heads("q", 6), angles);
  const AnyValue k = cached("keys", spelled_rotation(heads("k", 2), angles));
  const AnyValue v = cached("values", heads("v", 2));
  const AnyValue scores = g.add(MatMul{}, q, g.add(Transpose{{0, 1, 3, 2}}, k)) * 0.25;
  const AnyValue mask = g.input<float>("mask", {2, 1, steps, 1});
  const AnyValue y = g.add(MatMul{}, g.add(Softmax{}, scores + mask), v);
  g.output("y", g.add(Transpose{{0, 2, 1, 3}}, y));
  return g;
}

TEST_CASE("softmax is one step, which treats infinities and NaN as its parts do") {
  for (const int length : {1, 2, 16, 37, 300}) {
    Graph g;
    g.output("y", g.add(Softmax{}, g.input<float>("x", {9, length})));
    const Tensor x = Tensor::random(DType::f32, {9, length}, 1, 30);
    const auto values = x.values<float>();
    std::ranges::fill(values.first(length), -INFINITY);
    values[1L * length] = -INFINITY;
    values[2L * length] = INFINITY;
    values[4L * length - 1] = NAN;
    check_tuned(g, {x}, "Softmax");
  }
}

TEST_CASE("layer normalisation is one step, however it is spelt") {
  const ReduceMean mean{{-1}};
  for (const int length : {5, 32, 101}) {
    for (int spelling = 0; spelling < 4; ++spelling) {
      Graph g;
      const AnyValue x = g.input<float>("x", {2, 7, length});
      const AnyValue centred = spelling == 3 ? x : x - g.add(mean, x);
      const AnyValue squares =
          spelling == 1 ? g.add(Pow{}, centred, g.constant(floats({}, {2}))) : centred * centred;
      const AnyValue root = g.add(Sqrt{}, g.add(mean, squares) + 1e-5);
      const AnyValue unit = spelling == 2 ? g.add(Reciprocal{}, root) * centred : centred / root;
      const AnyValue scale = weights(g, {length});
      const AnyValue bias = weights(g, {length});
      g.output("y",
               spelling == 0 ? g.add(LayerNorm{.axis = -1}, x, scale, bias) : scale * unit + bias);
      check_tuned(g, "LayerNorm");
    }
  }
}

TEST_CASE("what only resembles layer normalisation is left alone") {
  Graph g;
  const AnyValue x = g.input<float>("x", {6, 6});
  const auto scaled = [&](std::int64_t axis, float power) {
    const AnyValue powers = g.add(Pow{}, x, g.constant(floats({}, {power})));
    return x / g.add(Sqrt{}, g.add(ReduceMean{{axis}}, powers) + 1e-5);
  };
  g.output("columns", scaled(0, 2));
  g.output("fourth", scaled(1, 4));
  g.output("by rows", g.add(Standardise{}, x) * weights(g, {6, 1}));
  check_tuned(g, random_inputs(g), {});
}

TEST_CASE("attention is one step, with its transposes and scales, as exporters write it") {
  for (const auto& [queries, keys, size] :
       {std::array<std::int64_t, 3>{1, 9, 8}, {30, 30, 20}, {50, 131, 70}}) {
    for (int spelling = 0; spelling < 3; ++spelling) {
      Graph g;
      const auto heads = [&, size = size](const char* name, std::int64_t steps, const Ints& order) {
        return g.add(Transpose{order}, g.input<float>(name, {2, steps, 3, size}));
      };
      const AnyValue q = heads("q", queries, {0, 2, 1, 3});
      AnyValue k = heads("k", keys, spelling == 2 ? Ints{0, 2, 1, 3} : Ints{0, 2, 3, 1});
      const AnyValue v = heads("v", keys, {0, 2, 1, 3});
      if (spelling == 2) {
        k = g.add(Transpose{{0, 2, 1}}, g.add(Reshape{{6, keys, size}}, k));
        k = g.add(Reshape{{2, 3, size, keys}}, k);
      }
      AnyValue scores =
          spelling == 0 ? g.add(MatMul{}, q, k) / 4 : g.add(MatMul{}, q * 0.5, k * 0.5);
      const Ints mask_shape{2, 1, spelling == 0 ? 1 : queries, keys};
      const Tensor mask = Tensor::random(DType::f32, mask_shape, 7);
      std::ranges::fill(mask.values<float>().first(spelling == 2 ? keys : 3), -INFINITY);
      if (spelling != 1) scores = scores + g.constant(mask);
      AnyValue shares = g.add(Softmax{}, scores);
      if (spelling == 2) {
        const AnyValue test = detail::add_formula(
            g, DType::boolean, detail::is_nan(detail::Traced::input(0, DType::f32)), {&shares, 1});
        shares = g.add(Where{}, test, g.constant(floats({}, {0})), shares);
      }
      g.output("y", g.add(Transpose{{0, 2, 1, 3}}, g.add(MatMul{}, shares, v)));
      check_tuned(g, random_inputs(g), queries > 1 ? std::optional("Attention") : std::nullopt);
    }
  }
}

TEST_CASE("attention keeps an infinite value, however small its share") {
  Graph g;
  const AnyValue q = g.input<float>("q", {1, 2, 1});
  const AnyValue scores = g.add(MatMul{}, q, g.input<float>("k", {1, 1, 2}));
  g.output("y", g.add(MatMul{}, g.add(Softmax{}, scores), g.input<float>("v", {1, 2, 1})));
  check_tuned(
      g,
      {floats({1, 2, 1}, {75, 100}), floats({1, 1, 2}, {1, 0}), floats({1, 2, 1}, {1, INFINITY})},
      "Attention");
}

TEST_CASE("attention is raised with any number of axes, and with keys in any order") {
  for (const Ints& batch : {Ints{}, Ints{3}, Ints{2, 3, 2}}) {
    for (const bool selects : {false, true}) {
      Graph g;
      const AnyValue q = g.input<float>("q", batch + Ints{5, 4});
      AnyValue scores = g.add(MatMul{}, q, g.input<float>("k", batch + Ints{4, 7}));
      const Ints mask_shape = batch.size() == 3 ? Ints{3, 1, 1, 7} : Ints{5, 7};
      const AnyValue mask = g.input<float>("mask", mask_shape);
      scores = selects ? g.add(Where{}, mask > 0.5, g.constant(floats({}, {-INFINITY})), scores)
                       : scores + mask;
      const AnyValue v = g.input<float>("v", batch + Ints{7, 3});
      g.output("y", g.add(MatMul{}, g.add(Softmax{}, scores), v));
      CHECK(count_named((infer | fold | raise_operators)(g), "Attention") == 1);
      check_tuned(g, random_inputs(g), {});
    }
  }
}

TEST_CASE("attention is raised with a bias and a mask, and with heads that are part of the batch") {
  for (const bool flattens_first : {false, true}) {
    for (const Ints& mask_shape : {Ints{5, 7}, Ints{1, 1, 5, 7}, Ints{2, 1, 1, 7}, Ints{3, 5, 7}}) {
      Graph g;
      const AnyValue q = g.input<float>("q", {6, 5, 4});
      AnyValue x = g.add(MatMul{}, q, g.input<float>("k", {6, 4, 7})) * 0.5F;
      x = g.add(Reshape{{2, 3, 5, 7}}, x + g.input<float>("bias", {6, 1, 7}));
      x = x + g.input<float>("mask", mask_shape);
      const Reshape flat{{6, 5, 7}};
      x = flattens_first ? g.add(Softmax{}, g.add(flat, x)) : g.add(flat, g.add(Softmax{}, x));
      g.output("y", g.add(MatMul{}, x, g.input<float>("v", {6, 7, 3})));
      CHECK(count_named((infer | fold | raise_operators)(g), "Attention") == 1);
      check_tuned(g, random_inputs(g), {});
    }
  }
}

TEST_CASE("a decoder's attention reads its cache straight from the Concats") {
  const Graph g = spelled_decoder(3, 5);
  const Graph raised = (infer | fold | raise_operators)(g);
  CHECK(count_named(raised, "RotaryEmbedding") == 2);
  CHECK(count_named(raised, "Expand") == 0);
  REQUIRE(count_named(raised, "Attention") == 1);
  for (NodeId id = 0; id < raised.size(); ++id) {
    if (!raised[id].op.is<Attention>()) continue;
    CHECK(raised[id].inputs[1] == raised.outputs()[0].entry);
    CHECK(raised[id].inputs[2] == raised.outputs()[1].entry);
  }
  check_close(run_reference(raised, random_inputs(g)), run_reference(g, random_inputs(g)), 1e-5);
  check_tuned(g, random_inputs(g), {});
}

TEST_CASE("operators are raised while their sizes are open") {
  Context context(compile(spelled_decoder("steps", "past")));
  for (const auto& [steps, past] : {std::pair{3, 5}, {1, 300}, {40, 0}}) {
    const Graph fixed = spelled_decoder(steps, past);
    const Tensors inputs = random_inputs(fixed);
    check_close(context.run(inputs), run_reference(fixed, inputs), 1e-5);
    if (supported_isas().back() == Isa::portable) continue;
    const std::string listed = steps_of(context, inputs);
    CHECK(listed.find("RotaryEmbedding") != std::string::npos);
    CHECK(listed.find("Attention") != std::string::npos);
  }
}

TEST_CASE("tables whose halves may differ make no rotation") {
  for (const bool is_constant : {false, true}) {
    Graph g;
    const AnyValue angles = is_constant ? weights(g, {3, 8}) : g.input<float>("angles", {3, 8});
    g.output("y", spelled_rotation(g.input<float>("x", {1, 2, 3, 8}), angles));
    CHECK(count_named((infer | fold | raise_operators)(g), "RotaryEmbedding") == 0);
  }
}

TEST_CASE("RotaryEmbedding is one step") {
  for (const bool interleaved : {false, true}) {
    for (const Ints& shape : {Ints{2, 3, 5, 24}, Ints{2, 5, 72}}) {
      Graph g;
      g.output("y", g.add(RotaryEmbedding{3, interleaved}, g.input<float>("x", shape),
                          weights(g, {1, 5, 9}), weights(g, {1, 5, 9})));
      check_tuned(g, "RotaryEmbedding");
    }
  }
}

TEST_CASE("Attention is one step with grouped heads, a window, lengths and a narrow mask") {
  for (const std::int64_t queries : {1, 45}) {
    for (const auto zeroed : {Attention::Zeroed::blind, Attention::Zeroed::nan}) {
      Graph g;
      const auto cache = [&](const char* name) {
        return g.variable(name, Tensor::random(DType::f32, {2, 2, 400, 8}, g.size()));
      };
      const auto numbers = [&](std::int64_t first, std::int64_t second) {
        const Tensor both(DType::i64, {2});
        std::ranges::copy(std::array{first, second}, both.values<std::int64_t>().begin());
        return g.constant(both);
      };
      const Attention op{.heads = 6, .behind = 280, .ahead = 0, .zeroed = zeroed};
      const NodeId y = g.add_node(op, {g.input<float>("q", {2, queries, 48}),
                                       cache("k"),
                                       cache("v"),
                                       g.input<float>("mask", {queries, 320}),
                                       {},
                                       {},
                                       numbers(310, 0),
                                       numbers(290, 0)});
      g.output("y", g.value({y}));
      check_tuned(g, "Attention");
    }
  }
}

TEST_CASE("Attention stays whole after a past, unless its scores are read") {
  for (const bool has_past : {false, true}) {
    for (const int outputs : {3, 4}) {
      Graph g;
      const auto past = [&](const char* name) -> AnyValue {
        return has_past ? AnyValue(g.input<float>(name, {1, 2, 6, 4})) : AnyValue();
      };
      const NodeId y = g.add_node(Attention{.heads = 2, .key_heads = 2, .ahead = 0},
                                  {g.input<float>("q", {1, 3, 8}),
                                   g.input<float>("k", {1, 3, 8}),
                                   g.input<float>("v", {1, 3, 8}),
                                   {},
                                   past("pk"),
                                   past("pv")});
      for (int i = 0; i < outputs; ++i) g.output(detail::concat("y", i), g.value({y, i}));
      const bool is_whole = outputs == 3 && supported_isas().back() != Isa::portable;
      CHECK(count_named(optimise_for(cpu())(g), "Attention") == (is_whole ? 1 : 0));
      check_tuned(g, random_inputs(g), {});
    }
  }
}

TEST_CASE("a pipeline can equal compile") {
  const Graph g = spelled_decoder(3, 5);
  const Tensors inputs = random_inputs(g);
  for (const Isa isa : supported_isas()) {
    const Backend backend = cpu({1, isa});
    Context compiled(compile(g, {backend}));
    Context piped((optimise_for(backend) | plan_memory | lower(backend))(g));
    CHECK(piped.run(inputs) == compiled.run(inputs));
    CHECK(steps_of(piped, inputs) == steps_of(compiled, inputs));
    // Any other back end expands what was left whole.
    Context other((optimise_for(backend) | plan_memory | lower(cpu({1, Isa::portable})))(g));
    check_close(other.run(inputs), compiled.run(inputs), 1e-5);
  }
}

TEST_CASE("an infinite value that a window hides makes NaN, as it does in attention's parts") {
  for (const std::int64_t queries : {3, 60}) {
    Graph g;
    const AnyValue values = g.input<float>("values", {1, 1, 90, 4});
    const AnyValue q = weights(g, {1, 2, queries, 4});
    const AnyValue keys = weights(g, {1, 1, 90, 4});
    g.output("y", g.value({g.add_node(Attention{.behind = 2, .ahead = 0}, {q, keys, values})}));
    const Tensors inputs{Tensor::full(DType::f32, {1, 1, 90, 4}, 1)};
    inputs[0].values<float>()[80 * 4 + 1] = INFINITY;
    const Tensor y = Model(g).run(inputs)[0];
    for (int i = 0; const float each : y.values<float>()) CHECK(std::isnan(each) == (i++ % 4 == 1));
  }
}

}  // namespace
}  // namespace tenon::test
