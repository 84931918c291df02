// A unit of its own, so that -ffast-math and -march=native touch nothing else.

#include "attention_loops.hpp"

#include <cmath>
#include <vector>

namespace bench {

void attend_by_loops(const float* q, const float* k, const float* v, float* __restrict y,
                     std::int64_t length, float slope, float cap) {
  const float scale = 1 / std::sqrt(float{head_size});
  std::vector<float> scores(length);
  for (int i = 0; i < length; ++i, q += head_size, y += head_size) {
    for (int j = 0; j <= i; ++j) {
      float product = 0;
      for (int d = 0; d < head_size; ++d) product += q[d] * k[j * head_size + d];
      scores[j] = product * scale;
    }
    float peak = -cap;
    for (int j = 0; j <= i; ++j) {
      scores[j] = cap * std::tanh(scores[j] / cap) - slope * static_cast<float>(i - j);
      peak = std::fmax(peak, scores[j]);
    }
    // The bound keeps the vector library off its slow path for results that underflow.
    float total = 0;
    for (int j = 0; j <= i; ++j) total += scores[j] = std::exp(std::fmax(scores[j] - peak, -60.0F));
    for (int d = 0; d < head_size; ++d) y[d] = 0;
    for (int j = 0; j <= i; ++j) {
      for (int d = 0; d < head_size; ++d) y[d] += scores[j] * v[j * head_size + d];
    }
    for (int d = 0; d < head_size; ++d) y[d] /= total;
  }
}

}  // namespace bench
