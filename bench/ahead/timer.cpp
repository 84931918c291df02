/// Times a printed model, in turns with a loop that does nothing but multiply and add. `printed.py`
/// builds it, with the model's header and flags.
///
/// usage: timer SECONDS COUNT...   (the elements of each port, and then a stream's steps)

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <tuple>
#include <vector>

#include "model.hpp"

namespace {

#if defined(__AVX512F__)
constexpr int lanes = 16;
#elif defined(__AVX__)
constexpr int lanes = 8;
#else
constexpr int lanes = 4;
#endif
using Vector [[gnu::vector_size(4 * lanes)]] = float;

constexpr int chains = 12;
constexpr int trips = 100'000;

[[gnu::noinline]] void multiply_and_add() {
  static volatile float seed = 0.5F;
  const Vector factor = seed - Vector{};
  Vector sums[chains];
  for (Vector& sum : sums) sum = seed - Vector{};
  for (int i = 0; i < trips; ++i) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = sum * factor + factor;
  }
#pragma GCC unroll 12
  for (const Vector& sum : sums) seed = (sum[0] + sum[lanes - 1]) / 4;
}

/// Reals lie between -0.5 and 0.5, and integers are 1.
template <class Argument>
Argument argument(const char* text) {
  const long count = std::atol(text);
  if constexpr (std::is_pointer_v<Argument>) {
    using T = std::remove_const_t<std::remove_pointer_t<Argument>>;
    T* elements = new (std::align_val_t(64)) T[count];
    for (long i = 0; i < count; ++i)
      elements[i] = std::is_floating_point_v<T> ? T(i * 7919 % 1000 / 1000.0 - 0.5) : T(1);
    return elements;
  } else {
    return count;
  }
}

template <class... Arguments>
auto runner(const char* (printed::Model::*run)(Arguments...) noexcept, char** counts) {
  static printed::Model model;
  return [run, all = std::tuple{&model, argument<Arguments>(*counts++)...}] {
    if (const char* error = std::apply(run, all)) std::exit(std::puts(error));
  };
}

template <class Work>
double seconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const auto run = runner(&printed::Model::run, argv + 2);
  const double first = seconds_of(run);
  std::vector<double> runs;
  std::vector<double> peaks;
  for (double total = 0; total < std::atof(argv[1]);) {
    peaks.push_back(2.0 * lanes * chains * trips / seconds_of(multiply_and_add));
    for (const double end = total + 0.002; total < end; total += runs.back())
      runs.push_back(seconds_of(run));
  }
  std::printf(R"({"first_ms": %g, "median_ms": %g, "peak_gflops": %g})", first * 1e3,
              median(runs) * 1e3, median(peaks) / 1e9);
}
