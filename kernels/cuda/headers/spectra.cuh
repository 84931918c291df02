#pragma once

/// What a Fourier transform needs beside cuFFT. Both see a complex number as two reals.

#include "cuda/headers/memory.cuh"

namespace spectra {

template <class T>
struct Scale {
  i64 count;
  f64 factor;
  T* y;

  __device__ void run() const {
    const T own = factor;
    for (i64 i = thread_number(); i < count; i += thread_count()) y[i] *= own;
  }
};

/// Clears the imaginary parts that the spectra of real signals of `points` points cannot have.
template <class T>
struct MakeHermitian {
  i64 lines;
  i64 points;
  T* bins;

  __device__ void run() const {
    for (i64 i = thread_number(); i < lines; i += thread_count()) {
      T* line = bins + i * (points / 2 + 1) * 2;
      line[1] = 0;
      if (points % 2 == 0) line[points + 1] = 0;
    }
  }
};

}  // namespace spectra
