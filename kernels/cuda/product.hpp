#pragma once

#include "cuda/resources.hpp"
#include "cuda/stream.hpp"

namespace tenon::detail::kernels::cuda {

/// cuBLAS and cuDNN may add all of a sum's terms one after another. Sums up to this length, which
/// covers the layers of common networks, are left to them.
inline constexpr std::int64_t longest_library_sum = 8192;

/// Launches matrix products of one type, which take turns in one workspace.
class Multiplier {
 public:
  /// No product will have more than `output_size` elements, or sum over more than `depth`. Each is
  /// a batch of `count`.
  Multiplier(DType dtype, std::int64_t count, std::int64_t output_size, std::int64_t depth,
             Resources& resources, Scratch& scratch);

  /// Only products of real and complex numbers can be added to `y`.
  void launch(const Frame& frame, const Product& product, bool adds_to_y = false) const;

 private:
  void launch_cublas(const Frame& frame, const Product& product, bool adds_to_y) const;
  void launch_in_parts(const Frame& frame, const Product& product, bool adds_to_y) const;

  DType dtype_;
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
