#pragma once

/// Pooling over regions of interest, with a thread for each bin of each channel. The arithmetic is
/// that of `src/ops/sampling/regions.cpp`, in the same order.

#include "cuda/headers/fault.cuh"
#include "cuda/headers/memory.cuh"

namespace regions {

template <class T>
__device__ T clamped(T x, T low, T high) {
  return x < low ? low : high < x ? high : x;
}

/// What a thread needs to know of one axis.
template <class T>
struct Side {
  /// The region's edges, in pixels.
  T start;
  T end;
  i64 bin;
  i64 bins;
  i64 pixels;
};

/// Regions of `x[images, channels, height, width]`, and the `count` bins of all their channels.
template <class T>
struct Bins {
  const T* regions;
  f64 scale;
  f64 farthest;
  i64 images;
  Divisor channels;
  i64 height;
  i64 width;
  Divisor bins_down;
  Divisor bins_across;
  i64 count;
  i64 refusal;
  FaultLine faults;

  /// Calls `f(index, plane, down, across)` for each of this thread's bins, unless its region is
  /// bad. `plane` is where its channel of its image starts in x.
  template <class F>
  __device__ void for_each(const F& f) const {
    for (i64 index = thread_number(); index < count; index += thread_count()) {
      i64 number = index;
      const i64 column = bins_across.peel(number);
      const i64 row = bins_down.peel(number);
      const i64 channel = channels.peel(number);
      const T* region = regions + 5 * number;
      const T factor = scale;
      const Side<T> down{region[2] * factor, region[4] * factor, row, bins_down.size, height};
      const Side<T> across{region[1] * factor, region[3] * factor, column, bins_across.size, width};
      if (region[0] >= 0 && region[0] < T(images) && is_near(down) && is_near(across)) {
        f(index, (i64(region[0]) * channels.size + channel) * height * width, down, across);
      } else if (column == 0 && row == 0 && channel == 0) {
        faults.report(number, refusal);
      }
    }
  }

  __device__ bool is_near(const Side<T>& side) const {
    return op::abs(side.start) <= T(farthest) && op::abs(side.end) <= T(farthest);
  }
};

struct Sampling {
  i64 samples;
  i64 half_pixel;
};

/// RoiAlign's samples along one axis of a bin.
template <class T>
struct Samples {
  T start;
  T extent;
  i64 pixels;
  int count;

  __device__ Samples(const Side<T>& side, const Sampling& sampling) : pixels(side.pixels) {
    const T whole = side.end - side.start;
    extent = (sampling.half_pixel ? whole : op::max<T>(whole, 1)) / T(side.bins);
    start = side.start - (sampling.half_pixel ? T(0.5) : 0) + T(side.bin) * extent;
    count = sampling.samples > 0 ? int(sampling.samples) : int(op::ceil(op::max<T>(extent, 0)));
  }

  /// Calls `f(pixel, weight)` for both neighbours of each sample that is near the image, and says
  /// whether all are.
  template <class F>
  __device__ bool for_each_term(const F& f) const {
    bool all = true;
    for (int i = 0; i < count; ++i) {
      T at = start + (T(i) + T(0.5)) * extent / T(count);
      if (at < -1 || at > T(pixels) || pixels == 0) {
        all = false;
        continue;
      }
      at = clamped<T>(at, 0, pixels - 1);
      const i64 low = at;
      const T fraction = at - T(low);
      f(low, 1 - fraction);
      f(op::min(low + 1, pixels - 1), fraction);
    }
    return all;
  }
};

template <class T>
struct SampleGrid {
  Samples<T> down;
  Samples<T> across;

  __device__ f64 divisor() const { return op::max(f64(down.count) * across.count, 1.0); }

  /// Calls `term(pixel, weight)` for each term of each sample's interpolation. Returns whether it
  /// has samples, and none of them misses the image.
  template <class F>
  __device__ bool for_each_term(const F& term) const {
    bool has_all_columns = across.count > 0 && down.count > 0;
    const bool has_all_rows = down.for_each_term([&](i64 line, T line_weight) {
      has_all_columns &= across.for_each_term(
          [&](i64 pixel, T weight) { term(line * across.pixels + pixel, line_weight * weight); });
    });
    return has_all_rows && has_all_columns;
  }
};

template <class T, bool Averages>
struct Align {
  Bins<T> bins;
  Sampling sampling;
  const T* x;
  T* y;

  __device__ void run() const {
    bins.for_each([&](i64 index, i64 plane, const Side<T>& down, const Side<T>& across) {
      const SampleGrid<T> grid{{down, sampling}, {across, sampling}};
      constexpr u64 minus_infinity = 0xfff0000000000000;
      f64 total = Averages ? 0 : from_bits<f64>(minus_infinity);
      const bool is_whole = grid.for_each_term([&](i64 pixel, f64 weight) {
        const f64 term = weight * x[plane + pixel];
        total = Averages ? total + term : op::max(total, term);
      });
      // A sample that misses the image is 0.
      y[index] = Averages ? total / grid.divisor() : is_whole ? total : op::max(total, 0.0);
    });
  }
};

/// Adds to y, in no fixed order.
template <class T>
struct AlignGradient {
  Bins<T> bins;
  Sampling sampling;
  const T* gradient;
  T* y;

  __device__ void run() const {
    bins.for_each([&](i64 index, i64 plane, const Side<T>& down, const Side<T>& across) {
      const SampleGrid<T> grid{{down, sampling}, {across, sampling}};
      const T share = 1 / grid.divisor();
      const T own = gradient[index];
      grid.for_each_term(
          [&](i64 pixel, T weight) { atomicAdd(&y[plane + pixel], weight * share * own); });
    });
  }
};

/// The pixels that a bin of MaxRoiPool covers along an axis.
struct Range {
  i64 first;
  i64 end;

  template <class T>
  __device__ explicit Range(const Side<T>& side) {
    const i64 start = rounded(side.start);
    const i64 extent = op::max<i64>(rounded(side.end) - start + 1, 1);
    first = clamped<i64>(start + side.bin * extent / side.bins, 0, side.pixels);
    end =
        clamped<i64>(start + ((side.bin + 1) * extent + side.bins - 1) / side.bins, 0, side.pixels);
  }

  /// Halves go away from 0.
  template <class T>
  __device__ static i64 rounded(T x) {
    const i64 whole = x;
    return whole + (x - T(whole) >= T(0.5)) - (T(whole) - x >= T(0.5));
  }
};

template <class T>
struct MaxPool {
  Bins<T> bins;
  const T* x;
  T* y;
  i64* positions;

  __device__ void run() const {
    bins.for_each([&](i64 index, i64 plane, const Side<T>& down, const Side<T>& across) {
      const Range rows(down);
      const Range columns(across);
      i64 best = -1;
      T largest = 0;
      for (i64 row = rows.first; row < rows.end; ++row) {
        for (i64 column = columns.first; column < columns.end; ++column) {
          const i64 at = plane + row * across.pixels + column;
          const T value = x[at];
          // NaN is the largest.
          if (best >= 0 && (value <= largest || largest != largest)) continue;
          best = at;
          largest = value;
        }
      }
      y[index] = largest;
      positions[index] = best;
    });
  }
};

}  // namespace regions
