#pragma once

/// Softmax and layer normalisation, a row at a time.

#include "cpu/isa/map.hpp"
#include "cpu/isa/reduce.hpp"

namespace tenon::detail::kernels::simd::TENON_ISA {

/// Calls `f(start, count)` for each vector of a row. The count is a constant for all but the last.
template <class F>
TENON_INLINE void for_each_vector(std::int64_t length, const F& f) {
  std::int64_t i = 0;
  for (; i + width_of<float> <= length; i += width_of<float>) f(i, width_of<float>);
  if (i < length) f(i, length - i);
}

/// `x` in its first `count` lanes, and `filler` in any others.
TENON_INLINE Floats padded(Floats x, std::int64_t count, float filler) {
  if (count >= width_of<float>) return x;
  constexpr float numbers[]{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return xsimd::select(load(numbers) < Floats(static_cast<float>(count)), x, Floats(filler));
}

/// Writes a row with its scale and its mask, and returns the largest of it.
TENON_INLINE float write_scores(const SoftmaxBlock& block, std::int64_t row) {
  const float* x = block.x + row * block.stride;
  const float* mask = block.mask ? block.mask + row * block.mask_stride : nullptr;
  float* y = block.y + row * block.stride;
  Floats peak(-infinity<float>);
  for_each_vector(block.length, [&](std::int64_t i, std::int64_t count) TENON_LAMBDA {
    const Floats added = mask ? load(mask + i, count) : Floats(0.0F);
    const Floats score = multiply_add(load(x + i, count), Floats(block.scale), added);
    store(y + i, score, count);
    peak = greater(padded(score, count, -infinity<float>), peak);
  });
  return reduce_lanes<Primitive::max, width_of<float> / 2>(peak, float_lanes);
}

/// Each pass goes over a few rows, so that the reduction of one overlaps the work on the next.
inline void softmax(const SoftmaxBlock& shared) {
  constexpr std::int64_t together = 4;
  const SoftmaxBlock block = shared;
  for (std::int64_t top = 0; top < block.rows; top += together) {
    const std::int64_t rows = smaller(together, block.rows - top);
    float largest[together];
    float factors[together];
    for (std::int64_t r = 0; r < rows; ++r) largest[r] = write_scores(block, top + r);
    for (std::int64_t r = 0; r < rows; ++r) {
      float* y = block.y + (top + r) * block.stride;
      const bool is_blind = block.zeroed != ZeroedRows::none && largest[r] == -infinity<float>;
      const Floats shift(is_blind ? 0 : largest[r]);
      for_each_vector(block.length, [&](std::int64_t i, std::int64_t count) TENON_LAMBDA {
        const Floats below_largest = padded(load(y + i, count) - shift, count, 0);
        store(y + i, transcendental<Primitive::exp, float>(below_largest), count);
      });
    }
    for (std::int64_t r = 0; r < rows; ++r) {
      const float* y = block.y + (top + r) * block.stride;
      const float total = reduce_contiguous<Primitive::add, float>(y, block.length, float_lanes);
      factors[r] = total == 0 ? 0 : 1 / total;
      if (block.summaries != nullptr) block.summaries[top + r] = {largest[r], total};
    }
    for (std::int64_t r = 0; r < rows; ++r) {
      float* y = block.y + (top + r) * block.stride;
      const bool vanishes = block.zeroed == ZeroedRows::nan && __builtin_isnan(factors[r]);
      const Floats factor(factors[r]);
      for_each_vector(block.length, [&](std::int64_t i, std::int64_t count) TENON_LAMBDA {
        store(y + i, vanishes ? Floats(0.0F) : load(y + i, count) * factor, count);
      });
    }
  }
}

/// Good to a few units in the last place. For a row of large numbers that is not enough, as their
/// sum or the square of that error could overflow.
TENON_INLINE float mean_of_row(const float* x, std::int64_t length) {
  const float mean =
      reduce_contiguous<Primitive::add, float>(x, length, float_lanes) / static_cast<float>(length);
  if (__builtin_fabsf(mean) < 1e15F) [[likely]]
    return mean;
  double exact = 0;
  reduce_with<Primitive::add, float, double>(
      {Primitive::add, x, &exact, 1, length, 1, 1, static_cast<double>(length)});
  return static_cast<float>(exact);
}

/// The corrected two-pass algorithm. A row's rounded mean can be further from the true one than its
/// elements are, so the second pass also sums the deviations, whose mean is what the first missed.
inline void normalise(const NormaliseBlock& shared) {
  const NormaliseBlock block = shared;
  const auto length = static_cast<float>(block.length);
  const auto mean_of = [&](Floats sums) TENON_LAMBDA {
    return reduce_lanes<Primitive::add, width_of<float> / 2>(sums, float_lanes) / length;
  };
  for (std::int64_t r = 0; r < block.rows; ++r) {
    const float* x = block.x + r * block.length;
    float* y = block.y + r * block.length;
    const Floats mean(block.centres ? mean_of_row(x, block.length) : 0);
    Floats deviations(0.0F);
    Floats squares(0.0F);
    for_each_vector(block.length, [&](std::int64_t i, std::int64_t count) TENON_LAMBDA {
      const Floats centred = padded(load(x + i, count) - mean, count, 0);
      deviations += centred;
      squares = multiply_add(centred, centred, squares);
    });
    const float spread = mean_of(squares);
    // If the squares overflow, the deviations may too, and are far too large to need correcting.
    const float missed = block.centres && spread < infinity<float> ? mean_of(deviations) : 0;
    const float variance = spread - missed * missed;
    const Floats factor(1 / __builtin_sqrtf((variance < 0 ? 0 : variance) + block.epsilon));
    for_each_vector(block.length, [&](std::int64_t i, std::int64_t count) TENON_LAMBDA {
      Floats value = (load(x + i, count) - mean - Floats(missed)) * factor;
      if (block.scale != nullptr) value *= load(block.scale + i, count);
      if (block.bias != nullptr) value += load(block.bias + i, count);
      store(y + i, value, count);
    });
  }
}

}  // namespace tenon::detail::kernels::simd::TENON_ISA
