/// An indexed body, called with plain numbers, is the oracle for its traced form.

#include <tenon/tenon.hpp>

#include "kit/differences.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

template <class T>
struct Plain {
  const Tensor* tensor;

  std::int64_t size(int axis) const { return tensor->shape()[axis]; }
  T operator()(auto... position) const {
    std::int64_t offset = 0;
    int axis = 0;
    for (const std::int64_t each : std::array<std::int64_t, sizeof...(position)>{position...}) {
      offset = offset * size(axis) + (each < 0 ? each + size(axis) : each);
      ++axis;
    }
    return tensor->values<T>()[offset];
  }
};

/// Its one attribute chooses among ways to read.
struct Reads {
  static constexpr auto sig = signature({.name = "Reads",
                                         .inputs = {"x: f64[n, n]", "v: f64[m]", "k: i32[m]"},
                                         .outputs = {"y: f64[n, m]"}});
  int way = 0;
  static constexpr auto attrs = fields(field("way", &Reads::way));
  static constexpr int ways = 15;

  // NOLINTBEGIN(bugprone-integer-division): positions must divide as C++ has them do.
  auto element(auto index, auto x, auto v, auto k) const -> decltype(x(0, 0)) {
    const auto [i, j] = index;
    const std::int64_t n = x.size(0);
    switch (way) {
      case 0: return x(j, i) * v(j);
      case 1: return x(n - 1 - i, 2 * j + 1) - x(-1, 0);
      case 2: return x(i, i);
      case 3: return x(i, math::clamp(i + j - 1, 0, n - 1));
      case 4: return x(k(j), i) / (2 + v(j) * v(j));
      case 5: return x(k(j), k(2 - j)) * v(i / 3);
      case 6: return 0.5 * i + j / 2 + v(0);
      case 7: return math::where(i < 2.5, 0.25, j) * v(j);
      case 8: return x(i - 1, j);
      case 9: return 7;
      case 10: return math::exp(v(j)) * math::sin(x(i, 0)) + math::exp(v(j));
      case 11: return v(math::where(x(i, j) > 0, 0, 2));
      case 12: return math::where(x(i, 0) > 0, math::sqrt(x(i, 0)) * v(j), 0);
      case 13: return math::where(i > 0, 3, 1) / 2 + v(j);
      default: {
        auto sum = x(i, 0);
        for (int tap = 1; tap < n; ++tap) sum = sum + x(i, tap) * v(j) / tap;
        return sum;
      }
    }
  }
  // NOLINTEND(bugprone-integer-division)
};

Tensors inputs_with(const std::vector<std::int32_t>& k) {
  return {Tensor::random(DType::f64, {7, 7}, 1), Tensor::random(DType::f64, {3}, 2),
          Tensor::of({3}, k)};
}

Graph graph_of(const Op& op, const Tensors& inputs) {
  Graph g;
  std::vector<AnyValue> values;
  for (const Tensor& input : inputs)
    values.push_back(g.input(std::to_string(g.size()), input.type()));
  g.output("y", g.value({g.add_node(op, values)}));
  return g;
}

TEST_CASE("an indexed body equals its plain calls, and has a gradient") {
  const Tensors inputs = inputs_with({6, -2, 6});
  for (int way = 0; way < Reads::ways; ++way) {
    INFO(way);
    std::vector<double> expected;
    for (std::int64_t i = 0; i < 21; ++i) {
      expected.push_back(Reads{way}.element(std::array{i / 3, i % 3}, Plain<double>{inputs.data()},
                                            Plain<double>{&inputs[1]},
                                            Plain<std::int32_t>{&inputs[2]}));
    }
    const Graph g = graph_of(Reads{way}, inputs);
    check_close(run(g, inputs), {Tensor::of({7, 3}, expected)}, 1e-14);
    check_close(run_reference(g, inputs), {Tensor::of({7, 3}, expected)}, 1e-14);
    CHECK_NOTHROW(detail::kit::require_differences(g, inputs));
  }
}

TEST_CASE("each part of an indexed body is computed over its own axes, and fuses") {
  Graph g = graph_of(Reads{10}, inputs_with({0, 0, 0}));
  const std::string text = to_string(optimise(g));
  CHECK(text.find("f64[1,3]") != std::string::npos);
  CHECK(text.find("f64[7,1]") != std::string::npos);

  Graph fused;
  const AnyValue x = fused.input<double>("x", {7, 7});
  const AnyValue v = fused.input<double>("v", {3});
  fused.output(
      "y", fused.add(ops::Relu{}, fused.add(Reads{0}, x, v, fused.input<std::int32_t>("k", {3}))));
  CHECK(outline(optimise(fused)).ends_with("Formula+Relu"));
}

struct Misreads {
  static constexpr auto sig =
      signature({.name = "Misreads", .inputs = {"x: f64[n]"}, .outputs = {"y: f64[n]"}});
  int way = 0;
  static constexpr auto attrs = fields(field("way", &Misreads::way));

  auto element(auto index, auto x) const {
    const auto [i] = index;
    if (way == 0) return x(i, 0);
    if (way == 1) return x(3);
    return way == 2 ? x(i * 0.5) : x(i + 1);
  }
};

TEST_CASE("a read that is out of range is an error") {
  const Tensors three{Tensor(DType::f64, {3})};
  CHECK_ERROR(graph_of(Misreads{0}, three), "which has 1 axes, with 2 indices");
  CHECK_ERROR(graph_of(Misreads{1}, three),
              "position 3 is out of range for axis 0 of x, which has size 3");
  CHECK_ERROR(graph_of(Misreads{2}, three), "an index must be an integer");
  CHECK_ERROR(run(graph_of(Misreads{3}, three), three), "/x\": index 3 is out of range");
  // Together these two would still be inside x.
  const Tensors inputs = inputs_with({0, 0, 7});
  CHECK_ERROR(run(graph_of(Reads{5}, inputs), inputs), "out of range");
}

TEST_CASE("an indexed body waits for its sizes, which may be 0") {
  Graph g;
  g.output("y", g.add(Misreads{3}, g.input<double>("x", {"n"})));
  CHECK(Model(g).run({Tensor(DType::f64, {0})})[0].shape() == Ints{0});
}

}  // namespace
}  // namespace tenon::test
