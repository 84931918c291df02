#pragma once

/// The reference kernels, on xtensor views, for every compute type. They ignore epilogues.

#include "portable/block_loop.hpp"
#include "portable/workers.hpp"

namespace tenon::detail::kernels::portable {

BlockLoops block_loops();

[[gnu::cold]] Step prepare(const ReduceCall& call, const Workers& workers, Scratch& scratch);
[[gnu::cold]] Step prepare(const ScanCall& call, const Workers& workers, Scratch& scratch);
[[gnu::cold]] Step prepare(const MatMulCall& call, const Workers& workers, Scratch& scratch);
[[gnu::cold]] Step prepare(const ConvCall& call, const Workers& workers, Scratch& scratch);
[[gnu::cold]] Step prepare(const PoolCall& call, const Workers& workers, Scratch& scratch);
[[gnu::cold]] Step prepare(const ScatterCall& call, const Workers& workers, Scratch& scratch);
[[gnu::cold]] Step prepare(const ConvTransposeCall& call, const Workers& workers, Scratch& scratch);
[[gnu::cold]] Step prepare(const ConvWeightsCall& call, const Workers& workers, Scratch& scratch);
[[gnu::cold]] Step prepare(const UnpoolCall& call, const Workers& workers, Scratch& scratch);

/// Unsigned sums and products have the same bits as signed ones, and their overflow is defined.
constexpr DType wrapping(DType dtype) { return dtype == DType::i64 ? DType::u64 : dtype; }

/// Single precision accumulates in double, which keeps long sums accurate.
template <class T>
using Total =
    std::conditional_t<std::is_integral_v<T>, T, std::conditional_t<Complex<T>, c128, double>>;

/// As every other kernel multiplies. `std::complex` would turn some NaNs into infinities.
template <class T>
T times(T a, T b) {
  if constexpr (Complex<T>) {
    return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
  } else {
    return a * b;
  }
}

template <class Sum, class T>
[[gnu::noinline]] void add_multiple(Sum* y, T factor, const T* x, std::int64_t size) {
  for (std::int64_t i = 0; i < size; ++i) y[i] += times(factor, x[i]);
}

/// A copy of the call for a step to keep. The steps of all element types share this one function.
template <class Call>
[[gnu::noinline, gnu::cold]] std::shared_ptr<const Call> kept(const Call& call) {
  return make_recycled<Call>(call);
}

/// `make(std::type_identity<T>{})` for the one of `Types` that stores `dtype`.
template <class... Types, class Make>
auto for_type(DType dtype, const char* engine, const Make& make) {
  decltype(make(std::type_identity<float>{})) made{};
  ((dtype == dtype_of<Types> ? void(made = make(std::type_identity<Types>{})) : void()), ...);
  require(static_cast<bool>(made), "there is no ", engine, " kernel for ", dtype);
  return made;
}

}  // namespace tenon::detail::kernels::portable
