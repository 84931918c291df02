#pragma once

/// A case of the sky model whose values were computed independently, in double precision.

#include "../../docs/examples/sky_model.hpp"
#include "support/support.hpp"

namespace tenon::test {

inline sky::Observation<Tensor> golden_sky() {
  const auto identities = [](const Ints& shape) {
    Tensor matrices(DType::c128, shape);
    for (std::int64_t i = 0; i < matrices.size(); ++i)
      matrices.values<c128>()[i] = i % 4 % 3 == 0 ? 1 : 0;
    return matrices;
  };
  const Ints visible{1, 3, 2, 2, 2};
  return {.lm = Tensor::of<double>({2, 2}, {0.01, -0.02, -0.005, 0.015}),
          .stokes = Tensor::of<double>({2, 4}, {1, 0.2, 0.1, 0.05, 2, -0.3, 0.4, -0.1}),
          .gains = identities({1, 3, 2, 2, 2}),
          .uvw = Tensor::of<double>({1, 3, 3}, {100, -50, 10, -300, 200, -20, 1000, 700, 50}),
          .frequency = Tensor::of<double>({2}, {1.3e9, 1.5e9}),
          .p = Tensor::of<std::int32_t>({1, 3}, {0, 0, 1}),
          .q = Tensor::of<std::int32_t>({1, 3}, {1, 2, 2}),
          .data = identities(visible),
          .weights = Tensor::full(DType::f64, visible, 1),
          .flags = Tensor(DType::boolean, visible)};
}

template <class FT, class CT>
void check_golden_sky(const Backend& backend, double tolerance) {
  const sky::Observation<Tensor> golden = sky::converted<FT, CT>(golden_sky());
  Graph g;
  const auto o = sky::inputs_for(g, golden);
  g.output("chi2", sky::chi_squared(o));
  const Tensors found =
      run(gradient({.with_respect_to = {"lm", "stokes"}})(g), golden.all(), {backend});
  const auto first = [](const Tensor& all) { return Tensor::scalar(all.to_vector<c128>()[0]); };
  check_close({first(found[0]), found[1].cast(DType::f64), first(found[2])},
              {Tensor::scalar(c128(97.1528184139)),
               Tensor::of<double>({2, 2}, {37798.79434, -43516.92089, -329756.8282, -177243.9164}),
               Tensor::scalar(c128(17.46652892))},
              tolerance);
}

}  // namespace tenon::test
