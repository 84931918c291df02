#pragma once

/// The reference kernels, on xtensor views, for every compute type. They ignore epilogues.

#include "cpu/block_loop.hpp"
#include "cpu/workers.hpp"

namespace tenon::detail::kernels::portable {

BlockLoops block_loops();

[[gnu::cold]] Step prepare(const ReduceCall& call, const Workers& workers, Scratch& scratch);
[[gnu::cold]] Step prepare(const MatMulCall& call, const Workers& workers, Scratch& scratch);
[[gnu::cold]] Step prepare(const ConvCall& call, const Workers& workers, Scratch& scratch);
[[gnu::cold]] Step prepare(const PoolCall& call, const Workers& workers, Scratch& scratch);
[[gnu::cold]] Step prepare(const ScatterCall& call, const Workers& workers, Scratch& scratch);
[[gnu::cold]] Step prepare(const ConvTransposeCall& call, const Workers& workers, Scratch& scratch);
[[gnu::cold]] Step prepare(const ConvWeightsCall& call, const Workers& workers, Scratch& scratch);
[[gnu::cold]] Step prepare(const UnpoolCall& call, const Workers& workers, Scratch& scratch);

/// Unsigned sums and products have the same bits as signed ones, and their overflow is defined.
constexpr DType wrapping(DType dtype) { return dtype == DType::i64 ? DType::u64 : dtype; }

/// As every other kernel multiplies. `std::complex` would turn some NaNs into infinities.
template <class T>
T times(T a, T b) {
  if constexpr (Complex<T>) {
    return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
  } else {
    return a * b;
  }
}

template <class T>
[[gnu::noinline]] void add_multiple(T* y, T factor, const T* x, std::int64_t size) {
  for (std::int64_t i = 0; i < size; ++i) y[i] += times(factor, x[i]);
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
