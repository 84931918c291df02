/// Matrix products and convolutions.

#include <numeric>

#include <tenon/core/xtensor.hpp>

#include "engine/long_sums.hpp"
#include "portable/portable.hpp"
#include "portable/sliding.hpp"
#include "portable/strided_offsets.hpp"

namespace tenon::detail::kernels::portable {
namespace {

/// Independent partial sums let the compiler use vectors without reordering anything.
template <class T>
constexpr std::int64_t ways = std::is_floating_point_v<T> ? 16 : 1;

template <class T>
T short_dot(const T* a, std::int64_t a_stride, const T* b, std::int64_t size) {
  const std::int64_t whole = a_stride == 1 ? size / ways<T> * ways<T> : 0;
  T rest{};
  for (std::int64_t i = whole; i < size; ++i) rest += times(a[i * a_stride], b[i]);
  if (whole == 0) return rest;
  std::array<T, ways<T>> sums{};
  for (std::int64_t i = 0; i < whole; i += ways<T>) {
    for (std::int64_t j = 0; j < ways<T>; ++j) sums[j] += times(a[i + j], b[i + j]);
  }
  return std::accumulate(sums.begin(), sums.end(), rest);
}

template <class T>
T dot(const T* a, std::int64_t a_stride, const T* b, std::int64_t size) {
  const std::int64_t run = longest_run * (a_stride == 1 ? ways<T> : 1);
  Total<T> total{};
  for (std::int64_t i = 0; i < size; i += run) {
    total += short_dot(a + i * a_stride, a_stride, b + i, std::min(run, size - i));
  }
  return static_cast<T>(total);
}

/// `y` is a row of the product, found by adding up multiples of the rows of `b`.
template <class T>
void combine_rows(T* y, const T* a, std::int64_t a_stride, const T* b, const Matrices& shape,
                  double* totals) {
  for (std::int64_t i = 0; i < shape.rows; ++i) {
    add_multiple(y, a[i * a_stride], b + i * shape.row_stride, shape.columns);
    if constexpr (!std::is_integral_v<T>) {
      if ((i + 1) % longest_run != 0 && i + 1 != shape.rows) continue;
      using Real = decltype(std::real(T{}));
      const SumBlock<Real> row{reinterpret_cast<Real*>(y), 1,
                               shape.columns * parts_of(dtype_of<T>)};
      row.carry(totals, i / longest_run, ceil_div(shape.rows, longest_run));
    }
  }
}

template <class T>
void matmul(const MatMulCall& call, const Workers& workers, const PerWorker<double>& totals,
            const Frame& frame) {
  const Matrices a(call.a);
  const Matrices b(call.b);
  const std::int64_t rows = call.y.size() / b.columns;
  auto y = adapt<2>(frame.at<T>(call.y.address), {rows, b.columns});

  workers.parallel_ranges(rows, b.rows * b.columns, [&](auto first, auto last, int worker) {
    for (std::int64_t row = first; row < last; ++row) {
      std::fill_n(&y(row, 0), b.columns, T{});
      if (b.rows == 0) continue;
      const T* left = frame.at<const T>(call.a.address) + a.batch.offset(row / a.rows) +
                      row % a.rows * a.row_stride;
      const T* right = frame.at<const T>(call.b.address) + b.batch.offset(row / a.rows);
      if (b.column_stride == 1) {
        combine_rows(&y(row, 0), left, a.column_stride, right, b, totals.at(frame, worker));
        continue;
      }
      for (std::int64_t j = 0; j < b.columns; ++j, right += b.column_stride) {
        y(row, j) = dot(left, a.column_stride, right, b.rows);
      }
    }
  });
}

template <class T>
const T* elements_or_null(const std::optional<Operand>& operand, const Frame& frame) {
  return operand ? frame.at<const T>(operand->address) : nullptr;
}

/// Gathers what the window covers, group by group, and multiplies that by each filter.
template <class T>
void conv(const ConvCall& call, const Workers& workers, const PerWorker<T>& patches,
          const Frame& frame) {
  const Sliding sliding(call.window, call.x.shape, call.y.shape);
  const std::int64_t filters = call.y.shape.back();
  const std::int64_t group_filters = filters / call.groups;
  const std::int64_t channels = call.weights.shape.back();
  const std::int64_t depth = sliding.taps() * channels;
  const auto x = adapt<3>(frame.at<const T>(call.x.address),
                          {product(call.x.shape.slice(0, 4)), call.groups, channels});
  const T* weights = frame.at<const T>(call.weights.address);
  const T* bias = elements_or_null<T>(call.bias, frame);
  auto y = adapt<2>(frame.at<T>(call.y.address), {sliding.pixels(), filters});

  workers.parallel_ranges(
      sliding.pixels(), filters * depth, [&](auto first, auto last, int worker) {
        auto patch = adapt<3>(patches.at(frame, worker), {call.groups, sliding.taps(), channels});
        for (std::int64_t pixel = first; pixel < last; ++pixel) {
          patch.fill(T{});
          sliding.for_each_tap(sliding.position(pixel), [&](std::int64_t tap, std::int64_t source) {
            for (std::int64_t c = 0; c < channels; ++c) {
              for (std::int64_t g = 0; g < call.groups; ++g) patch(g, tap, c) = x(source, g, c);
            }
          });
          for (std::int64_t f = 0; f < filters; ++f) {
            const T sum =
                dot(patch.data() + f / group_filters * depth, 1, weights + f * depth, depth);
            y(pixel, f) = bias != nullptr ? sum + bias[f] : sum;
          }
        }
      });
}

}  // namespace

Step prepare(const MatMulCall& call, const Workers& workers, Scratch& scratch) {
  const Workers team = workers.for_cost(checked_multiply(call.y.size(), call.a.shape.back()));
  const auto kernel = for_type<float, double, std::uint64_t, c64, c128>(
      wrapping(call.y.dtype), "matrix product",
      []<class T>(std::type_identity<T>) { return &matmul<T>; });
  const bool is_deep = call.a.shape.back() > longest_run;
  const PerWorker<double> totals(scratch, team,
                                 is_deep ? call.y.shape.back() * parts_of(call.y.dtype) : 0);
  return [=, own = kept(call)](const Frame& frame) { kernel(*own, team, totals, frame); };
}

Step prepare(const ConvCall& call, const Workers& workers, Scratch& scratch) {
  const std::int64_t depth = call.weights.size() / call.y.shape.back();
  const Workers team = workers.for_cost(checked_multiply(call.y.size(), depth));
  return for_type<float, double>(
      call.y.dtype, "convolution", [&]<class T>(std::type_identity<T>) -> Step {
        const PerWorker<T> patches(scratch, team, call.groups * depth);
        return [=, own = kept(call)](const Frame& frame) { conv<T>(*own, team, patches, frame); };
      });
}

}  // namespace tenon::detail::kernels::portable
