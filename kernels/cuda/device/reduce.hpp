#pragma once

#include <limits>

#include "cuda/device/indexing.hpp"
#include "engine/calls.hpp"

namespace tenon::detail::kernels::cuda {

/// A complex number. Device code cannot use the operators of `std::complex`.
template <class Part>
struct ComplexPair {
  Part real;
  Part imaginary;
};

/// The arithmetic of reducing elements of type `T`. Single precision accumulates in double.
template <class T>
struct Accumulation {
  using Kind = ReduceCall::Kind;
  using Total = std::conditional_t<std::is_integral_v<T>, T, double>;

  TENON_FN static Total identity(Kind kind) {
    using Limits = std::numeric_limits<Total>;
    if (kind == Kind::min) return Limits::has_infinity ? Limits::infinity() : Limits::max();
    if (kind == Kind::max) return Limits::has_infinity ? -Limits::infinity() : Limits::min();
    return kind == Kind::product ? 1 : 0;
  }
  TENON_FN static Total widen(T value) { return value; }
  TENON_FN static Total combine(Kind kind, Total a, Total b) {
    if (kind == Kind::product) return evaluate(Primitive::mul, a, b);
    if (kind == Kind::min) return evaluate(Primitive::min, a, b);
    if (kind == Kind::max) return evaluate(Primitive::max, a, b);
    return evaluate(Primitive::add, a, b);
  }
  TENON_FN static T divide(Total total, std::int64_t count) {
    if (count != 1) total = evaluate(Primitive::div, total, static_cast<Total>(count));
    return static_cast<T>(total);
  }
};

template <class Part>
struct Accumulation<ComplexPair<Part>> {
  using Kind = ReduceCall::Kind;
  using Total = ComplexPair<double>;

  TENON_FN static Total identity(Kind kind) { return {Accumulation<Part>::identity(kind), 0}; }
  TENON_FN static Total widen(ComplexPair<Part> value) { return {value.real, value.imaginary}; }
  TENON_FN static Total combine(Kind kind, Total a, Total b) {
    if (kind != Kind::product) return {a.real + b.real, a.imaginary + b.imaginary};
    return {a.real * b.real - a.imaginary * b.imaginary,
            a.real * b.imaginary + a.imaginary * b.real};
  }
  TENON_FN static ComplexPair<Part> divide(Total total, std::int64_t count) {
    return {Accumulation<Part>::divide(total.real, count),
            Accumulation<Part>::divide(total.imaginary, count)};
  }
};

/// How a reduction of `x[outer, n, inner]` to `y[outer, parts, inner]` is shared out. A block takes
/// one part of `n` for a few neighbouring columns, and each column has a team of its threads.
struct ReduceLayout {
  static constexpr int threads = 256;

  ReduceCall::Kind kind;
  /// What each total is divided by.
  std::int64_t divisor;
  std::int64_t n;
  Divisor inner;
  /// `outer` times `inner`.
  std::int64_t columns;
  Divisor parts;
  std::int64_t part_length;
  /// A power of two.
  int team_size;

  TENON_FN int teams() const { return threads / team_size; }
  TENON_FN std::int64_t tiles() const { return ceil_div(columns, teams()) * parts.size(); }
};

template <class T>
struct Reduce : ReduceLayout {
  using Total = typename Accumulation<T>::Total;
  static constexpr int max_threads = threads;

  const T* x;
  T* y;
  /// In a reduction of two launches, the first has no `y` and writes these, unrounded. The second
  /// has no `x` and reads them.
  Total* part_totals;

  TENON_FN void operator()(const Block& block) const {
    auto* totals = reinterpret_cast<Total*>(block.shared);
    // Neighbouring threads read neighbouring elements: along `n` if they can, else across columns.
    const bool is_along_n = inner.size() == 1;
    const int team_count = teams();
    const int member_gap = is_along_n ? 1 : team_count;
    const auto member = [&](int thread) {
      return is_along_n ? thread & (team_size - 1) : thread / team_count;
    };

    for (std::int64_t tile = block.index; tile < tiles(); tile += block.count) {
      std::int64_t group = tile;
      const std::int64_t part = parts.peel(group);
      const auto column = [&](int thread) {
        return group * team_count + (is_along_n ? thread / team_size : thread & (team_count - 1));
      };
      block.phase([&](int thread) {
        totals[thread] = x != nullptr || part_totals == nullptr
                             ? accumulate(x, column(thread), part, member(thread))
                             : accumulate(part_totals, column(thread), part, member(thread));
      });
      for (int half = team_size / 2; half > 0; half /= 2) {
        block.phase([&](int thread) {
          if (member(thread) >= half) return;
          const Total other = totals[thread + half * member_gap];
          totals[thread] = Accumulation<T>::combine(kind, totals[thread], other);
        });
      }
      block.each_thread([&](int thread) {
        std::int64_t outer = column(thread);
        if (member(thread) != 0 || outer >= columns) return;
        const std::int64_t i = inner.peel(outer);
        const std::int64_t at = (outer * parts.size() + part) * inner.size() + i;
        if (y != nullptr) {
          y[at] = Accumulation<T>::divide(totals[thread], divisor);
        } else {
          part_totals[at] = totals[thread];
        }
      });
    }
  }

 private:
  /// One member's share of one part of a column.
  template <class Source>
  TENON_FN Total accumulate(const Source* source, std::int64_t column, std::int64_t part,
                            int member) const {
    constexpr int loads_in_flight = 4;
    Total total = Accumulation<T>::identity(kind);
    if (column >= columns) return total;
    const std::int64_t i = inner.peel(column);
    const Source* first = source + column * n * inner.size() + i;
    const std::int64_t end = std::min(n, (part + 1) * part_length);
    const std::int64_t step = team_size;
    std::int64_t j = part * part_length + member;
    for (; j + (loads_in_flight - 1) * step < end; j += loads_in_flight * step) {
      Source values[loads_in_flight];
      TENON_UNROLL(loads_in_flight)
      for (int k = 0; k < loads_in_flight; ++k) values[k] = first[(j + k * step) * inner.size()];
      TENON_UNROLL(loads_in_flight)
      for (const Source value : values)
        total = Accumulation<T>::combine(kind, total, Accumulation<Source>::widen(value));
    }
    for (; j < end; j += step) {
      total = Accumulation<T>::combine(kind, total,
                                       Accumulation<Source>::widen(first[j * inner.size()]));
    }
    return total;
  }
};

}  // namespace tenon::detail::kernels::cuda
