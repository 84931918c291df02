/// The intermediates of f16 and bf16 graphs stay in f32.

#include <tenon/ops/builtins.hpp>
#include <tenon/ops/operators.hpp>
#include <tenon/runtime/half_precision.hpp>
#include <tenon/runtime/model.hpp>
#include <tenon/runtime/stream.hpp>
#include <tenon/train/gradient.hpp>

#include "support/support.hpp"

namespace tenon::test {
namespace {

using namespace ops;

Tensor halves(const Ints& shape, double value) { return Tensor::full(DType::f16, shape, value); }

Tensor random_halves(const Ints& shape, double scale = 1) {
  return Tensor::random(DType::f32, shape, 5, scale).cast(DType::f16);
}

void check_always(const Graph& g, const Tensors& inputs, const Tensors& expected,
                  double tolerance = 0) {
  for (const bool optimises : {false, true}) {
    for (const Backend& backend : {cpu({1, Isa::portable}), cpu({.threads = 1})}) {
      check_close(Model(g, {backend, optimises}).run(inputs), expected, tolerance);
    }
  }
}

/// x again, by way of a square that f16 cannot hold if x is above 256.
AnyValue through_square(const AnyValue& x) {
  Graph& g = x.graph();
  return g.add(Sqrt{}, g.add(Identity{}, x * x));
}

std::int64_t constant_bytes(const Graph& g) {
  std::int64_t bytes = 0;
  for (NodeId id = 0; id < g.size(); ++id) {
    if (const auto* constant = g[id].op.as<Constant>()) bytes += constant->value.byte_size();
  }
  return bytes;
}

TEST_CASE("half results are rounded at outputs, casts and variables, and nowhere between") {
  Graph g;
  const AnyValue x = g.input<f16>("x", {"n", 2});
  const AnyValue square = x * x;
  const AnyValue kept = g.variable("kept", halves({1, 2}, 0));
  const AnyValue before = kept + 1;
  g.add(Assign{}, kept, square);
  const AnyValue joined = g.add(Concat{}, std::vector{x, square});
  g.output("square", square);
  g.output("root", through_square(x));
  g.output("moved", g.add(Slice{{1}, {2}, {0}}, joined) / x);
  g.output("widened", g.add<float>(Cast{}, square));
  g.output("cast", g.add<f16>(Cast{}, g.add<float>(Cast{}, square)) / x);
  g.output("bits", g.add<std::uint16_t>(BitCast{}, square));
  g.output("before", before);
  g.output("stored", kept / x);
  const Tensor given = halves({1, 2}, 600);
  const Tensor infinite = halves({1, 2}, HUGE_VAL);
  check_always(g, {given},
               {infinite, given, given, Tensor::full(DType::f32, {1, 2}, 360'000), infinite,
                Tensor::full(DType::u16, {1, 2}, 0x7c00), halves({1, 2}, 1), infinite});
}

TEST_CASE("bf16 keeps the digits that cancel later") {
  Graph g;
  const AnyValue x = g.input<bf16>("x", {2});
  g.output("y", (x + 4096) - 4096);
  check_always(g, {Tensor::full(DType::bf16, {2}, 3)}, {Tensor::full(DType::bf16, {2}, 3)});
}

TEST_CASE("a cast to a complex type does not round its half input") {
  Graph g;
  const AnyValue x = g.input<bf16>("x", {2});
  g.output("y", g.add<c64>(Cast{}, x + 4096));
  check_always(g, {Tensor::full(DType::bf16, {2}, 3)}, {Tensor::full(DType::c64, {2}, 4099)});
}

TEST_CASE("constants are folded in f32, from one composition to the next") {
  Graph g;
  const AnyValue c = g.constant(halves({1, 1}, 600));
  g.output("root", through_square(c));
  g.output("product",
           g.add(Gemm{.alpha = 1.0F / 600}, g.add(Gemm{}, c, c), g.constant(halves({1, 1}, 1))));
  check_always(g, {}, {halves({1, 1}, 600), halves({1, 1}, 600)});
  CHECK(outline(optimise(g)).empty());
}

TEST_CASE("a number keeps its precision in half arithmetic, and is rounded in a comparison") {
  Graph g;
  const AnyValue x = g.input<f16>("x", {1});
  g.output("scaled", x * 1e-12 * 1e12);
  g.output("reaches", x >= 0.1);
  check_always(g, {halves({1}, 0.1)}, {halves({1}, 0.1), Tensor::full(DType::boolean, {1}, 1)});
}

TEST_CASE("a composition and its gradient compute in f32, in any pipeline") {
  const auto normalised = [](DType dtype) {
    Graph g;
    const AnyValue x = g.input("x", {dtype, {3, 16}});
    const AnyValue scale = g.constant(random_halves({16}).cast(dtype));
    const AnyValue y = g.add(LayerNorm{1e-12F}, x, scale, scale);
    g.output("y", y);
    g.output("slope", gradients({y}, {x})[0]);
    return Context((infer | plan_memory | lower(cpu({.threads = 1})))(g));
  };
  const Tensor x = random_halves({3, 16}, 500);
  const Tensors wide = normalised(DType::f64).run({x.cast(DType::f64)});
  check_close(normalised(DType::f16).run({x}), {wide[0].cast(DType::f16), wide[1].cast(DType::f16)},
              0x1p-9);
}

TEST_CASE("a pipeline of one's own gets f32 intermediates from widen_halves") {
  Graph g;
  g.output("y", through_square(g.input<f16>("x", {2})));
  const Graph widened = run_passes(g, {"infer", "widen_halves", "widen_halves"});
  CHECK(outline(widened) == "Formula Mul Identity Sqrt Formula");
  check_close(Context((infer | plan_memory | lower(cpu()))(widened)).run({halves({2}, 600)}),
              {halves({2}, 600)}, 0);
}

TEST_CASE("intermediates stay in f32 within branches and loops") {
  Graph branch;
  branch.output("", through_square(branch.input<f16>("x", {2})));
  Graph body;
  body.input<std::int64_t>("trip", {});
  body.output("", body.constant(Tensor::scalar(true)));
  body.output("", through_square(body.input<f16>("x", {2})));

  Graph g;
  const AnyValue flag = g.input<bool>("flag", {});
  const AnyValue trips = g.input<std::int64_t>("trips", {});
  const AnyValue x = g.input<f16>("x", {2});
  const auto either = std::make_shared<const Graph>(branch);
  g.output("if", g.value({g.add_node(If{either, either}, {flag, x})}));
  g.output("loop",
           g.value({g.add_node(Loop{std::make_shared<const Graph>(body), 1}, {flag, trips, x})}));
  check_always(g, {Tensor::scalar(true), Tensor::scalar(std::int64_t{3}), halves({2}, 600)},
               {halves({2}, 600), halves({2}, 600)});
}

TEST_CASE("intermediates stay in f32 where a size depends on data") {
  Graph g;
  const AnyValue x = g.input<f16>("x", {3});
  g.output("y", g.add(Sqrt{}, g.add(Compress{}, x * x, x > 0)));
  check_always(g, {floats({3}, {600, -1, 300}).cast(DType::f16)},
               {floats({2}, {600, 300}).cast(DType::f16)});
}

TEST_CASE("half weights and tables keep their size, and are not rearranged in each run") {
  Graph g;
  const AnyValue table = g.constant(random_halves({4096, 64}));
  g.output("rows", g.add(Gather{}, table, g.input<std::int64_t>("ids", {4})) * 3);
  const AnyValue image = g.input<f16>("image", {1, 64, 3, 3});
  const AnyValue filtered = g.add(Conv{}, image, g.constant(random_halves({64, 64, 3, 3})));
  g.output("filtered", filtered * g.constant(random_halves({64, 1, 1})));

  const Graph optimised = optimise(g);
  CHECK(constant_bytes(optimised) < constant_bytes(g) + 1024);
  for (NodeId id = 0; id < optimised.size(); ++id) {
    // The one step on constants that is left converts the filters.
    if (optimised[id].is_constant && !optimised[id].is_leaf())
      CHECK(optimised[id].op.is<Formula>());
  }
  CHECK(compile(g).arena_bytes() < table.type().byte_size());
}

TEST_CASE("the fused softmax and norm serve half types") {
  Graph g;
  const AnyValue scale = g.constant(random_halves({32}));
  g.output("y", g.add(Softmax{}, g.add(LayerNorm{}, g.input<f16>("x", {4, 32}), scale, scale)));
  const auto steps = Context(compile(g)).profile({random_halves({4, 32})});
  const auto op_of = [](const auto& time) { return time.step.substr(0, time.step.find(' ')); };
  CHECK(detail::join(steps, " ", op_of) == "Formula LayerNorm Softmax Formula");
}

TEST_CASE("quantisation rounds as its half scale says") {
  Graph g;
  const AnyValue x = g.input<f16>("x", {1});
  const AnyValue scale = g.constant(halves({}, 1));
  // 2.5 + 2^-12 is 2.5 in f16, which goes to the even 2.
  g.output("y", g.add(Quantise{}, x + 0x1p-12, scale, g.constant(Tensor(DType::u8, {}))));
  check_always(g, {halves({1}, 2.5)}, {Tensor::full(DType::u8, {1}, 2)});
}

TEST_CASE("a half signal that is padded and then convolved can be streamed") {
  Graph g;
  const AnyValue padded = g.add(Pad{{2, 0}, {2}}, g.input<f16>("x", {1, 2, "time"}));
  g.output("y", g.add(Conv{}, padded, g.constant(random_halves({2, 2, 3}))));
  const Tensor x = random_halves({1, 2, 9});
  check_close(Stream(g, {.axis = "time", .max_block = 4}).run({x}), Model(g).run({x}), 0x1p-10);
}

std::string product_types(const Graph& g) {
  std::vector<DType> types;
  for (const NodeId id : g.order()) {
    if (g[id].op.is<MatMul>()) types.push_back(g.type({id}).element());
  }
  return detail::join(types, " ");
}

TEST_CASE("half_precision leaves in f32 the products that need it") {
  Graph g;
  const auto x = g.input<float>("x", {1, 2});
  const auto positions = g.add<float>(Cast{}, g.input<std::int64_t>("positions", {1, 2}));
  const auto times = [&](const AnyValue& a, float weight, const std::string& name) {
    g.output(name,
             g.add(MatMul{}, a, g.constant(Tensor::full(DType::f32, {2, 2}, weight))).named(name));
  };
  times(x, 0.5F, "plain");
  times(x, 1e6F, "large");
  times(x, 1e-9F, "small");
  times(positions + 2, 0.5F, "angles");
  times(x, 0.1F, "chosen");
  const auto keep = [](const Node& node) { return node.name == "chosen"; };
  const Graph half = half_precision({.keep = keep})(g);
  CHECK(product_types(half) == "f16 f32 f32 f32 f32");
  CHECK(product_types(half_precision({DType::bf16})(g)) == "bf16 bf16 bf16 f32 bf16");
  const Tensors inputs{floats({1, 2}, {1, 3}), Tensor::of<std::int64_t>({1, 2}, {70001, 5})};
  check_close(run(half, inputs), run(g, inputs));
  CHECK_ERROR(half_precision({DType::f64})(g), "half precision is f16 or bf16, not f64");
}

TEST_CASE("half_precision rounds neither a mask, nor an epsilon, nor the squares of a norm") {
  Graph g;
  const AnyValue y =
      g.add(MatMul{}, g.input<float>("x", {2, 2}), g.constant(floats({2, 2}, {2, 0, 0, 2})));
  g.output("", y / g.add(Sqrt{}, g.add(ReduceMean{{1}}, y * y) + 1e-12));
  g.output("", g.add(Softmax{}, y + g.input<float>("mask", {2, 2})));
  const Tensors inputs{floats({2, 2}, {0, 0, 300, 500}),
                       floats({2, 2}, {-3e38F, -3e38F, 0, -3e38F})};
  const Graph half = half_precision()(g);
  CHECK(product_types(half) == "f16");
  check_always(half, inputs, run(g, inputs), 1e-5);
}

}  // namespace
}  // namespace tenon::test
