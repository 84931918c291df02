#pragma once

/// The list of kernels. Each is a type whose members are its parameters, and whose call operator is
/// the work of one block.

#include "cuda/device/movement.hpp"
#include "cuda/device/product.hpp"
#include "cuda/device/reduce.hpp"
#include "cuda/device/scan.hpp"
#include "cuda/device/window.hpp"

/// Expands `X(name, type)` for each. It is a macro because the driver finds kernels by C names.
#define TENON_CUDA_KERNELS(X)                   \
  X(strided_copy, StridedCopy)                  \
  X(transposing_copy, TransposingCopy)          \
  X(gather, Gather)                             \
  X(scatter_f32, Scatter<float>)                \
  X(scatter_f32_widely, Scatter<float, double>) \
  X(scatter_f64, Scatter<double>)               \
  X(scatter_u64, Scatter<std::uint64_t>)        \
  X(reduce_f32, Reduce<float>)                  \
  X(reduce_f64, Reduce<double>)                 \
  X(reduce_i64, Reduce<std::int64_t>)           \
  X(reduce_u64, Reduce<std::uint64_t>)          \
  X(reduce_c64, Reduce<ComplexPair<float>>)     \
  X(reduce_c128, Reduce<ComplexPair<double>>)   \
  X(scan_f32, PrefixScan<float>)                \
  X(scan_f64, PrefixScan<double>)               \
  X(scan_u64, PrefixScan<std::uint64_t>)        \
  X(scan_c64, PrefixScan<ComplexPair<float>>)   \
  X(scan_c128, PrefixScan<ComplexPair<double>>) \
  X(unfold, Unfold)                             \
  X(sum_parts_f32, SumParts<float, float>)      \
  X(sum_parts_f64, SumParts<double, double>)    \
  X(narrow_sums, SumParts<double, float>)       \
  X(integer_product, IntegerProduct)

namespace tenon::detail::kernels::cuda {

#define TENON_NAME(name, ...) "tenon_" #name,
inline constexpr const char* kernel_names[] = {TENON_CUDA_KERNELS(TENON_NAME)};
#undef TENON_NAME

#define TENON_IS(name, ...) std::is_same_v<Kernel, __VA_ARGS__>,
/// The kernel's position in the list.
template <class Kernel>
inline constexpr int kernel_index = [] {
  constexpr bool matches[] = {TENON_CUDA_KERNELS(TENON_IS)};
  return static_cast<int>(std::ranges::find(matches, true) - matches);
}();
#undef TENON_IS

}  // namespace tenon::detail::kernels::cuda
