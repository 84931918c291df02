#include <numbers>

#include <tenon/ops/cumulative.hpp>
#include <tenon/ops/signal.hpp>

#include "support/apply.hpp"

namespace tenon::test {
namespace {

using namespace ops;

TEST_CASE("DFT equals its definition, whatever the factors of its length") {
  for (const std::int64_t n : {1, 6, 37, 400, 257, 2 * 263}) {
    INFO(n);
    const Tensor x = Tensor::random(DType::f64, {n, 2}, n);
    const std::span<double> parts = x.values<double>();
    std::vector<double> expected;
    for (std::int64_t k = 0; k < n; ++k) {
      c128 sum = 0;
      for (std::int64_t j = 0; j < n; ++j) {
        const double turns = static_cast<double>(j * k % n) / static_cast<double>(n);
        sum +=
            c128(parts[2 * j], parts[2 * j + 1]) * std::polar(1.0, -2 * std::numbers::pi * turns);
      }
      expected.insert(expected.end(), {sum.real(), sum.imag()});
    }
    const Tensor spectrum = applied(DFT{}, {x});
    check_close({spectrum}, {Tensor::of({n, 2}, expected)}, 1e-12);
    check_close({applied(DFT{.inverse = true}, {spectrum})}, {x}, 1e-12);
  }
}

TEST_CASE("a one-sided spectrum restores a real signal of even or odd length") {
  for (const std::int64_t n : {8, 9}) {
    const Tensor x = Tensor::random(DType::f32, {3, n, 1}, n);
    check_gives(DFT{.length = n, .inverse = true, .onesided = true},
                {applied(DFT{.onesided = true}, {x})}, x);
  }
}

TEST_CASE("STFT windows each whole frame") {
  check_gives(STFT{3}, {floats({1, 7}, {1, 2, 9, 3, 5, 9, 9}), floats({2}, {1, 10})},
              floats({1, 2, 2, 2}, {21, 0, -19, 0, 53, 0, -47, 0}));
}

TEST_CASE("running totals may leave out their own element and run backwards") {
  const Tensor x = integers({5}, {1, 2, 0, 4, 5});
  check_gives(CumSum{}, {x}, integers({5}, {1, 3, 3, 7, 12}));
  check_gives(CumProd{0, true, true}, {x}, integers({5}, {0, 0, 20, 5, 1}));
}

}  // namespace
}  // namespace tenon::test
