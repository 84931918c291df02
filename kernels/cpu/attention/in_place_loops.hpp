#pragma once

#include <cstdint>

namespace tenon::detail::kernels::simd {

/// The keys or the values of one head where they lie, and a few rows to multiply them with.
struct InPlaceBlock {
  const float* matrix;
  std::int64_t keys;
  /// The elements of one key or value, which are contiguous.
  std::int64_t size;
  std::int64_t stride;
  std::int64_t rows;
  /// A score or a weight for each row and key. Rows are padded to whole vectors.
  float* scores;
  std::int64_t pitch;
  /// For each row, the query that is read or the output that is written.
  float* const* vectors;
};

/// These are not among the `InnerLoops`, so that a program without attention does not link them.
struct InPlaceLoops {
  /// The scores are the products of the queries with each key.
  void (*score_keys)(const InPlaceBlock&);
  /// The outputs are the sums of the values, weighted by the scores.
  void (*mix_values)(const InPlaceBlock&);
};

namespace baseline {
extern const InPlaceLoops in_place_loops;
}
namespace avx2 {
extern const InPlaceLoops in_place_loops;
}
namespace avx512 {
extern const InPlaceLoops in_place_loops;
}

}  // namespace tenon::detail::kernels::simd
