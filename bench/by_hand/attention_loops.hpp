#pragma once

#include <cstdint>

namespace bench {

inline constexpr std::int64_t head_size = 64;

/// One head of causal attention with ALiBi and a soft cap.
void attend_by_loops(const float* q, const float* k, const float* v, float* y, std::int64_t length,
                     float slope, float cap);

}  // namespace bench
