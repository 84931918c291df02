#include "oracle.hpp"

#include <algorithm>

namespace tenon::test {
namespace {

bool is_vacuous(const Interval& x) {
  return !x.is_exact() && (x.has_non_finite() || x.high - x.low > 0.01 * x.magnitude());
}

void check_output(const Tensor& output, const Bounds& expected) {
  const TensorType type{expected.dtype, expected.shape};
  require(output.type() == type, "it is ", output.type(), ", not ", type);
  const Intervals actual = Bounds::of(output).numbers;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (expected.numbers[i].contains(actual[i])) continue;
    fail("number ", i, " is ", to_string(actual[i]), ", not ", to_string(expected.numbers[i]));
  }
  for (const auto& [before, after] : expected.rises) {
    if (!actual[before].is_point() || actual[before].low <= actual[after].low) continue;
    fail("number ", after, " falls to ", to_string(actual[after]), " from ",
         to_string(actual[before]));
  }
}

}  // namespace

Oracle::Oracle(const Graph& graph, const std::vector<Tensor>& inputs, HalfRounding rounding)
    : expected_(evaluate_on_intervals(graph, inputs, rounding)) {
  std::int64_t count = 0;
  for (Bounds& output : expected_.outputs) {
    output.round();
    count += std::ssize(output.numbers);
    for (const Interval& x : output.numbers) {
      if (x.is_exact()) ++strictness_.exact;
      if (is_vacuous(x)) ++strictness_.vacuous;
    }
  }
  const auto total = static_cast<double>(std::max<std::int64_t>(count, 1));
  strictness_ = {strictness_.exact / total, strictness_.vacuous / total};
}

void Oracle::check(const std::vector<Tensor>& outputs) const {
  require(outputs.size() == expected_.outputs.size(), "there are ", outputs.size(), " outputs");
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    detail::within([&] { return detail::concat("output ", i); },
                   [&] { check_output(outputs[i], expected_.outputs[i]); });
  }
}

bool Oracle::is_well_conditioned(double tolerance) const {
  const auto is_narrow = [&](const Bounds& output) {
    if (is_integer(output.lane())) return output.is_exact();
    double largest = 0;
    double widest = 0;
    for (const Interval& x : output.numbers) {
      largest = std::max(largest, x.magnitude());
      widest = std::max(widest, x.high - x.low);
    }
    return widest <= tolerance * largest;
  };
  return expected_.is_ordinary && std::ranges::all_of(expected_.outputs, is_narrow);
}

}  // namespace tenon::test
