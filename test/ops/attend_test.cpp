/// Attention with formulas, and the gradient of attention.

#include <numeric>

#include "../../docs/examples/alibi_attention.hpp"
#include "ops/attended.hpp"
#include "runtime/tuned.hpp"

namespace tenon::test {
namespace {

using namespace ops;

bool runs_step(const Graph& g, const Tensors& inputs, const std::string& name) {
  Context context(compile(g, {cpu({1})}));
  return (" " + steps_of(context, inputs) + " ").find(" " + name + " ") != std::string::npos;
}

/// The kernels against the parts, for the result and all gradients.
void check_kernels(Attended& a, const AttendOptions& options) {
  const Graph& g = a.with_gradients(attend(a.q, a.k, a.v, options));
  check_tuned(g, a.inputs, {}, 5e-5);
  CHECK(runs_step(g, a.inputs, "FlexAttention"));
  CHECK(runs_step(g, a.inputs, "FlexAttentionGradient"));
}

constexpr auto is_causal = [](auto at) { return at.key <= at.query + at.past; };

/// Attention by its definition. The formulas are called with plain numbers.
Tensor attend_plainly(const Tensors& inputs, const auto& score, const auto& mask) {
  struct Position {
    std::int64_t batch, head, query, key, past;
  };
  const Ints from = inputs[0].shape();
  const Ints among = inputs[2].shape();
  const std::vector q = inputs[0].to_vector<double>();
  const std::vector k = inputs[1].to_vector<double>();
  const std::vector v = inputs[2].to_vector<double>();
  std::vector<double> y;
  for (std::int64_t row = 0; row < from[0] * from[1] * from[2]; ++row) {
    const std::int64_t head = row / from[2];
    Position at{head / from[1], head % from[1], row % from[2], 0, among[2] - from[2]};
    std::vector<double> sums(among[3]);
    double total = 0;
    for (; at.key < among[2]; ++at.key) {
      if (!mask(at)) continue;
      const std::int64_t key = head / (from[1] / among[1]) * among[2] + at.key;
      const double product = std::inner_product(&q[row * from[3]], &q[row * from[3]] + from[3],
                                                &k[key * from[3]], 0.0);
      const double power = std::exp(score(product / std::sqrt(from[3]), at));
      total += power;
      for (std::int64_t i = 0; i < among[3]; ++i) sums[i] += power * v[key * among[3] + i];
    }
    for (const double sum : sums) y.push_back(total > 0 ? sum / total : 0);
  }
  return Tensor::of(from.slice(0, 3) + Ints{among[3]}, y).cast(DType::f32);
}

TEST_CASE("attend follows its definition, and a query that sees no key gives zeros") {
  Attended a;
  const AnyValue biases = a.real({4, 9});
  const AnyValue lengths = a.table({2}, [](auto i) { return i * 140; }, DType::i32);
  const auto score = [](auto s, auto at, auto bias) {
    const auto distance = math::min(math::abs(at.key - at.query), 8);
    return 2 * math::tanh(s / 2) + bias(at.head, distance) - 0.01 * at.key * at.batch;
  };
  const auto mask = [](auto at, auto length) {
    return is_causal(at) && at.key < length(at.batch) && at.query != 3;
  };
  a.g.output("y", attend(a.q, a.k, a.v, {.score = {score, biases}, .mask = {mask, lengths}}));
  const auto bias = [&](auto head, auto i) { return a.inputs[3].values<float>()[head * 9 + i]; };
  const Tensor expected = attend_plainly(
      a.inputs, [&](double s, auto at) { return score(s, at, bias); },
      [&](auto at) { return mask(at, [](auto batch) { return batch * 140; }); });
  CHECK(expected.values<float>().front() == 0);
  CHECK(expected.values<float>().back() != 0);
  check_close(run(a.g, a.inputs), {expected});
  check_close(run_reference(a.g, a.inputs), {expected});
}

TEST_CASE("attention's kernels take real tensors of every extent, and give their gradients") {
  Attended a;
  const auto score = [](auto s, auto at, auto gain, auto slope, auto by_query, auto by_key,
                        auto by_pair) {
    return s * gain() + slope(at.head) * (at.key - at.query) / 50 +
           math::sin(by_query(at.query, at.batch) * by_key(at.head, at.key)) +
           by_pair(at.query, at.key);
  };
  const std::array tensors{a.real({}), a.real({4}), a.real({70, 2}), a.real({4, 200}),
                           a.real({70, 150})};
  check_kernels(a, {.score = {score, tensors[0], tensors[1], tensors[2], tensors[3], tensors[4]},
                    .mask = is_causal,
                    .scale = 0.3F});
}

TEST_CASE("a tensor that is read by distance is not spread over the scores") {
  const auto score = [](auto s, auto at, auto bias, auto bucket, auto gain) {
    const auto distance = at.query + at.past - at.key;
    return s * gain(math::where(at.key < at.query, 0, 1)) + bias(bucket(distance), at.head);
  };
  const auto mask = [](auto at, auto bucket) { return bucket(-at.key + at.query) != 2; };
  const auto bytes_for = [&](std::int64_t queries, std::int64_t keys) {
    Attended a({.queries = queries, .keys = keys});
    const AnyValue buckets = a.table({queries + keys}, [](auto i) { return i / 3 % 7; });
    const AnyValue biases = a.real({7, 4});
    check_kernels(a, {{score, biases, buckets, a.real({2})}, {mask, buckets}});
    const auto reader = [&](int i) {
      return [&input = a.inputs[i], own = a.inputs[i].to_vector<double>()](auto row, auto... at) {
        const auto first = static_cast<std::int64_t>(row);
        const std::int64_t rows = input.shape()[0];
        return own[(first + rows) % rows * (input.size() / rows) + (0 + ... + at)];
      };
    };
    const Tensor expected = attend_plainly(
        a.inputs, [&](double s, auto at) { return score(s, at, reader(4), reader(3), reader(5)); },
        [&](auto at) { return mask(at, reader(3)); });
    check_close({run(a.g, a.inputs)[0]}, {expected});
    return compile(a.g, {cpu({1, supported_isas().at(1)})}).arena_bytes();
  };
  bytes_for(1, 9);
  bytes_for(9, 1);
  CHECK(bytes_for(140, 200) < 2 * bytes_for(70, 100));
}

TEST_CASE("the gradient of keys that many queries see does not drift") {
  constexpr std::int64_t queries = 200'000;
  Attended a({1, 1, 1, queries, 2, 1, 1});
  const Graph& g = a.with_gradients(attend(a.q, a.k, a.v));
  for (Tensor& input : a.inputs) std::ranges::fill(input.values<float>(), 0.1F);
  for (const Isa isa : supported_isas()) {
    check_close({run(g, a.inputs, {cpu({1, isa})})[3]},
                {Tensor::full(DType::f32, {1, 1, 2, 1}, 0.05 * queries)}, 3e-6);
  }
}

TEST_CASE("attention's kernels take any sizes") {
  for (const AttendSizes& n : {AttendSizes{1, 1, 1, 1, 1, 1, 1},
                               {1, 3, 1, 1, 65, 70, 17},
                               {3, 3, 3, 40, 7, 16, 80},
                               {1, 1, 1, 3, 4200, 2, 2},
                               {1, 2, 1, 0, 5, 2, 2},
                               {1, 2, 1, 5, 0, 2, 2},
                               {1, 2, 1, 5, 4, 0, 2},
                               {1, 2, 1, 5, 4, 2, 0}}) {
    INFO(n.queries, " queries and ", n.keys, " keys");
    Attended a(n);
    const auto score = [](auto s, auto at, auto bias, auto relative) {
      return s + bias(at.key) * at.query / 9 + relative(at.key - at.query);
    };
    const AnyValue biases = a.real({n.keys});
    const AnyValue y =
        attend(a.q, a.k, a.v, {{score, biases, a.real({n.keys + n.queries})}, is_causal});
    check_tuned(a.with_gradients(y), a.inputs, {}, 5e-5);
  }
}

TEST_CASE("bounds on a mask never hide a key that it shows, nor the reverse") {
  const auto check_mask = [](const auto& mask) {
    Attended a({1, 2, 1, 130, 200, 2, 2});
    a.g.output("y", attend(a.q, a.k, a.v, {.mask = mask}));
    const auto unchanged = [](double s, auto /*at*/) { return s; };
    check_close(run_reference(a.g, a.inputs), {attend_plainly(a.inputs, unchanged, mask)});
    check_tuned(a.g, a.inputs, {});
  };
  check_mask([](auto at) { return math::abs(at.query - at.key) < 2 + 63 * at.head; });
  check_mask([](auto at) { return -(at.query - at.key) >= 63 || at.key + at.query == 126; });
  check_mask([](auto at) { return (at.query - 70) * (at.key - 100) > 200; });
  check_mask([](auto at) { return math::min(at.query, at.key) < 64 && !(at.key == at.query); });
  check_mask([](auto at) { return math::max(at.query, at.key) * 0.5 <= 63.5; });
  check_mask([](auto at) { return math::where(at.key < at.query, at.key, at.query) > 63; });
  check_mask([](auto at) { return at.key / 64 == at.query / 64; });
  check_mask([](auto at) { return math::fmod(at.query - at.key, 70) == 1; });
  check_mask([](auto at) { return math::sqrt(1.0 * (at.query - at.key)) < HUGE_VAL; });
  check_mask([](auto at) { return math::fmod(at.query + at.key, 70) == 1; });
  check_mask([](auto /*at*/) { return false; });
}

TEST_CASE("integers in attention's formulas are exact, however large") {
  for (const std::int64_t first : {0LL, 1LL << 24, 1LL << 60}) {
    Attended a;
    const AnyValue steps = a.table({2, 150}, [&](auto i) { return first + i / 37; });
    const auto apart = [](auto at, auto step) {
      return step(at.batch, at.query + at.past) - step(at.batch, at.key);
    };
    const auto score = [=](auto s, auto at, auto step) { return s + apart(at, step); };
    const auto mask = [=](auto at, auto step) { return apart(at, step) <= 0; };
    check_kernels(a, {.score = {score, steps}, .mask = {mask, steps}});
  }
  // Here the inputs are small, but their product is not.
  Attended a;
  check_kernels(a, {.mask = [](auto at) {
                  const auto large = at.query * 100'000 * (at.key + 1);
                  return large + at.key - large < 90;
                }});
}

TEST_CASE("a score's slope does not count where the mask hides it") {
  Attended a;
  const auto score = [](auto s, auto at, auto prior) {
    return s * math::log(1 + at.query - at.key) + math::log(prior(at.key));
  };
  const auto mask = [](auto at, auto prior) { return at.key <= at.query && prior(at.key) > 0; };
  const AnyValue priors = a.table({150}, [](auto i) { return i % 3; }, DType::f32);
  check_kernels(a, {{score, priors}, {mask, priors}});
  for (const Tensor& output : run(a.g, a.inputs)) {
    CHECK(std::ranges::all_of(output.values<float>(), [](float x) { return std::isfinite(x); }));
  }
}

TEST_CASE("tiles that a mask hides are never read") {
  Attended a({1, 1, 1, 70, 256, 4, 4});
  const AnyValue table = a.table({70, 256}, [](auto i) { return i % 256 < 128; }, DType::boolean);
  const auto by_table = [](auto at, auto seen) { return seen(at.query, at.key); };
  // Bounds say nothing of a quotient.
  const auto by_quotient = [](auto at) { return (at.key + 200) / (at.query + 200) < 1; };
  const Graph& g = a.with_gradients(attend(a.q, a.k, a.v, {.mask = {by_table, table}}) +
                                    attend(a.q, a.k, a.v, {.mask = by_quotient}));
  const Tensors expected = run_reference(g, a.inputs);
  for (const int i : {1, 2}) std::ranges::fill(a.inputs[i].values<float>().subspan(512), NAN);
  check_close(run(g, a.inputs), expected);
}

TEST_CASE("the gradient of attention does not depend on the number of threads") {
  Attended a({1, 2, 1, 300, 300, 8, 8});
  const auto score = [](auto s, auto at, auto slope, auto bias) {
    return s + slope(at.head) * (at.key - at.query) / 100 + bias(at.key);
  };
  const AnyValue slopes = a.real({2});
  const Graph& g =
      a.with_gradients(attend(a.q, a.k, a.v, {{score, slopes, a.real({300})}, is_causal}));
  const Tensors alone = run(g, a.inputs, {cpu({1})});
  for (const int threads : {2, 5}) check_close(run(g, a.inputs, {cpu({threads})}), alone, 0);
}

TEST_CASE("one plan serves attention with formulas at all lengths") {
  const auto score = [](auto s, auto at, auto bias) {
    return s + bias(at.head, at.key) * bias(0, at.query - at.key);
  };
  const auto graph_for = [&](const Dim& queries, const Dim& keys) {
    Graph g;
    const AnyValue q = g.input<float>("q", {2, 2, queries, 4});
    const AnyValue k = g.input<float>("k", {2, 2, keys, 4});
    const AnyValue biases = g.input<float>("biases", {2, 100});
    const AnyValue first = attend(q, k, k, {{score, biases}, is_causal});
    const AnyValue second =
        g.add(example::AlibiAttention{}, first, k, k, g.input<float>("slopes", {2}));
    const AnyValue third = g.value({g.add_node(Attention{.ahead = 0}, {second, k, k})});
    g.output("y", third * third);
    return gradient()(g);
  };
  const Program program = compile(graph_for("queries", "keys"));
  Context context(program);
  Context by_parts(compile(graph_for("queries", "keys"), {cpu({1, Isa::portable})}));
  for (const auto& [queries, keys] : {std::pair{5, 9}, {70, 100}, {30, 30}, {2, 66}, {3, 2}}) {
    const Graph fixed = graph_for(queries, keys);
    const Tensors inputs = random_inputs(fixed);
    const Tensors expected = run_reference(fixed, inputs);
    check_close(context.run(inputs), expected, 1e-4);
    check_close(by_parts.run(inputs), expected, 1e-4);
  }
  const std::string plans = to_string(program);
  CHECK_MESSAGE(program.plan_count() == 1, plans);
  CHECK(plans.find("MatMul") == std::string::npos);
}

TEST_CASE("attention with formulas is saved with its gradient") {
  Attended a({1, 2, 1, 5, 7});
  const auto score = [](auto s, auto at, auto bias) { return s + bias(at.key) * at.query; };
  const Graph& g = a.with_gradients(attend(a.q, a.k, a.v, {{score, a.real({7})}, is_causal}));
  const std::filesystem::path folder = std::filesystem::temp_directory_path() / "tenon-attend";
  std::filesystem::create_directories(folder);
  save_graph(g, folder / "g.json");
  check_close(run(load_graph(folder / "g.json"), a.inputs), run(g, a.inputs), 0);
  save_onnx(g, folder / "g.onnx");
  check_close(run(load_onnx(folder / "g.onnx"), a.inputs), run(g, a.inputs));
  std::filesystem::remove_all(folder);
}

TEST_CASE("attention with formulas computes half types in f32") {
  Attended a({}, DType::f16);
  const auto score = [](auto s, auto at, auto slope) {
    return s + slope(at.head) * (at.key - at.query) / 64;
  };
  const Graph& g = a.with_gradients(attend(a.q, a.k, a.v, {{score, a.real({4})}, is_causal}));
  check_close(run(g, a.inputs), run_reference(g, a.inputs), 2e-3);
  CHECK(runs_step(g, a.inputs, "FlexAttentionGradient"));
}

TEST_CASE("a misuse of attend is explained") {
  Attended a;
  const AnyValue table = a.real({4});
  const auto reading = [&](const auto& score) { attend(a.q, a.k, a.v, {{score, table}}); };
  CHECK_ERROR(attend(table, a.k, a.v), "attend takes [batch, heads, steps, size]");
  CHECK_ERROR(attend(a.k, a.q, a.q), "2 heads cannot share 4 heads of keys");
  CHECK_ERROR(attend(a.q, a.k, a.v, {.mask = [](auto at) { return at.key - at.query; }}),
              "a mask is a condition");
  CHECK_ERROR(reading([](auto, auto at, auto) { return is_causal(at); }), "a score is a number");
  CHECK_ERROR(reading([](auto, auto at, auto x) { return x(at.head, 0); }), "with 2 indices");
  CHECK_ERROR(reading([](auto, auto at, auto x) { return x(at.head / 2.0); }),
              "an index must be an integer");
  CHECK_ERROR(reading([](auto s, auto, auto x) { return x(math::where(s > 0, 1, 0)); }),
              "an index cannot depend on the score");
  a.g.output("y",
             attend(a.q, a.k, a.v, {{[](auto, auto at, auto x) { return x(at.key); }, table}}));
  CHECK_ERROR(run(a.g, a.inputs), "index 4");
  CHECK_ERROR(a.g.add(FlexAttention("y = x1"), a.q, a.k, a.v), "there are 0 operands");
  CHECK_ERROR(a.g.add(FlexAttention("y = x0", "y = x0"), a.q, a.k, a.v), "depend on the score");
  CHECK_ERROR(a.g.add(FlexAttention(), a.q, a.k, a.v, a.q), "does not broadcast to the scores");
}

TEST_CASE("the gradient of Attention agrees with that of its parts in f64") {
  const auto check = [](const Attention& op, const auto& other_inputs) {
    std::array both{Attended({}, DType::f32), Attended({}, DType::f64)};
    for (Attended& a : both) {
      std::vector<AnyValue> inputs{a.q, a.k, a.v};
      for (const AnyValue& input : other_inputs(a)) inputs.push_back(input);
      a.with_gradients(a.g.value({a.g.add_node(op, inputs)}));
    }
    CHECK(runs_step(both[0].g, both[0].inputs, "FlexAttentionGradient"));
    CHECK(outline(both[1].g).find("Flex") == std::string::npos);
    Tensors expected = run_reference(both[1].g, both[1].inputs);
    for (Tensor& each : expected) each = each.cast(DType::f32);
    check_close(run(both[0].g, both[0].inputs), expected, 2e-5);
  };
  using Values = std::vector<AnyValue>;
  check({}, [](Attended&) { return Values{}; });
  check({.scale = 0.2F, .behind = 40, .ahead = 3, .cap = 2},
        [](Attended& a) { return Values{a.real({4, 70, 100})}; });
  check({.cap = 2, .cap_mask = true}, [](Attended& a) { return Values{a.real({2, 1, 1, 120})}; });
  check({.ahead = 0}, [](Attended& a) {
    return Values{a.table(
                      {70, 1}, [](auto i) { return i % 5; }, DType::boolean),
                  a.real({2, 2, 9, 5}), a.real({2, 2, 9, 3})};
  });
  check({.ahead = 0}, [](Attended& a) {
    return Values{{}, {}, {}, a.table({2}, [](auto i) { return 90 * i; }), a.table({2}, [](auto i) {
                    return 50 * i;
                  })};
  });
}

TEST_CASE("training needs memory linear in the length, also where attention is spelled out") {
  for (const bool is_spelled : {false, true}) {
    const auto graph_for = [&](std::int64_t length) {
      Graph g;
      const AnyValue x = g.input<float>("x", {1, 2, length, 4});
      const AnyValue k = x * g.variable("gain", Tensor::random(DType::f32, {4}, 1));
      const auto spelled = [&] {
        const AnyValue scores = g.add(MatMul{.transpose_b = true}, x, k) / 2;
        return AnyValue(g.add(MatMul{}, g.add(Softmax{}, scores), x));
      };
      const AnyValue y = is_spelled ? spelled() : g.value({g.add_node(Attention{}, {x, k, x})});
      g.output("loss", g.add(ReduceSum{}, y * y));
      return g;
    };
    const auto bytes_for = [&](std::int64_t length) {
      return compile(minimise("loss", Sgd{})(graph_for(length)), {cpu({1})}).arena_bytes();
    };
    CHECK(bytes_for(1024) <= 2 * bytes_for(512));
    Graph plain = graph_for(80);
    plain.output("", gradients({plain.value(plain.outputs()[0].entry)}, {plain.value({0})})[0]);
    const Tensors inputs = random_inputs(plain);
    check_close(run(gradient({.with_respect_to = {"x"}})(graph_for(80)), inputs),
                run_reference(plain, inputs), 5e-5);
  }
}

}  // namespace
}  // namespace tenon::test
