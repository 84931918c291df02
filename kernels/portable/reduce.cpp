/// Reductions and pooling, which both combine many elements into one.

#include <tenon/core/xtensor.hpp>

#include "engine/long_sums.hpp"
#include "portable/portable.hpp"
#include "portable/sliding.hpp"

namespace tenon::detail::kernels::portable {
namespace {

using Kind = ReduceCall::Kind;

template <class T>
T identity(Kind kind) {
  if constexpr (!Complex<T>) {
    using Limits = std::numeric_limits<T>;
    if (kind == Kind::min) return Limits::has_infinity ? Limits::infinity() : Limits::max();
    if (kind == Kind::max) return Limits::has_infinity ? -Limits::infinity() : Limits::min();
  }
  return kind == Kind::product ? 1 : 0;
}

template <class T>
T combine(Kind kind, T total, T value) {
  if constexpr (Complex<T>) {
    return kind == Kind::product ? total * value : total + value;
  } else {
    switch (kind) {
      case Kind::product: return evaluate(Primitive::mul, total, value);
      case Kind::min: return evaluate(Primitive::min, total, value);
      case Kind::max: return evaluate(Primitive::max, total, value);
      default: return evaluate(Primitive::add, total, value);
    }
  }
}

template <class T>
T divide(T total, std::int64_t count) {
  if constexpr (Complex<T>) {
    return total / static_cast<double>(count);
  } else {
    return evaluate(Primitive::div, total, static_cast<T>(count));
  }
}

template <class T>
void reduce(const ReduceCall& call, const Workers& workers, const Frame& frame) {
  // Neighbouring columns go together, so that each cache line of `x` is read once.
  constexpr std::int64_t width = 32;
  const auto x = adapt<3>(frame.at<const T>(call.x.address), call.x.shape);
  const std::int64_t outer = call.x.shape[0];
  const std::int64_t n = call.x.shape[1];
  const std::int64_t inner = call.x.shape[2];
  auto y = adapt<2>(frame.at<T>(call.y.address), {outer, inner});
  const std::int64_t strips = ceil_div(inner, width);

  workers.parallel_ranges(
      outer * strips, n * std::min(width, inner), [&](auto first, auto last, int) {
        std::array<Total<T>, width> totals{};
        std::array<Total<T>, width> run{};
        for (std::int64_t strip = first; strip < last; ++strip) {
          const std::int64_t o = strip / strips;
          const std::int64_t left = strip % strips * width;
          const std::int64_t columns = std::min(width, inner - left);
          std::fill_n(totals.begin(), columns, identity<Total<T>>(call.kind));
          for (std::int64_t top = 0; top < n; top += longest_run) {
            std::copy_n(&x(o, top, left), columns, run.begin());
            for (std::int64_t i = top + 1; i < std::min(n, top + longest_run); ++i) {
              for (std::int64_t j = 0; j < columns; ++j) {
                run[j] = combine<Total<T>>(call.kind, run[j], x(o, i, left + j));
              }
            }
            for (std::int64_t j = 0; j < columns; ++j) {
              totals[j] = combine<Total<T>>(call.kind, totals[j], run[j]);
            }
          }
          for (std::int64_t j = 0; j < columns; ++j) {
            y(o, left + j) = convert<T>(call.kind == Kind::mean ? divide(totals[j], n) : totals[j]);
          }
        }
      });
}

template <class T>
void pool(const PoolCall& call, const Workers& workers, const PerWorker<Total<T>>& sums,
          const Frame& frame) {
  const Sliding sliding(call.window, call.x.shape, call.y.shape);
  const Kind kind = call.kind == PoolCall::Kind::max ? Kind::max : Kind::sum;
  const std::int64_t channels = call.y.shape.back();
  const auto x = adapt<2>(frame.at<const T>(call.x.address), {call.x.size() / channels, channels});
  auto y = adapt<2>(frame.at<T>(call.y.address), {sliding.pixels(), channels});

  const std::int64_t cost = checked_multiply(sliding.taps(), channels);
  workers.parallel_ranges(sliding.pixels(), cost, [&](auto first, auto last, int worker) {
    Total<T>* totals = sums.at(frame, worker);
    for (std::int64_t pixel = first; pixel < last; ++pixel) {
      const Sliding::Position position = sliding.position(pixel);
      std::fill_n(totals, channels, identity<Total<T>>(kind));
      sliding.for_each_tap(position, [&](std::int64_t, std::int64_t source) {
        for (std::int64_t c = 0; c < channels; ++c) {
          totals[c] = combine<Total<T>>(kind, totals[c], x(source, c));
        }
      });
      const std::int64_t count = kind == Kind::max ? 1 : sliding.divisor(call.kind, position);
      for (std::int64_t c = 0; c < channels; ++c)
        y(pixel, c) = convert<T>(divide(totals[c], count));
    }
  });
}

}  // namespace

Step prepare(const ReduceCall& call, const Workers& workers, Scratch& /*scratch*/) {
  const Workers team = workers.for_cost(call.x.size());
  const auto kernel = for_type<float, double, std::int64_t, std::uint64_t, c64, c128>(
      call.y.dtype, "reduction", []<class T>(std::type_identity<T>) { return &reduce<T>; });
  return [kernel, call, team](const Frame& frame) { kernel(call, team, frame); };
}

Step prepare(const PoolCall& call, const Workers& workers, Scratch& scratch) {
  const Workers team = workers.for_cost(call.x.size());
  return for_type<float, double, std::int64_t, std::uint64_t>(
      call.y.dtype, "pooling", [&]<class T>(std::type_identity<T>) -> Step {
        const PerWorker<Total<T>> sums(scratch, team, call.y.shape.back());
        return [=, own = kept(call)](const Frame& frame) { pool<T>(*own, team, sums, frame); };
      });
}

}  // namespace tenon::detail::kernels::portable
