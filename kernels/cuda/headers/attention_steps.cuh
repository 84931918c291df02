#pragma once

/// The small kernels around attention: rotary embedding, and the write to a key-value cache.

#include "cuda/headers/attention_tiles.cuh"

/// A thread for each pair of a head, and for each element after the pairs.
template <class T, class Angle, bool IsInterleaved>
struct Rotary {
  Heads<T> x;
  Heads<T> y;
  /// The same for all heads.
  Heads<Angle> cosines;
  Heads<Angle> sines;
  i64 count;
  i64 pairs;
  Divisor items;
  Divisor heads;
  Divisor steps;

  __device__ void run() const {
    for (i64 index = thread_number(); index < count; index += thread_count()) {
      i64 rest = index;
      const i64 i = items.peel(rest);
      const int head = heads.peel(rest);
      const int step = steps.peel(rest);
      const T* from = x.row(rest, head, step);
      T* to = y.row(rest, head, step);
      if (i >= pairs) {
        to[pairs + i] = from[pairs + i];
        continue;
      }
      const i64 first = IsInterleaved ? 2 * i : i;
      const i64 second = first + (IsInterleaved ? 1 : pairs);
      const f32 re = convert<f32>(from[first]);
      const f32 im = convert<f32>(from[second]);
      const f32 cosine = convert<f32>(cosines.row(rest, head, step)[i]);
      const f32 sine = convert<f32>(sines.row(rest, head, step)[i]);
      to[first] = convert<T>(cosine * re - sine * im);
      to[second] = convert<T>(sine * re + cosine * im);
    }
  }
};

/// A thread for each byte of the step, which has few.
struct WriteStep {
  const u8* step;
  const i64* position;
  u8* cache;
  i64 count;
  i64 capacity;
  Divisor row_bytes;

  __device__ void run() const {
    const i64 at = *position;
    if (at < 0 || at >= capacity) return;
    for (i64 index = thread_number(); index < count; index += thread_count()) {
      i64 row = index;
      const i64 byte = row_bytes.peel(row);
      cache[(row * capacity + at) * row_bytes.size + byte] = step[index];
    }
  }
};
