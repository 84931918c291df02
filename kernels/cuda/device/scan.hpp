#pragma once

/// Running sums and products of `x[outer, n, inner]` along `n`.
///
/// A tree would add neighbouring results in different orders, so that a running sum of positive
/// terms could fall. Here each column is cut into parts, and a thread walks each part in order:
///
///     y[j] = offset of its part + the part's own running total
///     offset of the next part = offset + the part's own last total
///
/// So a part's last result is exactly the next one's offset, and rounding never reverses an order.

#include "cuda/device/reduce.hpp"

namespace tenon::detail::kernels::cuda {

struct ScanLayout {
  /// A sum or a product.
  ReduceCall::Kind kind;
  bool exclusive;
  bool reverse;
  std::int64_t n;
  Divisor inner;
  Divisor parts;
  std::int64_t part_length;
  /// One thread for each part of each column.
  std::int64_t count;
};

template <class T>
struct PrefixScan : ScanLayout {
  using Total = typename Accumulation<T>::Total;
  static constexpr int max_threads = 128;

  const T* x;
  /// Of each part on its own, as `[outer, parts, inner]`.
  Total* totals;
  /// If null, the launch only fills `totals`.
  T* y;

  TENON_FN void operator()(const Block& block) const {
    block.each_index(count, [&](std::int64_t index) { scan_part(index); });
  }

 private:
  TENON_FN Total combine(Total a, Total b) const { return Accumulation<T>::combine(kind, a, b); }

  TENON_FN void scan_part(std::int64_t index) const {
    constexpr int loads_in_flight = sizeof(T) > 8 ? 2 : 8;
    std::int64_t outer = index;
    const std::int64_t column = inner.peel(outer);
    const std::int64_t part = parts.peel(outer);
    Total offset = Accumulation<T>::identity(kind);
    for (std::int64_t back = y == nullptr ? 0 : part; back > 0; --back) {
      offset = combine(offset, totals[index - back * inner.size()]);
    }

    const std::int64_t start = part * part_length;
    const std::int64_t step = reverse ? -inner.size() : inner.size();
    std::int64_t at = (outer * n + (reverse ? n - 1 - start : start)) * inner.size() + column;
    Total total = Accumulation<T>::identity(kind);
    const auto advance = [&](T element) {
      const Total before = total;
      total = combine(total, Accumulation<T>::widen(element));
      if (y != nullptr) {
        const Total own = exclusive ? before : total;
        y[at] = Accumulation<T>::divide(part == 0 ? own : combine(offset, own), 1);
      }
      at += step;
    };
    std::int64_t left = std::min(part_length, n - start);
    for (; left >= loads_in_flight; left -= loads_in_flight) {
      T elements[loads_in_flight];
      TENON_UNROLL(loads_in_flight)
      for (int k = 0; k < loads_in_flight; ++k) elements[k] = x[at + k * step];
      TENON_UNROLL(loads_in_flight)
      for (const T element : elements) advance(element);
    }
    for (; left > 0; --left) advance(x[at]);
    if (y == nullptr) totals[index] = total;
  }
};

}  // namespace tenon::detail::kernels::cuda
