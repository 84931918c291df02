#pragma once

/// A convolution in which each channel has one filter to itself. It does little arithmetic, so the
/// aim is to move few bytes, 16 at a time.
///
/// A thread computes a *strip* of neighbouring outputs in one row, whose windows overlap, from one
/// load of each input. The next threads take the other channels and then the rows below, which find
/// most of their inputs in the first-level cache.

#include "cuda/headers/windows.cuh"

/// `Taps` and `Stride` are those along a row, without dilation. With no `Taps` it takes any window,
/// and loads each tap's inputs anew. Offsets within a row and within the weights must fit in an
/// `int`.
template <class T, int Width, int Strip, int Taps, int Stride>
struct Depthwise {
  using Channels = Pack<T, Width>;

  Slide slide;
  /// In a pixel.
  Divisor packs;
  /// In a row.
  Divisor strips;
  /// The packs of all strips.
  i64 count;
  const T* x;
  /// [tap, channel]
  const T* weights;
  T* y;

  /// `finish(sums, channel, index)` is the epilogue, for the pack at `index` in `y`.
  template <class Finish>
  __device__ __forceinline__ void run(const Finish& finish) const {
    for (i64 item = thread_number(); item < count; item += thread_count()) {
      Pixel to{item};
      const int channel = packs.peel(to.image) * Width;
      to.h = slide.height.output.peel(to.image);
      to.w = strips.peel(to.image) * Strip;
      to.d = slide.depth.output.peel(to.image);
      const int start = slide.width.source(to.w, 0) * channels() + channel;
      f32 sums[Strip][Width]{};
      slide.each_source_row(to, [&](i64 pixel, i64 row) {
        const int filter = int(row) * int(slide.width.taps) * channels() + channel;
        add_row(sums, x + pixel * channels(), start, weights + filter);
      });

      const i64 first = slide.output_index(to) * channels() + channel;
      const int columns = slide.width.output.size - to.w;
      // With no store in between, a bias is loaded once for the whole strip.
#pragma unroll
      for (int c = 0; c < Strip; ++c)
        finish(sums[c], channel, first + (c < columns ? c * channels() : 0));
#pragma unroll
      for (int c = 0; c < Strip; ++c) {
        if (c < columns) store_pack<Width>(y + first + c * channels(), sums[c]);
      }
    }
  }

 private:
  __device__ int channels() const { return int(packs.size) * Width; }

  /// The pack that is `offset` elements into a row, or zeros if that is in the padding.
  __device__ __forceinline__ Channels input(const T* row, int offset) const {
    const u32 length = int(slide.width.input.size) * channels();
    return u32(offset) < length ? pack_at<Width>(row + u32(offset)) : Channels{};
  }

  static __device__ __forceinline__ void add(f32* sums, const Channels& a, const Channels& b) {
#pragma unroll
    for (int e = 0; e < Width; ++e)
      sums[e] = op::fma(convert<f32>(a.items[e]), convert<f32>(b.items[e]), sums[e]);
  }

  __device__ __forceinline__ void add_row(f32 (&sums)[Strip][Width], const T* row, int start,
                                          const T* filter) const {
    if constexpr (Taps > 0) {
      constexpr int span = (Strip - 1) * Stride + Taps;
      Channels inputs[span];
#pragma unroll
      for (int i = 0; i < span; ++i) inputs[i] = input(row, start + i * channels());
#pragma unroll
      for (int tap = 0; tap < Taps; ++tap) {
        const Channels factors = pack_at<Width>(filter + tap * channels());
#pragma unroll
        for (int c = 0; c < Strip; ++c) add(sums[c], inputs[c * Stride + tap], factors);
      }
    } else {
      const int stride = slide.width.stride.size * channels();
#pragma unroll 1
      for (int tap = 0; tap < slide.width.taps; ++tap) {
        const Channels factors = pack_at<Width>(filter + tap * channels());
        const int offset = start + tap * int(slide.width.dilation) * channels();
#pragma unroll
        for (int c = 0; c < Strip; ++c) add(sums[c], input(row, offset + c * stride), factors);
      }
    }
  }
};
