#pragma once

#include <tenon/core/error.hpp>

namespace tenon::detail::kernels::cuda {

/// Bad input that only a kernel can see. It stands for the extent in an `IndexFault`, whose index
/// numbers the region or the matrix.
enum class Refusal : std::int8_t {
  none = 0,
  region = -2,
  indefinite = -3,
  singular = -4,
  no_convergence = -5
};

/// The limit on a region's edges, in pixels.
inline constexpr double farthest_edge = 1 << 16;

inline std::string explain(Refusal refusal, std::int64_t index) {
  if (refusal == Refusal::region) {
    return concat("region ", index, " names an image that is not there, or has an edge beyond ",
                  farthest_edge, " pixels");
  }
  const std::string matrix = concat("matrix ", index, " of the batch");
  if (refusal == Refusal::indefinite) return matrix + " is not positive definite";
  if (refusal == Refusal::singular) return matrix + " is singular, to the precision of its type";
  return "the iteration on " + matrix + " did not converge";
}

}  // namespace tenon::detail::kernels::cuda
