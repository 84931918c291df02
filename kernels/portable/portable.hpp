#pragma once

/// The reference kernels, on xtensor views, for every compute type. They ignore epilogues.

#include "cpu/block_loop.hpp"
#include "cpu/workers.hpp"

namespace tenon::detail::kernels::portable {

BlockLoops block_loops();

Step prepare(const ReduceCall& call, const Workers& workers, Scratch& scratch);
Step prepare(const MatMulCall& call, const Workers& workers, Scratch& scratch);
Step prepare(const ConvCall& call, const Workers& workers, Scratch& scratch);
Step prepare(const PoolCall& call, const Workers& workers, Scratch& scratch);

/// `make(std::type_identity<T>{})` for the one of `Types` that stores `dtype`.
template <class... Types, class Make>
Step for_type(DType dtype, const char* engine, const Make& make) {
  Step step;
  ((dtype == dtype_of<Types> ? void(step = make(std::type_identity<Types>{})) : void()), ...);
  require(step != nullptr, "there is no ", engine, " kernel for ", dtype);
  return step;
}

}  // namespace tenon::detail::kernels::portable
