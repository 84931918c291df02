/// Bodies that reduce, scan and scatter: the manual's against plain loops, and the corners.

#include <numeric>

#include <tenon/kit/check.hpp>

#include "../../../docs/examples/loop_bodies.hpp"
#include "support/onnx_writer.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

Graph graph_around(const Op& op, const Tensors& inputs) {
  Graph g;
  std::vector<AnyValue> values;
  for (const Tensor& input : inputs)
    values.push_back(g.input("x" + std::to_string(g.size()), input.type()));
  for (const AnyValue& output : g.values(g.add_node(op, values)))
    g.output("y" + std::to_string(g.outputs().size()), output);
  return g;
}

Tensors results_of(const Op& op, const Tensors& inputs, int threads = 2) {
  return run(graph_around(op, inputs), inputs, {cpu({threads})});
}

Tensors random_floats(const std::vector<Ints>& shapes) {
  Tensors tensors;
  for (const Ints& shape : shapes)
    tensors.push_back(Tensor::random(DType::f32, shape, tensors.size() + 1, 0.5));
  return tensors;
}

auto elements_of(const Tensor& tensor) { return tensor.to_vector<double>(); }

void check_floats(const Tensor& actual, const std::vector<double>& expected,
                  double tolerance = 2e-6) {
  check_close({actual}, {Tensor::of(actual.shape(), expected).cast(DType::f32)}, tolerance);
}

/// Its attribute chooses a body for `x[n]` and `y[n]`, so that a case can be a lambda.
struct Anonymous {
  using Body = std::function<math::Scalar(math::Scalar, detail::TracedInput)>;
  static constexpr auto sig = signature({.name = "Anonymous",
                                         .types = {"T: numbers"},
                                         .inputs = {"x: T[n]"},
                                         .outputs = {"y: T[n]"}});
  int body = 0;
  static constexpr auto attrs = fields(field("body", &Anonymous::body));

  static std::vector<Body>& bodies() {
    static std::vector<Body> all;
    return all;
  }
  static Anonymous of(Body body) {
    bodies().push_back(std::move(body));
    return {static_cast<int>(bodies().size()) - 1};
  }
  auto element(auto index, auto x) const { return bodies()[body](index[0], x); }
};

std::vector<double> mapped(const std::vector<double>& x, const Anonymous::Body& body) {
  return elements_of(results_of(Anonymous::of(body), {doubles(x)})[0]);
}

std::vector<double> slopes(const std::vector<double>& x, const Anonymous::Body& body) {
  return elements_of(
      run(gradient()(graph_around(Anonymous::of(body), {doubles(x)})), {doubles(x)})[1]);
}

using Numbers = std::vector<double>;

TEST_CASE("the manual's bodies obey every law") {
  const Sample particles{{{9}}, {{9}}, {{9}}};
  for (const CheckReport& report :
       {check_operator(example::Gravity{.softening = 0.5}),
        check_operator(example::GaussianProduct{}), check_operator(example::Leapfrog{}),
        check_operator(example::SelectiveScan{}), check_operator(example::GatedDeltaRule{}),
        check_operator(example::Deposit{.side = 5}, {.samples = {particles}})}) {
    INFO(to_string(report));
    CHECK(report.ok());
    CHECK(report.passed.contains(Law::second_gradient));
  }
}

TEST_CASE("gravity equals its plain loops, and its forces are the energy's slopes") {
  constexpr std::int64_t n = 1100;
  const Tensors inputs = random_floats({{n, 3}, {n}});
  const auto x = elements_of(inputs[0]);
  const auto m = elements_of(inputs[1]);
  Numbers energy(n);
  Numbers pull(3 * n);
  for (std::int64_t i = 0; i < n; ++i) {
    for (std::int64_t j = 0; j < n; ++j) {
      const double d[]{x[3 * j] - x[3 * i], x[3 * j + 1] - x[3 * i + 1],
                       x[3 * j + 2] - x[3 * i + 2]};
      const double r = std::sqrt(0.01 + d[0] * d[0] + d[1] * d[1] + d[2] * d[2]);
      energy[i] -= i == j ? 0 : m[i] * m[j] / r / 2;
      for (int c = 0; c < 3; ++c) pull[3 * i + c] -= m[i] * m[j] * d[c] / (r * r * r);
    }
  }
  const Graph g = gradient({.of = {"y0"}})(graph_around(example::Gravity{}, inputs));
  const Tensors results = run(g, inputs, {cpu({1})});
  check_floats(results[0], energy);
  check_floats(results[2], pull, 1e-5);
  for (double& each : pull) each = -each;
  check_floats(results[1], pull, 1e-5);
  check_close(run(g, inputs, {cpu({5})}), results, 0);
}

