#pragma once

/// Pooling and its gradient, on elements of type `T`, which are combined as `Total`.

#include "cuda/headers/windows.cuh"

struct Pooling {
  Slide slide;
  /// In a pixel.
  Divisor packs;
  /// The packs in `y`.
  i64 count;
  /// Whether a mean counts the taps in the padding.
  i64 counts_padding;

  /// At least 1, so that the mean of nothing is 0.
  __device__ i64 divisor(const Pixel& p) const {
    const i64 taps =
        counted(slide.depth, p.d) * counted(slide.height, p.h) * counted(slide.width, p.w);
    return taps > 0 ? taps : 1;
  }

 private:
  __device__ i64 counted(const WindowAxis& axis, i64 at) const {
    const i64 first = counts_padding ? -axis.pad_begin : 0;
    const i64 end = axis.input.size + (counts_padding ? axis.pad_end : 0);
    i64 taps = 0;
#pragma unroll 1
    for (i64 tap = 0; tap < axis.taps; ++tap)
      taps += axis.source(at, tap) >= first && axis.source(at, tap) < end;
    return taps;
  }
};

template <class T>
__device__ T lowest() {
  if constexpr (is_real<T>) {
    return __uint_as_float(0xff800000);
  } else {
    return is_same<T, i64> ? u64{1} << 63 : 0;
  }
}

template <class T, class Total, int Width, bool IsMax>
struct Pool {
  Pooling pooling;
  const T* x;
  T* y;

  __device__ __forceinline__ void run() const {
    const Slide& slide = pooling.slide;
    for (i64 index = thread_number(); index < pooling.count; index += thread_count()) {
      Pixel to{index};
      const i64 pack = pooling.packs.peel(to.image);
      to.w = slide.width.output.peel(to.image);
      to.h = slide.height.output.peel(to.image);
      to.d = slide.depth.output.peel(to.image);
      Total totals[Width];
      for (Total& total : totals) total = IsMax ? lowest<Total>() : 0;
      slide.each_source(to, [&](i64 pixel) {
        const auto values = pack_at<Width>(x + (pixel * pooling.packs.size + pack) * Width);
#pragma unroll
        for (int e = 0; e < Width; ++e) {
          const Total value = convert<Total>(values.items[e]);
          totals[e] = IsMax ? op::max(totals[e], value) : op::add(totals[e], value);
        }
      });
      if constexpr (!IsMax) {
        const Total divisor = pooling.divisor(to);
        for (Total& total : totals) total = op::div(total, divisor);
      }
      store_pack<Width>(y + index * Width, totals);
    }
  }
};

/// Each input collects from the windows that cover it, so no two threads write one element.
template <class T, class Total, int Width, bool IsMax>
struct Unpool {
  Pooling pooling;
  const T* x;
  const T* gradient;
  T* y;

  __device__ __forceinline__ void run() const {
    const Slide& slide = pooling.slide;
    for (i64 index = thread_number(); index < pooling.count; index += thread_count()) {
      Pixel from{index};
      const i64 pack = pooling.packs.peel(from.image);
      const i64 pixel = from.image;
      from.w = slide.width.input.peel(from.image);
      from.h = slide.height.input.peel(from.image);
      from.d = slide.depth.input.peel(from.image);
      Total totals[Width]{};
      Pixel to{from.image};
#pragma unroll 1
      for (i64 i = 0; i < slide.depth.taps; ++i) {
        to.d = slide.depth.reader(from.d, i);
#pragma unroll 1
        for (i64 j = 0; to.d >= 0 && j < slide.height.taps; ++j) {
          to.h = slide.height.reader(from.h, j);
#pragma unroll 1
          for (i64 k = 0; to.h >= 0 && k < slide.width.taps; ++k) {
            to.w = slide.width.reader(from.w, k);
            if (to.w >= 0) collect(totals, to, pixel, pack);
          }
        }
      }
      store_pack<Width>(y + index * Width, totals);
    }
  }

 private:
  __device__ __forceinline__ Pack<T, Width> at(const T* data, i64 pixel, i64 pack) const {
    return pack_at<Width>(data + (pixel * pooling.packs.size + pack) * Width);
  }

  __device__ __forceinline__ void collect(Total* totals, const Pixel& to, i64 pixel,
                                          i64 pack) const {
    const u32 losers = IsMax ? losers_in(to, pixel, pack) : 0;
    const Total divisor = IsMax ? 1 : pooling.divisor(to);
    const auto arriving = at(gradient, pooling.slide.output_index(to), pack);
#pragma unroll
    for (int e = 0; e < Width; ++e) {
      if ((losers >> e & 1) == 0) totals[e] += convert<Total>(arriving.items[e]) / divisor;
    }
  }

  /// A bit for each channel in which `pixel` is neither the window's first NaN nor, without one,
  /// its first largest tap.
  __device__ __forceinline__ u32 losers_in(const Pixel& to, i64 pixel, i64 pack) const {
    const auto own = at(x, pixel, pack);
    u32 losers = 0;
    pooling.slide.each_source(to, [&](i64 other) {
      const auto rivals = at(x, other, pack);
#pragma unroll
      for (int e = 0; e < Width; ++e) {
        const Total value = convert<Total>(own.items[e]);
        const Total rival = convert<Total>(rivals.items[e]);
        const bool loses =
            other < pixel ? rival != rival || rival >= value : value == value && !(rival <= value);
        losers |= u32{loses} << e;
      }
    });
    return losers;
  }
};
