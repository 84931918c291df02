/// What lies beyond the length of a sequence must change neither an output nor a gradient.

#include <algorithm>
#include <cfloat>
#include <cmath>

#include <tenon/tenon.hpp>

#include "support/support.hpp"

namespace tenon::test {
namespace {

using namespace ops;
using Values = std::vector<AnyValue>;

struct PartlyUsed {
  /// Without one, the input is left out.
  Ints shape{};
  /// The elements from here on lie beyond the length.
  std::int64_t used = detail::product(shape);
};

/// Checks that the first output, and the gradients of all the operands, are finite and the same
/// with each of `fillers` in the unused elements. `rest` are the node's last inputs.
void check_ignores(const std::vector<float>& fillers, const Op& op,
                   const std::vector<PartlyUsed>& operands, const Tensors& rest) {
  Graph g;
  Values ports;
  Values inputs;
  std::vector<std::int64_t> used;
  for (const PartlyUsed& operand : operands) {
    ports.emplace_back();
    if (operand.shape.empty()) continue;
    ports.back() = g.input<float>(std::to_string(ports.size()), operand.shape);
    inputs.push_back(ports.back());
    used.push_back(operand.used);
  }
  for (const Tensor& each : rest) ports.push_back(each ? AnyValue(g.constant(each)) : AnyValue());
  const AnyValue y = g.value({g.add_node(op, ports)});
  g.output("y", y);
  for (const AnyValue& slope : gradients({y * y}, inputs)) g.output("", slope);

  const Tensors ordinary = random_inputs(g);
  const auto filled_with = [&](float filler) {
    Tensors filled;
    for (std::size_t i = 0; i < ordinary.size(); ++i) {
      std::vector<float> values = ordinary[i].to_vector<float>();
      std::fill(values.begin() + used[i], values.end(), filler);
      filled.push_back(floats(ordinary[i].shape(), values));
    }
    return filled;
  };
  const Tensors expected = run_reference(g, filled_with(fillers[0]));
  for (const Tensor& each : expected) {
    CHECK(std::ranges::all_of(each.to_vector<float>(), [](float x) { return std::isfinite(x); }));
  }
  for (const float filler : fillers) {
    CAPTURE(filler);
    check_close(run(g, filled_with(filler)), expected);
    check_close(run_reference(g, filled_with(filler)), expected);
  }
}

TEST_CASE("Attention ignores the keys and values beyond a length, or beyond its mask") {
  const PartlyUsed query{{1, 2, 3, 2}};
  const PartlyUsed cache{{1, 1, 5, 2}, 6};
  const std::vector<float> fillers{0, NAN, INFINITY, FLT_MAX};
  check_ignores(fillers, Attention{.cap = 2}, {query, cache, cache},
                {{}, {}, {}, Tensor::of<std::int64_t>({1}, {3})});
  check_ignores(fillers, Attention{}, {query, cache, cache, {{3, 3}}}, {});
}

TEST_CASE("MultiHeadAttention ignores the unfilled part of a cache, and NaN in its padding") {
  const PartlyUsed step{{1, 1, 2}};
  const PartlyUsed cache{{1, 1, 5, 2}, 4};
  const Tensor two = Tensor::of<std::int32_t>({1}, {2});
  check_ignores({0, NAN, INFINITY, FLT_MAX}, MultiHeadAttention{},
                {step, step, step, {}, cache, cache}, {{}, {}, two});
  check_ignores({0, NAN, INFINITY}, MultiHeadAttention{}, {step, cache, cache},
                {{}, {}, {}, {}, two});
}

TEST_CASE(
    "GroupQueryAttention ignores the unfilled part of a cache, and NaN in a prompt's padding") {
  const Tensor three = Tensor::of<std::int64_t>({1}, {3});
  for (const std::int64_t steps : {1, 2}) {
    const PartlyUsed added{{1, 1, steps, 2}};
    const PartlyUsed cache{{1, 1, 5, 2}, 2 * (3 - steps)};
    check_ignores({0, NAN, INFINITY, FLT_MAX}, GroupQueryAttention{.cap = 2},
                  {added, added, added, cache, cache}, {three});
  }
  const PartlyUsed prompt{{1, 1, 4, 2}, 6};
  const PartlyUsed unset{{1, 1, 5, 2}, 0};
  check_ignores({NAN, INFINITY}, GroupQueryAttention{}, {prompt, prompt, prompt, unset, unset},
                {three});
}

TEST_CASE("a recurrent layer ignores the steps beyond a length, in both directions") {
  for (const auto& [cell, rows] : {std::pair{Cell::relu, 2}, {Cell::gru, 6}, {Cell::lstm, 8}}) {
    check_ignores({0, NAN, INFINITY, FLT_MAX}, Recurrent{cell, Recurrent::Direction::both},
                  {{{3, 1, 2}, 4}, {{2, rows, 2}}, {{2, rows, 2}}, {{2, 2, rows}}, {{2, 1, 2}}},
                  {{}, Tensor::of<std::int32_t>({1}, {2})});
  }
}

}  // namespace
}  // namespace tenon::test
