#include <iostream>

#include <tenon/core/xtensor.hpp>
#include <tenon/kit/check.hpp>

#include "peak.hpp"

using namespace tenon;

// The formula once more, in xtensor, which broadcasts as NumPy does.
std::vector<Tensor> plain_peak(const std::vector<Tensor>& inputs) {
  const auto input = [&](int i) -> xt::xarray<double> {
    return as_xtensor<double>(inputs[i].cast(DType::f64));
  };
  xt::xarray<double> y = xt::exp(-0.5 * xt::square((input(0) - input(1)) / input(2)));
  return {as_tensor(std::move(y))};
}

int main() {
  const CheckReport report = check_operator(Peak{}, {.reference = plain_peak});
  std::cout << to_string(report);
  return report.ok() ? 0 : 1;
}