TEST_CASE("the gradient of a sum stores no pairs") {
  Graph g;
  g.output("y", g.add(example::GaussianProduct{}, g.input<float>("x", {20000, 3}),
                      g.input<float>("z", {20000, 3}), g.input<float>("w", {20000})));
  CHECK(compile(gradient()(g), {cpu({2})}).arena_bytes() < 20'000'000);
}

TEST_CASE("a short scan keeps one step, unless its gradient is wanted") {
  const Tensors inputs = random_floats({{300, 130}, {300, 130}, {130, 16}, {300, 16}, {300, 16}});
  const auto x = elements_of(inputs[0]);
  const auto dt = elements_of(inputs[1]);
  const auto a = elements_of(inputs[2]);
  const auto b = elements_of(inputs[3]);
  const auto c = elements_of(inputs[4]);
  Numbers h(a.size());
  Numbers y(x.size());
  for (std::size_t at = 0; at < y.size(); ++at) {
    for (std::size_t n = 0; n < 16; ++n) {
      const std::size_t own = at % 130 * 16 + n;
      h[own] = std::exp(dt[at] * a[own]) * h[own] + dt[at] * x[at] * b[at / 130 * 16 + n];
      y[at] += h[own] * c[at / 130 * 16 + n];
    }
  }
  const Graph g = graph_around(example::SelectiveScan{}, inputs);
  check_floats(run(g, inputs)[0], y, 1e-5);
  constexpr std::int64_t all_steps = std::int64_t{300} * 130 * 16 * 4;
  CHECK(compile(g, {cpu({1})}).arena_bytes() < all_steps / 10);
  CHECK(compile(gradient()(g), {cpu({1})}).arena_bytes() < all_steps * 3 / 2);
}

