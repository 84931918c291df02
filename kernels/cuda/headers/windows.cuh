#pragma once

/// What kernels share that slide a window over channels-last tensors. A thread takes a pack of
/// `Width` channels, which the host has checked to be aligned.

#include "cuda/headers/memory.cuh"

struct WindowAxis {
  Divisor input;
  Divisor output;
  Divisor stride;
  i64 taps;
  i64 dilation;
  i64 pad_begin;
  i64 pad_end;

  /// The input that a tap reads for an output. It may be in the padding.
  __device__ i64 source(i64 at, i64 tap) const {
    return at * stride.size + tap * dilation - pad_begin;
  }
  __device__ bool is_inside(i64 at) const { return u64(at) < u64(input.size); }
  /// The output whose tap reads an input, or -1.
  __device__ i64 reader(i64 at, i64 tap) const {
    at += pad_begin - tap * dilation;
    return at >= 0 && stride.peel(at) == 0 && at < output.size ? at : -1;
  }
};

struct Pixel {
  i64 image;
  i64 d;
  i64 h;
  i64 w;
};

struct Slide {
  WindowAxis depth;
  WindowAxis height;
  WindowAxis width;

  __device__ i64 input_index(const Pixel& p) const {
    return ((p.image * depth.input.size + p.d) * height.input.size + p.h) * width.input.size + p.w;
  }
  __device__ i64 output_index(const Pixel& p) const {
    return ((p.image * depth.output.size + p.d) * height.output.size + p.h) * width.output.size +
           p.w;
  }

  /// Calls `f(index, row)` for each row of taps that reads a row of the input. `index` is that
  /// row's first pixel.
  template <class F>
  __device__ __forceinline__ void each_source_row(const Pixel& to, const F& f) const {
#pragma unroll 1
    for (i64 i = 0; i < depth.taps; ++i) {
      const i64 d = depth.source(to.d, i);
#pragma unroll 1
      for (i64 j = 0; depth.is_inside(d) && j < height.taps; ++j) {
        const i64 h = height.source(to.h, j);
        if (height.is_inside(h)) f(input_index({to.image, d, h, 0}), i * height.taps + j);
      }
    }
  }

  /// Calls `f(index)` for each input pixel in an output's window, in the order of memory.
  template <class F>
  __device__ __forceinline__ void each_source(const Pixel& to, const F& f) const {
    each_source_row(to, [&](i64 row, i64) {
      for (i64 k = 0; k < width.taps; ++k) {
        const i64 w = width.source(to.w, k);
        if (width.is_inside(w)) f(row + w);
      }
    });
  }
};

template <int Width, class T>
__device__ __forceinline__ Pack<T, Width> pack_at(const T* data) {
  return *reinterpret_cast<const Pack<T, Width>*>(data);
}

template <int Width, class T, class Lane>
__device__ __forceinline__ void store_pack(T* data, const Lane* values) {
  Pack<T, Width> pack;
#pragma unroll
  for (int e = 0; e < Width; ++e) pack.items[e] = convert<T>(values[e]);
  *reinterpret_cast<Pack<T, Width>*>(data) = pack;
}
