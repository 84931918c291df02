// Tests each example of an operator with one call, and times one with another.

#include <iostream>

#include <tenon/kit/benchmark.hpp>
#include <tenon/kit/check.hpp>

#include "alibi_attention.hpp"
#include "four_forms.hpp"
#include "threaded_kernel.hpp"

using namespace example;

int main() try {
  const auto plain_elu = [](const std::vector<Tensor>& inputs) {
    std::vector<double> values = inputs[0].to_vector<double>();
    for (double& x : values) x = x > 0 ? x : 0.5 * std::expm1(x);
    return std::vector{Tensor::of(inputs[0].shape(), values)};
  };
  const std::vector reports{check_operator(Elu{.alpha = 0.5F}, {.reference = plain_elu}),
                            check_operator(Distances{}),
                            check_operator(Moments{.axis = 1}, {.samples = {{{2, 6, 3}}}}),
                            check_operator(RunningSum{}),
                            check_operator(Peak{.stride = 2}),
                            check_operator(AlibiAttention{.cap = 2}),
                            check_operator(Median{})};
  for (const CheckReport& report : reports) std::cout << to_string(report);

  std::cout << to_string(benchmark_operator(Elu{}, {.seconds = 0.1})) << '\n';
  return std::ranges::all_of(reports, &CheckReport::ok) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
