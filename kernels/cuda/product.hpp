#pragma once

#include <library_types.h>

#include "cuda/products/epilogue.hpp"
#include "cuda/stream.hpp"

namespace tenon::detail::kernels::cuda {

/// cuBLAS and cuDNN may add all of a sum's terms one after another. Sums up to this length, which
/// covers the layers of common networks, are left to them. A half result can hide the error of a
/// longer one.
constexpr std::int64_t longest_library_sum(DType dtype) {
  return size_of(dtype) == 2 ? 32768 : 8192;
}

/// The most workspace that NVIDIA advises for cuBLAS.
inline constexpr std::int64_t most_workspace_bytes = 32 << 20;

cudaDataType data_type(DType dtype);

/// The call as one kernel of cuBLASLt's, or empty if that has none. `product` has its geometry.
Step prepare_fused(const MatMulCall& call, const Product& product, const LinearEpilogue& epilogue,
                   Resources& resources, Scratch& scratch);

/// Launches matrix products of one type, which take turns in one workspace.
class Multiplier {
 public:
  /// No product will have more than `output_size` elements, or sum over more than `depth`. Each is
  /// a batch of `count`. Halves may have a `result` of f32, and must if their sums are long.
  Multiplier(DType dtype, std::int64_t count, std::int64_t output_size, std::int64_t depth,
             Resources& resources, Scratch& scratch, std::optional<DType> result = {});

  /// Only products of real and complex numbers can be added to `y`.
  void launch(const Frame& frame, const Product& product, bool adds_to_y = false) const;

 private:
  void launch_cublas(const Frame& frame, const Product& product, bool adds_to_y) const;
  void launch_in_parts(const Frame& frame, const Product& product, bool adds_to_y) const;

  DType dtype_;
  DType result_;
  bool tf32_;
  std::shared_ptr<const Gpu> gpu_;
  /// Null for integers.
  std::shared_ptr<cublasContext> handle_;
  Workspace workspace_;
  /// How many slices of a deep product are multiplied side by side, each into its own part.
  std::int64_t parts_ = 1;
  Address part_sums_;
};

}  // namespace tenon::detail::kernels::cuda
