#pragma once

/// The inner loop of linear attention, which is compiled for each instruction set. The columns of a
/// state never mix, so a *strip* of them goes through all the steps while it stays in the L1 cache.

#include <cstdint>

namespace tenon::detail::kernels::simd {

inline constexpr std::int64_t strip_columns = 64;

/// One head's part of a sequence.
template <class T>
struct StepsOfHead {
  T* first;
  std::int64_t stride;
};

/// At most `strip_columns` of one head's state, and at least one step.
struct StateStrip {
  std::int64_t steps;
  std::int64_t rows;
  std::int64_t columns;
  /// Between the rows of `past` and of `state`, and between the outputs of a step's queries.
  std::int64_t pitch;
  /// For each step. At least one.
  std::int64_t query_count;
  StepsOfHead<const float> queries;
  StepsOfHead<const float> keys;
  StepsOfHead<const float> values;
  StepsOfHead<const float> decays;
  /// Between the decays of two rows: 1, or 0 if they share one.
  std::int64_t decay_pitch;
  /// Null without the delta rule.
  StepsOfHead<const float> rates;
  /// Null for zeros.
  const float* past;
  StepsOfHead<float> y;
  float* state;
  /// Room for [rows, strip_columns].
  float* scratch;
};

namespace baseline {
void run_strip(const StateStrip& strip);
}
namespace avx2 {
void run_strip(const StateStrip& strip);
}
namespace avx512 {
void run_strip(const StateStrip& strip);
}

}  // namespace tenon::detail::kernels::simd
