#include "plain_loops.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

// The linter's compiler may lack omp.h.
extern "C" void omp_set_num_threads(int threads);

// NOLINTBEGIN(bugprone-implicit-widening-of-multiplication-result): all sizes fit an int.
namespace plain {
namespace {

/// The columns of a matrix as its rows, so that a loop along them has adjacent elements.
std::vector<float> transposed(int rows, int columns, const float* x) {
  std::vector<float> y(rows * columns);
  for (int i = 0; i < rows * columns; ++i) y[i % columns * rows + i / columns] = x[i];
  return y;
}

float squared_distance(const float* point, const std::vector<float>& others, int n, int j) {
  const float dx = others[j] - point[0];
  const float dy = others[n + j] - point[1];
  const float dz = others[2 * n + j] - point[2];
  return dx * dx + dy * dy + dz * dz;
}

}  // namespace

void set_threads(int threads) { omp_set_num_threads(threads); }

void energy(int n, const float* x, const float* m, float* energy) {
  const std::vector<float> others = transposed(n, 3, x);
#pragma omp parallel for
  for (int i = 0; i < n; ++i) {
    float potential = 0;
    for (int j = 0; j < n; ++j) {
      const float depth = m[j] / std::sqrt(0.01F + squared_distance(x + 3 * i, others, n, j));
      potential += i == j ? 0 : depth;
    }
    energy[i] = -m[i] * potential / 2;
  }
}

void gaussian_product(int n, int m, const float* x, const float* z, const float* w, float* y) {
  const std::vector<float> others = transposed(m, 3, z);
#pragma omp parallel for
  for (int i = 0; i < n; ++i) {
    float total = 0;
    for (int j = 0; j < m; ++j)
      total += std::exp(-squared_distance(x + 3 * i, others, m, j)) * w[j];
    y[i] = total;
  }
}

void wave(int side, int steps, const float* start, const float* c, float* last) {
  // A border of zeros spares the loop any test.
  const int width = side + 2;
  std::vector<float> fields[2]{std::vector<float>(width * width), {}};
  for (int i = 0; i < side; ++i)
    std::copy_n(start + i * side, side, &fields[0][(i + 1) * width + 1]);
  fields[1] = fields[0];
#pragma omp parallel
  for (int step = 0; step < steps; ++step) {
#pragma omp for
    for (int i = 0; i < side; ++i) {
      const float* __restrict u = &fields[step % 2][(i + 1) * width + 1];
      float* __restrict old = &fields[1 - step % 2][(i + 1) * width + 1];
      for (int j = 0; j < side; ++j) {
        const float laplacian = u[j - width] + u[j + width] + u[j - 1] + u[j + 1] - 4 * u[j];
        old[j] = 2 * u[j] - old[j] + c[i * side + j] * c[i * side + j] * laplacian;
      }
    }
  }
  for (int i = 0; i < side; ++i)
    std::copy_n(&fields[steps % 2][(i + 1) * width + 1], side, last + i * side);
}

void selective_scan(int length, int channels, int states, const float* x, const float* dt,
                    const float* a, const float* b, const float* c, float* y) {
  constexpr int strip = 64;
  const std::vector<float> rates = transposed(channels, states, a);
#pragma omp parallel for
  for (int first = 0; first < channels; first += strip) {
    std::vector<float> h(states * strip);
    for (int t = 0; t < length; ++t) {
      const int row = t * channels + first;
      float total[strip]{};
      for (int n = 0; n < states; ++n) {
#pragma omp simd
        for (int d = 0; d < strip; ++d) {
          float& state = h[n * strip + d];
          state = std::exp(dt[row + d] * rates[n * channels + first + d]) * state +
                  dt[row + d] * x[row + d] * b[t * states + n];
          total[d] += state * c[t * states + n];
        }
      }
      std::copy_n(total, strip, y + row);
    }
  }
}

void gated_delta_rule(int heads, int length, const float* q, const float* k, const float* v,
                      const float* decay, const float* rate, float* y) {
  constexpr int size = 64;
#pragma omp parallel for
  for (int head = 0; head < heads; ++head) {
    alignas(64) float s[size * size]{};
    for (int t = head * length; t < (head + 1) * length; ++t) {
      float change[size]{};
      float out[size]{};
      for (int i = 0; i < size; ++i) {
        for (int j = 0; j < size; ++j) change[j] += s[i * size + j] * k[t * size + i];
      }
      for (int j = 0; j < size; ++j) change[j] = rate[t] * (v[t * size + j] - decay[t] * change[j]);
      for (int i = 0; i < size; ++i) {
        for (int j = 0; j < size; ++j) {
          s[i * size + j] = decay[t] * s[i * size + j] + change[j] * k[t * size + i];
          out[j] += s[i * size + j] * q[t * size + i];
        }
      }
      std::copy_n(out, size, y + t * size);
    }
  }
}

void deposit(int n, int side, const float* x, const float* y, const float* mass, float* density) {
  std::fill_n(density, side * side, 0);
#pragma omp parallel
  {
    std::vector<float> own(side * side);
    const auto wrapped = [side](int i) {
      return i >= 0 && i < side ? i : (i % side + side) % side;
    };
#pragma omp for
    for (int p = 0; p < n; ++p) {
      const int i = static_cast<int>(std::floor(x[p]));
      const int j = static_cast<int>(std::floor(y[p]));
      const float u = x[p] - static_cast<float>(i);
      const float v = y[p] - static_cast<float>(j);
      own[wrapped(i) * side + wrapped(j)] += mass[p] * (1 - u) * (1 - v);
      own[wrapped(i) * side + wrapped(j + 1)] += mass[p] * (1 - u) * v;
      own[wrapped(i + 1) * side + wrapped(j)] += mass[p] * u * (1 - v);
      own[wrapped(i + 1) * side + wrapped(j + 1)] += mass[p] * u * v;
    }
#pragma omp critical
    for (int i = 0; i < side * side; ++i) density[i] += own[i];
  }
}

}  // namespace plain
// NOLINTEND(bugprone-implicit-widening-of-multiplication-result)