TEST_CASE("a deposit keeps the mass, whatever the threads") {
  Tensors inputs = random_floats({{300'000}, {300'000}, {300'000}});
  std::ranges::fill(inputs[2].values<float>(), 0.1F);
  const Tensors alone = results_of(example::Deposit{.side = 4}, inputs, 1);
  const auto density = elements_of(alone[0]);
  CHECK(std::accumulate(density.begin(), density.end(), 0.0) ==
        doctest::Approx(30'000).epsilon(2e-7));
  check_close(results_of(example::Deposit{.side = 4}, inputs, 4), alone, 0);
  check_floats(results_of(example::Deposit{.side = 2},
                          {floats({1}, {-0.25}), floats({1}, {0.5}), floats({1}, {8})})[0],
               {3, 3, 1, 1});
}

TEST_CASE("each boundary rule reads what it says") {
  const Numbers x{1, 2, 3};
  CHECK(mapped(x, [](auto i, auto v) { return v.zero_padded()(i + 2); }) == Numbers{3, 0, 0});
  CHECK(mapped(x, [](auto i, auto v) { return v.clamped()(2 * i - 1); }) == Numbers{1, 2, 3});
  CHECK(mapped(x, [](auto i, auto v) { return v.wrapped()(i - 7); }) == Numbers{3, 1, 2});
  CHECK(mapped(x, [](auto i, auto v) { return v.reflected()(4 * i - 1 + i); }) == Numbers{2, 1, 2});
  CHECK(mapped(x, [](auto i, auto v) {
          return v((i + 1) % v.extent(0)) - math::max(0, v(i) - 2);
        }) == Numbers{2, 3, 0});
}

TEST_CASE("an empty reduction gives its identity, or an error if it has none") {
  const Numbers x{2, 5, 3};
  CHECK(mapped(x, [](auto i, auto v) { return math::sum(i, v); }) == Numbers{0, 2, 7});
  CHECK(mapped(x, [](auto i, auto v) { return math::product(i, v); }) == Numbers{1, 2, 10});
  CHECK(mapped(x, [](auto i, auto v) { return math::max_over({2, i + 1}, v); }) ==
        Numbers{-HUGE_VAL, -HUGE_VAL, 3});
  CHECK(mapped(x, [](auto i, auto v) { return math::log_sum_exp(i, v); })[0] == -HUGE_VAL);
  CHECK(mapped(x, [](auto i, auto v) { return math::argmin({i, 3}, v); }) == Numbers{0, 2, 2});
  CHECK_ERROR(mapped(x, [](auto i, auto v) { return math::argmax(i, v); }),
              "Anonymous asks for the position of the extreme of an empty range");
}

TEST_CASE("an extreme is the first, or the first NaN, and takes the gradient") {
  const auto all = [](auto v) { return v.extent(0); };
  const Numbers ties{1, 4, 0, 4, 4, 0};
  CHECK(mapped(ties, [&](auto, auto v) { return math::argmax(all(v), v); })[0] == 1);
  CHECK(mapped({1, 9, NAN, 4, NAN}, [&](auto, auto v) { return math::argmax(all(v), v); })[0] == 2);
  CHECK(std::isnan(
      mapped({1, 9, NAN, 4, 3}, [&](auto, auto v) { return math::min_over(all(v), v); })[0]));
  CHECK(slopes(ties, [&](auto, auto v) { return math::min_over(all(v), v); }) ==
        Numbers{0, 0, 6, 0, 0, 0});
  CHECK(mapped({1000, 1000}, [&](auto, auto v) { return math::log_sum_exp(all(v), v); })[0] ==
        1000 + std::log(2));
}

TEST_CASE("a user's merge of tuples gives a variance in one pass") {
  const auto variance = [](auto i, auto x) {
    const auto [count, mean, squares] =
        math::fold(i + 1, std::tuple{0, 0, 0}, [&](auto total, auto j) {
          const auto [n, average, spread] = total;
          const auto moved = average + (x(j) - average) / (n + 1);
          return std::tuple{n + 1, moved, spread + (x(j) - average) * (x(j) - moved)};
        });
    return squares / count;
  };
  CHECK(mapped({1e9, 1e9 + 2, 1e9 + 1, 1e9 + 5}, variance) == Numbers{0, 1, 2.0 / 3, 3.5});
}

TEST_CASE("a range that is empty makes none of its reads") {
  const auto later = [](auto i, auto x) {
    return math::sum({i + 1, x.extent(0)}, [&](auto j) { return x(j) - x(i + 1); });
  };
  CHECK(mapped({1, 2, 7}, later) == Numbers{5, 0, 0});
  CHECK(slopes({1, 2, 7}, later) == Numbers{0, -1, 1});
}

TEST_CASE("log_sum_exp of no probability has a gradient of zero") {
  const auto nested = [](auto /*i*/, auto x) {
    return math::log_sum_exp(
        2, [&](auto j) { return math::log_sum_exp(2, [&](auto k) { return x(2 * j + k); }); });
  };
  CHECK(slopes({-HUGE_VAL, -HUGE_VAL, 3, 3}, nested) == Numbers{0, 0, 2, 2});
}

TEST_CASE("arrays have products and reductions, and their subscripts are checked") {
  const auto squared = [](auto i, auto x) {
    const auto m = math::outer(x.row(), math::vector(1, 0, x(0)));
    return math::matmul(math::matmul(m, m), x.row())[i] +
           math::matmul(x.row(), m)(-1) * math::argmax(m.row(i));
  };
  CHECK(mapped({2, 1, 3}, squared) == Numbers{128 + 56, 64 + 56, 192 + 56});
  const auto tens = [](auto /*x*/) { return math::array(3, [](auto k) { return 10 * k; }); };
  CHECK(mapped({0, 0, 0}, [&](auto i, auto x) { return tens(x)(i - 1); }) == Numbers{20, 0, 10});
  CHECK_ERROR(mapped({0, 0, 0}, [&](auto i, auto x) { return tens(x)(i + 1); }),
              "position 3 is out of range for axis 0 of Anonymous's array");
}

TEST_CASE("the gradient of a strided window is linear in the length") {
  const auto strided = [](auto i, auto x) {
    return math::sum(5, [&](auto j) { return x.zero_padded()(2 * i + j); });
  };
  const Numbers found = slopes(Numbers(1'000'000), strided);
  CHECK(Numbers(found.begin(), found.begin() + 6) == Numbers{1, 1, 2, 2, 3, 2});
}

struct SegmentSum {
  static constexpr auto sig = signature({.name = "SegmentSum",
                                         .inputs = {"x: f32[n, d]", "at: f32[n]"},
                                         .outputs = {"y: f32[2, d]"}});

  void scatter(auto x, auto at, auto y) const {
    math::for_each(x.extent(0),
                   [&](auto i) { y.zero_padded(0).row(math::floor_index(at(i))) += x.row(i); });
  }
};

TEST_CASE("a scatter adds rows, and drops those that fall on zeros") {
  const Tensor x = floats({4, 2}, {1, 2, 3, 4, 5, 6, 7, 8});
  check_floats(results_of(SegmentSum{}, {x, floats({4}, {1.5, -0.5, 1, NAN})})[0], {0, 0, 6, 8});
}

TEST_CASE("a product's gradient is right at zeros") {
  const auto product = [](auto /*i*/, auto x) { return math::product(x.extent(0), x); };
  CHECK(slopes({2, 0, 5}, product) == Numbers{0, 30, 0});
}

TEST_CASE("a branch that is not taken sends no NaN to the gradient") {
  const auto potential = [](auto i, auto x) {
    return math::sum(x.extent(0),
                     [&](auto j) { return math::where(i == j, 0, 1 / math::abs(x(i) - x(j))); });
  };
  CHECK(slopes({0, 2}, potential) == Numbers{0.5, -0.5});
  const auto roots = [](auto i, auto x) {
    return math::sum(x.extent(0),
                     [&](auto j) { return math::where(x(i) > 0 && j > 0, math::sqrt(x(i)), 0); });
  };
  CHECK(slopes({0, 4, -1}, roots) == Numbers{0, 0.5, 0});
  const auto twice = [](auto i, auto x) {
    const auto root = math::sqrt(x.clamped()(i));
    return math::where(x(i) > 0, root, 0) + math::where(x(i) > 5, root, 0);
  };
  CHECK(slopes({-1, 4, 16}, twice) == Numbers{0, 0.25, 0.25});
}

TEST_CASE("a long sum in single precision stays accurate") {
  const Tensor ones = Tensor::full(DType::f32, {3000}, 0.1);
  const auto total = [](auto i, auto x) {
    return math::sum(2000, [&](auto j) { return x(j) * x(i); });
  };
  const auto lonely = [](auto /*i*/, auto x) {
    return math::sum(3'000'000, [&](auto j) { return x.wrapped()(j); });
  };
  CHECK(results_of(Anonymous::of(total), {ones})[0].values<float>()[7] ==
        doctest::Approx(20).epsilon(4e-6));
  CHECK(results_of(Anonymous::of(lonely), {ones})[0].values<float>()[7] ==
        doctest::Approx(3e5).epsilon(1e-6));
}

TEST_CASE("bodies reduce and scan complex numbers, integers and half types") {
  const auto running = [](auto t, auto x) {
    return math::scan(t, 1, [&](auto h) { return h * x(t); }) + math::sum(t, x);
  };
  const auto on = [&](const Tensor& x) { return results_of(Anonymous::of(running), {x}); };
  check_close(on(Tensor::of<c64>({3}, {{0, 1}, {0, 1}, 2})),
              {Tensor::of<c64>({3}, {{0, 1}, {-1, 1}, {-2, 2}})}, 0);
  for (const DType dtype : {DType::i8, DType::u64, DType::f16})
    check_close(on(doubles({2, 3, 4}).cast(dtype)), {doubles({2, 8, 29}).cast(dtype)}, 0);
}

struct KalmanGain {
  static constexpr auto sig = signature({.name = "KalmanGain",
                                         .inputs = {"f: f64[n, n]", "q: f64[l]"},
                                         .outputs = {"p: f64[l, n, n]", "trace: f64[l]"}});

  auto element(auto index, auto f, auto q) const {
    const auto& t = index[0];
    const auto n = f.extent(0);
    const auto p = math::scan(t, math::zeros(n, n), [&](auto before) {
      return math::array(n, n, [&](auto i, auto j) {
        const auto spread =
            math::array(n, n, [&](auto k, auto l) { return f(i, k) * before(k, l) * f(j, l); });
        return math::sum(spread) + math::where(i == j, q(t), 0);
      });
    });
    return std::tuple{p, math::sum(n, [&](auto i) { return p(i, i); })};
  }
};

TEST_CASE("a scan carries a matrix") {
  const Tensors results =
      results_of(KalmanGain{}, {Tensor::of<double>({2, 2}, {1, 1, 0, 1}), doubles({1, 0})});
  CHECK(elements_of(results[0]) == Numbers{1, 0, 0, 1, 2, 1, 1, 1});
  CHECK(elements_of(results[1]) == Numbers{2, 3});
  const CheckReport report = check_operator(KalmanGain{}, {.samples = {{{{5, 5}}, {{4}}}}});
  INFO(to_string(report));
  CHECK(report.ok());
}

struct Curvature {
  static constexpr auto sig = signature(
      {.name = "Curvature", .inputs = {"x: f32[2 * n + 2]"}, .outputs = {"y: f32[n - 1]"}});

  auto element(auto index, auto x) const {
    math::Scalar total = 0;
    for (const int k : {0, 1, 2}) total += (k == 1 ? -2 : 1) * x(index[0] + k);
    return total;
  }
};

TEST_CASE("a signature computes sizes") {
  check_floats(results_of(Curvature{}, {floats({8}, {0, 1, 4, 10, 0, 0, 0, 0})})[0], {2, 3});
  CHECK_ERROR(results_of(Curvature{}, {Tensor(DType::f32, {7})}), "x must have shape [2 * n + 2]");
  CHECK_ERROR(results_of(Curvature{}, {Tensor(DType::f32, {2})}),
              "n is 0, which makes a size of -1");
}

struct Histogram {
  static constexpr auto sig =
      signature({.name = "Histogram", .inputs = {"bins: i32[n]"}, .outputs = {"counts: i32[4]"}});

  void scatter(auto bins, auto counts) const {
    math::for_each(bins.extent(0), [&](auto i) { counts(bins(i)) += 1; });
  }
};

TEST_CASE("a position out of range names the operator, the port and the position, on any thread") {
  Tensor bins(DType::i32, {2'000'000});
  bins.values<std::int32_t>()[5] = 3;
  CHECK(elements_of(results_of(Histogram{}, {bins})[0]) == Numbers{1'999'999, 0, 0, 1});
  bins.values<std::int32_t>().back() = -1;
  CHECK_ERROR(results_of(Histogram{}, {bins}), "position -1 is out of range");
  bins.values<std::int32_t>().back() = 4;
  CHECK_ERROR(results_of(Histogram{}, {bins}, 3),
              "position 4 is out of range for axis 0 of Histogram's counts, which has size 4");
  CHECK_ERROR(mapped({1, 2}, [](auto i, auto x) { return math::sum(i + 2, x); }),
              "position 2 is out of range for axis 0 of Anonymous's x");
}

TEST_CASE("misuse of a loop is refused in a sentence") {
  const auto add = [](const Anonymous::Body& body) {
    return graph_around(Anonymous::of(body), {doubles({1, 2, 3})});
  };
  CHECK_ERROR(
      add([](auto t, auto x) { return math::scan(t + 1, 0, [&](auto h) { return h + x(t); }); }),
      "a scan runs along an axis");
  CHECK_ERROR(add([](auto t, auto x) { return math::scan(t, x(t), [](auto h) { return h * 2; }); }),
              "initial value of a scan depends");
  CHECK_ERROR(add([](auto t, auto x) {
                return math::scan(t, x(0), [&](auto h) {
                  return math::product(3, [&](auto j) { return h + x(j); });
                });
              }),
              "cannot use that one's carry");
  CHECK_ERROR(add([](auto, auto x) { return math::dot(x.row(), math::zeros(2)); }),
              "the sizes of arrays must be equal, but are 2 and 3");
  CHECK_ERROR(add([](auto, auto x) {
                math::Scalar leaked;
                return math::sum(3, [&](auto j) { return leaked = x(j); }) + leaked;
              }),
              "outside its lambda");
  CHECK_ERROR(add([](auto i, auto x) {
                math::for_each(3, [](auto /*j*/) {});
                return x(i);
              }),
              "math::for_each only adds to the outputs of scatter()");
  CHECK_ERROR(math::zeros(3), "belong in element() or scatter()");
}

TEST_CASE("one plan serves a body and its gradient at every size") {
  Graph g;
  const AnyValue x = g.input<float>("x", {"n", 3});
  const AnyValue z = g.input<float>("z", {"m", 3});
  g.output("y", g.add(example::GaussianProduct{}, x, z, g.input<float>("w", {"m"})));
  const Program program = compile(gradient()(g));
  Context context(program);
  for (const auto& [n, m] : {std::pair{7, 5}, {300, 2}, {2, 70}}) {
    const Tensors inputs = random_floats({{n, 3}, {m, 3}, {m}});
    check_close(context.run(inputs),
                run(gradient()(graph_around(example::GaussianProduct{}, inputs)), inputs), 1e-6);
  }
  CHECK(program.plan_count() == 1);
}

TEST_CASE("a gradient's loop programs are saved, and a broken one is refused") {
  const Tensors inputs = random_floats({{6, 5}, {6, 5}, {5, 2}, {6, 2}, {6, 2}});
  const Graph g = gradient()(graph_around(example::SelectiveScan{}, inputs));
  const Folder folder;
  save_graph(g, folder / "scan.json");
  check_close(
      run(load_graph(folder / "scan.json", builtins | operators<example::SelectiveScan>), inputs),
      run(g, inputs), 0);

  const std::string start =
      "program P; v0 = i64 literal 2; input x f32 0 real v0; output y f32 0 real v0; v1 = i64 "
      "index v0; ";
  const auto with = [&](const std::string& rest) {
    return results_of(ops::LoopProgram{start + rest}, {floats({2}, {3, 4})});
  };
  const std::string reads = "v2 = f32 read 0 checked v1; v3 = f32 read 1 checked v1; stage; ";
  check_floats(with(reads + "set v3 v2 v1")[0], {3, 4});
  CHECK_ERROR(with(reads + "set v2 v3 v1"), "it writes an input");
  CHECK_ERROR(with(reads + "set v3 v2"), "it lacks a loop");
  CHECK_ERROR(with(reads + "set v3 v1 v1"), "another lane");
  CHECK_ERROR(with("v2 = f32 read 7 checked v1"), "there is no array 7");
  CHECK_ERROR(with("v2 = i64 literal -1; local a f32 0 real v2 v2"),
              "the shape of a must be sizes");
  // What a program leaves unset is zero.
  check_floats(with("v2 = i64 literal 1; v3 = f32 read 0 checked v2; v4 = f32 read 1 checked v2; "
                    "stage; set v4 v3 v1")[0],
               {0, 4});
  CHECK_ERROR(with("v2 = f32 add v9 v9"), "v9 is not defined");
}

}  // namespace
}  // namespace tenon::test
