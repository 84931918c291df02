#pragma once

/// The two products of attention for a few queries. They read the keys and values where they lie.
/// That is in order, so prefetching gains nothing.

#include "cpu/attention/in_place_loops.hpp"
#include "cpu/isa/vector.hpp"

namespace tenon::detail::kernels::simd::TENON_ISA {

/// Each group of `Span` lanes takes its own half of that many lanes of `a` or `b` in turn.
template <int Span, int Half>
constexpr int folded_lane(int i) {
  return i / (2 * Span) * 2 * Span + Half * Span + i % Span + i / Span % 2 * width_of<float>;
}

/// Lane `i` of the result is the sum of all lanes of `sums[i]`. Each step halves the vectors.
template <int Span = 1>
TENON_INLINE Floats sums_by_lane(Floats (&sums)[width_of<float>]) {
  if constexpr (Span == width_of<float>) {
    return sums[0];
  } else {
    TENON_UNROLL
    for (int i = 0; i < width_of<float>; i += 2 * Span) {
      const Floats a = sums[i];
      const Floats b = sums[i + Span];
      sums[i] = shuffle<folded_lane<Span, 0>>(a, b, float_lanes) +
                shuffle<folded_lane<Span, 1>>(a, b, float_lanes);
    }
    return sums_by_lane<2 * Span>(sums);
  }
}

/// The products of `size` elements of a query with those of `count` keys, one in each lane. Any
/// other lanes repeat the last key.
TENON_INLINE Floats dot_products(const float* query, const float* keys, std::int64_t stride,
                                 std::int64_t size, std::int64_t count) {
  Floats sums[width_of<float>];
  TENON_UNROLL
  for (Floats& sum : sums) sum = Floats(0.0F);
  const auto add = [&](std::int64_t at, std::int64_t lanes) TENON_LAMBDA {
    const Floats own = load(query + at, lanes);
    const float* key = keys + at;
    TENON_UNROLL
    for (int j = 0; j < width_of<float>; ++j) {
      if (j > 0) advance(key, j < count ? stride : 0);
      sums[j] = multiply_add(own, load(key, lanes), sums[j]);
    }
  };
  std::int64_t at = 0;
  for (; at + width_of<float> <= size; at += width_of<float>) add(at, width_of<float>);
  if (at < size) add(at, size - at);
  return sums_by_lane(sums);
}

inline void score_keys(const InPlaceBlock& shared) {
  const InPlaceBlock block = shared;
  constexpr std::int64_t lanes = width_of<float>;
  for (std::int64_t first = 0; first < block.keys; first += lanes) {
    const float* keys = block.matrix + first * block.stride;
    const std::int64_t count = block.keys - first;
    for (std::int64_t r = 0; r < block.rows; ++r) {
      const float* query = block.vectors[r];
      store(block.scores + r * block.pitch + first,
            count >= lanes ? dot_products(query, keys, block.stride, block.size, lanes)
                           : dot_products(query, keys, block.stride, block.size, count));
    }
  }
}

/// Adds the values from `first` up to `last` to a tile of the outputs, or starts it if they are the
/// first. The tile's corner is at row `top` and column `left`.
template <int Rows, int Vectors>
TENON_INLINE void mix_tile(const InPlaceBlock& block, std::int64_t first, std::int64_t last,
                           std::int64_t top, std::int64_t left, std::int64_t lanes) {
  Floats sums[Rows][Vectors];
  TENON_UNROLL
  for (auto& row : sums) {
    TENON_UNROLL
    for (Floats& sum : row) sum = Floats(0.0F);
  }
  const float* value = block.matrix + first * block.stride + left;
  const float* scores = block.scores + top * block.pitch;
  for (std::int64_t key = first; key < last; ++key, value += block.stride) {
    Floats weights[Rows];
    TENON_UNROLL
    for (int r = 0; r < Rows; ++r) weights[r] = Floats(scores[r * block.pitch + key]);
    TENON_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const Floats part = load(value + v * width_of<float>, lanes);
      TENON_UNROLL
      for (int r = 0; r < Rows; ++r) accumulate(sums[r][v], weights[r], part);
    }
  }
  TENON_UNROLL
  for (int r = 0; r < Rows; ++r) {
    float* y = block.vectors[top + r] + left;
    TENON_UNROLL
    for (int v = 0; v < Vectors; ++v, y += width_of<float>) {
      store(y, first == 0 ? sums[r][v] : sums[r][v] + load(y, lanes), lanes);
    }
  }
}

/// A few values at a time stay in the L1 cache, while each tile of the outputs takes its columns.
inline void mix_values(const InPlaceBlock& shared) {
  const InPlaceBlock block = shared;
  constexpr std::int64_t lanes = width_of<float>;
  constexpr int vectors = 4;
  constexpr std::int64_t together = 16;
  for (std::int64_t first = 0; first < block.keys; first += together) {
    const std::int64_t last = smaller(first + together, block.keys);
    for (std::int64_t top = 0; top < block.rows; top += 3) {
      with_constant<3>(block.rows - top, [&]<int Rows>() TENON_LAMBDA {
        std::int64_t left = 0;
        for (; left + vectors * lanes <= block.size; left += vectors * lanes) {
          mix_tile<Rows, vectors>(block, first, last, top, left, lanes);
        }
        for (; left < block.size; left += lanes) {
          mix_tile<Rows, 1>(block, first, last, top, left, block.size - left);
        }
      });
    }
  }
}

}  // namespace tenon::detail::kernels::simd::TENON_ISA
