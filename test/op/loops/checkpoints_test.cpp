/// The gradients of scans that are long enough to run in chunks.

#include <cmath>

#include <tenon/tenon.hpp>

#include "support/support.hpp"

namespace tenon::test {
namespace {

/// For each column, `h = sin(h) / 2 + x` down or up its rows.
struct Damped {
  static constexpr auto sig = signature({.name = "Damped",
                                         .types = {"T: {f64}"},
                                         .inputs = {"x: T[l, d]"},
                                         .outputs = {"y: T[l, d]"}});
  bool upwards = false;
  static constexpr auto attrs = fields(field("upwards", &Damped::upwards));

  auto element(auto index, auto x) const {
    const auto [t, d] = index;
    const auto step = [&](auto h) { return math::sin(h) / 2 + x(t, d); };
    return upwards ? math::scan_backwards(t, x(0, d), step) : math::scan(t, x(0, d), step);
  }
};

/// The square of its last row, whose gradient needs the final state before the adjoint starts.
struct DampedEnd {
  static constexpr auto sig = signature({.name = "DampedEnd",
                                         .types = {"T: {f64}"},
                                         .inputs = {"x: T[l, d]"},
                                         .outputs = {"y: T[d]"}});

  auto element(auto index, auto x) const {
    const auto [d] = index;
    const auto last = math::fold(x.extent(0), x(0, d),
                                 [&](auto h, auto t) { return math::sin(h) / 2 + x(t, d); });
    return last * last;
  }
};

/// The gradient of the sum of all states, or else of the last one's square, by plain loops.
Tensor slopes_by_hand(const Tensor& input, bool upwards, bool only_last) {
  const std::int64_t steps = input.shape()[0];
  const std::int64_t width = input.shape()[1];
  const std::span<const double> x = input.values<double>();
  Tensor result(DType::f64, input.shape());
  for (std::int64_t d = 0; d < width; ++d) {
    const auto at = [&](std::int64_t t) { return (upwards ? steps - 1 - t : t) * width + d; };
    std::vector<double> h{x[d]};
    for (std::int64_t t = 0; t < steps; ++t) h.push_back(std::sin(h[t]) / 2 + x[at(t)]);
    double slope = only_last ? 2 * h.back() : 0;
    for (std::int64_t t = steps - 1; t >= 0; --t) {
      slope += only_last ? 0 : 1;
      result.values<double>()[at(t)] = slope;
      slope *= std::cos(h[t]) / 2;
    }
    result.values<double>()[d] += slope;
  }
  return result;
}

TEST_CASE("the gradient of a long scan keeps few of its steps") {
  // The steps are a prime, so the chunks differ in length. Three columns are unrolled.
  for (const Ints& shape : {Ints{1009, 601}, Ints{180001, 3}}) {
    const Tensor x = Tensor::random(DType::f64, shape, 1);
    const auto check = [&](const Op& op, const Tensor& expected) {
      Graph g;
      g.output("y", g.value({g.add_node(op, {g.input("x", x.type())})}));
      g = gradient()(g);
      const Program program = compile(g, {cpu({2})});
      check_close({Context(program).run({x})[1]}, {expected}, 1e-13);
      // The seed of the gradient may take as much as the input.
      const std::int64_t seed = op.is<Damped>() ? x.byte_size() : 0;
      CHECK(program.arena_bytes() < seed + x.byte_size() / 2);
    };
    CAPTURE(to_string(shape));
    check(Damped{}, slopes_by_hand(x, false, false));
    check(Damped{.upwards = true}, slopes_by_hand(x, true, false));
    check(DampedEnd{}, slopes_by_hand(x, false, true));
  }
}

}  // namespace
}  // namespace tenon::test
