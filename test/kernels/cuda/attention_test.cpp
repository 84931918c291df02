/// Fused attention and its gradient, against the same graph in double precision.

#include <tenon/ops/builtins.hpp>

#include "cuda/gpu.hpp"
#include "engine/engines.hpp"
#include "gpu.hpp"
#include "ops/attended.hpp"

namespace tenon::test {
namespace {

using namespace ops;

/// Two blocks of queries and several tiles of keys, the last of each partial, and shared heads.
constexpr AttendSizes few_tiles{.batch = 1, .queries = 70, .keys = 90, .size = 24, .width = 40};

/// `add` gives the attention of an `Attended`. Each of the `kernels` must be a step of the plan, in
/// this type.
void check_against_f64(const AttendSizes& sizes, DType dtype, const auto& add, bool has_gradients,
                       const std::vector<std::string>& kernels, bool tf32 = false) {
  INFO(to_string(dtype));
  Attended own(sizes, dtype);
  Attended exact(sizes, DType::f64);
  for (Attended* each : {&own, &exact}) {
    const AnyValue y = add(*each);
    if (has_gradients) {
      each->with_gradients(y);
    } else {
      each->g.output("y", y);
    }
  }
  for (std::size_t i = 0; i < own.inputs.size(); ++i)
    exact.inputs[i] = own.inputs[i].cast(exact.inputs[i].dtype());
  Context context(compile(own.g, {tf32 ? cuda({.tf32 = true}) : gpu()}));
  const std::string plan = to_string(context.program());
  for (const std::string& kernel : kernels) {
    const std::size_t line = plan.find(" = " + kernel + " ");
    REQUIRE(line != std::string::npos);
    // The first type on the rest of the line is that of its first operand.
    const std::string operands = plan.substr(line, plan.find('[', line) - line);
    CHECK(operands.ends_with(to_string(dtype)));
  }

  Tensors results = context.run(own.inputs);
  for (Tensor& result : results) result = result.cast(DType::f64);
  // For halves and TF32 this is two units in the last place of the largest result.
  const double tolerance = dtype == DType::bf16          ? 0x1p-6
                           : dtype == DType::f16 || tf32 ? 0x1p-9
                                                         : 1e-5;
  check_close(results, run(exact.g, exact.inputs), tolerance);
}

void check_formulas(const AttendSizes& sizes, DType dtype, const auto& options_for) {
  check_against_f64(sizes, dtype,
                    [&](Attended& a) { return attend(a.q, a.k, a.v, options_for(a)); }, true,
                    {"FlexAttention", "FlexAttentionGradient"});
}

constexpr auto causal = [](auto at) { return at.key <= at.query + at.past; };

TEST_CASE("a score may read tensors of every extent, and all get their gradients") {
  check_formulas(few_tiles, DType::f32, [](Attended& a) {
    const auto score = [](auto s, auto at, auto slope, auto by_query, auto by_key, auto by_pair,
                          auto by_distance) {
      return s * by_query(at.query) + slope(at.head) * (at.key - at.query) / 50 +
             by_key(at.head, at.key) * s + by_pair(at.query, at.key) +
             by_distance(math::min(math::abs(at.key - at.query), 8));
    };
    const std::array t{a.real({4}), a.real({70}), a.real({4, 90}), a.real({70, 90}), a.real({9})};
    return AttendOptions{
        .score = {score, t[0], t[1], t[2], t[3], t[4]}, .mask = causal, .scale = 0.3F};
  });
}

TEST_CASE("hidden tiles, blind queries and hidden NaN leave no trace in attention") {
  const auto score = [](auto s, auto at) { return s * math::sqrt(s * 0 + at.query - at.key + 1); };
  const auto mask = [](auto at) {
    return at.key <= at.query && at.query - at.key < 9 && at.query != 3;
  };
  check_formulas({.batch = 2, .heads = 1, .key_heads = 1, .queries = 150, .keys = 140}, DType::f32,
                 [&](Attended&) { return AttendOptions{.score = score, .mask = mask}; });
}

TEST_CASE("attention in half types has gradients") {
  check_formulas(few_tiles, DType::f16, [](Attended& a) {
    const auto alibi = [](auto s, auto at, auto slope) {
      return s + slope(at.head) * (at.key - at.query) / 20;
    };
    return AttendOptions{.score = {alibi, a.real({4})}, .mask = causal};
  });
  const auto built_in = [](Attended& a) {
    return a.g.value({a.g.add_node(Attention{.behind = 30, .ahead = 0}, {a.q, a.k, a.v})});
  };
  check_against_f64(few_tiles, DType::bf16, built_in, true, {"Attention", "FlexAttentionGradient"});
}

TEST_CASE(
    "the largest heads of attention in half types and in f32 fit, and larger ones are expanded") {
  const auto plain = [](Attended& a) { return attend(a.q, a.k, a.v, {.mask = causal}); };
  const auto of_size = [](std::int64_t size) { return AttendSizes{1, 1, 1, 20, 40, size, size}; };
  for (const DType dtype : {DType::f16, DType::f32}) {
    check_against_f64(of_size(256), dtype, plain, false, {"FlexAttention"});
    check_against_f64(of_size(128), dtype, plain, true, {"FlexAttentionGradient"});
  }
  check_against_f64({1, 1, 1, 3, 5, 257, 4}, DType::f32, plain, false, {"MatMul"});
}

TEST_CASE("attention may use TF32") {
  const auto plain = [](Attended& a) { return attend(a.q, a.k, a.v, {.mask = causal}); };
  check_against_f64(few_tiles, DType::f32, plain, true, {"FlexAttention", "FlexAttentionGradient"},
                    true);
}

TEST_CASE("attention over no keys, or for no queries, has gradients of zero") {
  const auto plain = [](Attended& a) { return attend(a.q, a.k, a.v); };
  check_against_f64({1, 2, 1, 3, 0}, DType::f32, plain, true, {"FlexAttentionGradient"});
  check_against_f64({1, 2, 1, 0, 3}, DType::f32, plain, true, {"FlexAttentionGradient"});
}

TEST_CASE("rotary embedding is one kernel") {
  for (const bool interleaved : {false, true}) {
    const auto rotated = [&](Attended& a) -> AnyValue {
      const AnyValue cosines = a.real({1, 5, 3});
      return a.g.add(RotaryEmbedding{.interleaved = interleaved}, a.q, cosines, a.real({1, 5, 3}));
    };
    check_against_f64({2, 3, 3, 5, 1, 7}, interleaved ? DType::f16 : DType::f32, rotated, false,
                      {"RotaryEmbedding"});
  }
}

TEST_CASE("spelled-out attention is raised, and one set of kernels serves all its sizes") {
  Graph g;
  const auto q = g.input<float>("q", {1, 2, "queries", 8});
  const auto k = g.input<float>("k", {1, 2, "keys", 8});
  const auto mask = g.input<float>("mask", {1, 1, "queries", "keys"});
  const auto scores = g.add(MatMul{.transpose_b = true}, q, k) * 0.5F + mask;
  g.output("y", g.add(MatMul{}, g.add(Softmax{}, scores), k));
  Context context(compile(g, {gpu()}));
  auto& compiler =
      static_cast<const detail::kernels::cuda::Gpu&>(*gpu().engines().device()).compiler();
  std::size_t kernels = 0;
  for (const auto& [queries, keys] : {std::pair{5, 7}, {1, 300}, {70, 1}, {1, 1}, {66, 65}}) {
    const Tensors inputs{Tensor::random(DType::f32, {1, 2, queries, 8}, 1),
                         Tensor::random(DType::f32, {1, 2, keys, 8}, 2),
                         Tensor::random(DType::f32, {1, 1, queries, keys}, 3)};
    check_close(context.run(inputs), run_reference(g, inputs));
    REQUIRE(context.profile(inputs).size() == 1);
    if (kernels == 0) kernels = compiler.size();
    CHECK(compiler.size() == kernels);
  }
}

}  // namespace
}  // namespace tenon::test
