#include "harness.hpp"

namespace tenon::detail::test {
namespace {

Values naive_scan(const ScanCall& call, const Values& x) {
  const std::int64_t n = call.x.shape[1];
  const std::int64_t inner = call.x.shape[2];
  Values y(x.size());
  for (std::int64_t column = 0; column < call.x.shape[0] * inner; ++column) {
    c128 total = call.multiplies ? 1 : 0;
    for (std::int64_t i = 0; i < n; ++i) {
      const std::int64_t row = column / inner * n + (call.reverse ? n - 1 - i : i);
      const std::int64_t at = row * inner + column % inner;
      const c128 before = total;
      total = call.multiplies ? total * x[at] : total + x[at];
      y[at] = call.exclusive ? before : total;
    }
  }
  return y;
}

TEST_CASE("scans equal the definition") {
  Random random(21);
  for (int i = 0; i < 150; ++i) {
    CAPTURE(i);
    const DType dtype =
        random.among({DType::f32, DType::f64, DType::i64, DType::u64, DType::c64, DType::c128});
    const bool multiplies = random.one_in(3);
    const std::int64_t inner = random.among({1, 1, 3, 32, 70});
    const Ints shape{random.between(1, 3), random.between(1, multiplies ? 12 : 9000 / inner),
                     inner};
    const Tensor x = random.integers(dtype, shape);
    Memory memory;
    const ScanCall call{memory.variable(x), memory.output(dtype, shape), multiplies,
                        random.one_in(2), random.one_in(2)};
    memory.check_everywhere(call, call.y,
                            tensor_of(dtype, shape, naive_scan(call, x.to_vector<c128>())));
  }
}

TEST_CASE_TEMPLATE("a running sum never falls on a positive term, nor moves on a zero", T, float,
                   double) {
  constexpr std::int64_t n = 100'003;
  Random random(22);
  std::vector<T> terms(n);
  for (T& term : terms) {
    const auto exponent = static_cast<int>(random.between(-60, 0));
    if (random.one_in(2)) term = std::ldexp(static_cast<T>(random.between(1, 999)) / 7, exponent);
  }
  for (const auto& engines : back_ends()) {
    INFO(engines->description());
    Memory memory;
    const ScanCall call{memory.variable(Tensor::of({1, n, 1}, terms)),
                        memory.output(dtype_of<T>, {1, n, 1})};
    memory.run(*engines, call);
    const std::vector<T> sums = memory[call.y].template to_vector<T>();
    long double exact = terms[0];
    int faults = 0;
    for (std::int64_t i = 1; i < n; ++i) {
      exact += terms[i];
      faults += (terms[i] == 0 ? sums[i] != sums[i - 1] : sums[i] < sums[i - 1]) ? 1 : 0;
    }
    CHECK(faults == 0);
    // One rounding to f32, or one in f64 for each term.
    CHECK(std::abs(sums.back() - exact) <= exact * (sizeof(T) == 4 ? 0x1p-24 : n * 0x1p-53));
  }
}

}  // namespace
}  // namespace tenon::detail::test
