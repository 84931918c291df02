#pragma once

/// What factorisations need beside cuSOLVER and cuBLAS: conversions, scaling, checks, and Tenon's
/// conventions of sign. Every number here is complex in double precision, and a real one leaves its
/// imaginary part for the compiler to drop.

#include "cuda/headers/fault.cuh"
#include "cuda/headers/memory.cuh"

namespace matrices {

struct Number {
  f64 real;
  f64 imaginary;

  __device__ Number conjugate() const { return {real, -imaginary}; }
  __device__ Number operator+(Number b) const { return {real + b.real, imaginary + b.imaginary}; }
  __device__ Number operator*(f64 b) const { return {real * b, imaginary * b}; }
  __device__ Number operator*(Number b) const {
    return {real * b.real - imaginary * b.imaginary, real * b.imaginary + imaginary * b.real};
  }

  __device__ bool is_zero() const { return real == 0 && imaginary == 0; }
  __device__ bool is_finite() const { return real - real == 0 && imaginary - imaginary == 0; }
  __device__ f64 largest_part() const { return op::max(op::abs(real), op::abs(imaginary)); }
  __device__ f64 squared_magnitude() const { return real * real + imaginary * imaginary; }
  /// The number of magnitude 1 that turns this onto the positive reals.
  __device__ Number turn() const {
    if (is_zero()) return {1, 0};
    // Its square must neither overflow nor vanish.
    const Number unit{real / largest_part(), -imaginary / largest_part()};
    return unit * (1 / op::sqrt(unit.squared_magnitude()));
  }
};

struct Place {
  i64 matrix;
  i64 row;
  i64 column;
};

/// A batch of matrices of `T`, or of pairs of `T` if `Parts` is 2.
template <class T, int Parts>
struct View {
  T* data;
  i64 count;
  Divisor rows;
  Divisor columns;
  i64 matrix_stride;
  i64 row_stride;
  i64 column_stride;
  i64 is_conjugate;

  __device__ T* address(Place at) const {
    return data +
           Parts * (at.matrix * matrix_stride + at.row * row_stride + at.column * column_stride);
  }
  __device__ Number get(Place at) const {
    const T* parts = address(at);
    if constexpr (Parts == 1) return {parts[0], 0};
    return {parts[0], is_conjugate ? -parts[1] : parts[1]};
  }
  __device__ void set(Place at, Number value) const {
    T* parts = address(at);
    parts[0] = value.real;
    if constexpr (Parts == 2) parts[1] = is_conjugate ? -value.imaginary : value.imaginary;
  }

  /// Calls `f(place)` for this thread's elements.
  template <class F>
  __device__ void for_each_element(const F& f) const {
    for (i64 i = thread_number(); i < count * rows.size * columns.size; i += thread_count()) {
      Place at{i};
      at.row = rows.peel(at.matrix);
      at.column = columns.peel(at.matrix);
      f(at);
    }
  }
  /// Calls `f(matrix, column)` for the columns of this thread's warp.
  template <class F>
  __device__ void for_each_column(const F& f) const {
    for (i64 i = thread_number() / 32; i < count * columns.size; i += thread_count() / 32) {
      i64 matrix = i;
      const i64 column = columns.peel(matrix);
      f(matrix, column);
    }
  }
  /// Calls `f(place)` for this lane's share of a column, from a row on. A row always falls to the
  /// same lane.
  template <class F>
  __device__ void down_column(Place first, const F& f) const {
    for (i64 row = threadIdx.x % 32; row < rows.size; row += 32) {
      if (row >= first.row) f(Place{first.matrix, row, first.column});
    }
  }
};
using Reals = View<f64, 1>;

__device__ inline f64 across_warp(f64 value, bool sums) {
  for (int flip = 16; flip > 0; flip /= 2) {
    const f64 other = __shfl_xor_sync(~0U, value, flip);
    value = sums ? value + other : op::max(value, other);
  }
  return value;
}

/// The part of a matrix between two diagonals, which count upwards from the main one.
struct Band {
  i64 lowest;
  i64 highest;

  __device__ bool holds(Place at) const {
    return at.column - at.row >= lowest && at.column - at.row <= highest;
  }
};

/// Flags the matrices that have NaN or an infinity in a band, or else those that have a zero there.
template <class Matrices>
struct Flag {
  Matrices a;
  Band band;
  i64 seeks_zeros;
  i32* flags;

  __device__ void run() const {
    a.for_each_element([&](Place at) {
      if (!band.holds(at)) return;
      if (seeks_zeros ? a.get(at).is_zero() : !a.get(at).is_finite()) flags[at.matrix] = 1;
    });
  }
};

/// Copies a band, and gives zeros beyond it. A flagged matrix becomes `filler` times the identity,
/// which for NaN is NaN throughout.
template <class From, class To>
struct Convert {
  From from;
  To to;
  Band band;
  /// The matrix is averaged with its conjugate transpose.
  i64 averages;
  const i32* flags;
  f64 filler;

  __device__ void run() const {
    to.for_each_element([&](Place at) {
      Number value = band.holds(at) ? from.get(at) : Number{};
      if (averages)
        value = value * 0.5 + from.get({at.matrix, at.column, at.row}).conjugate() * 0.5;
      if (flags[at.matrix] != 0) value = Number{at.row == at.column ? 1.0 : 0.0, 0} * filler;
      to.set(at, value);
    });
  }
};

template <class Matrices>
struct SetIdentity {
  Matrices a;

  __device__ void run() const {
    a.for_each_element([&](Place at) { a.set(at, {at.row == at.column ? 1.0 : 0.0, 0}); });
  }
};

/// For each column, the sum of its magnitudes, or else its largest real or imaginary part.
template <class Matrices>
struct Measure {
  Matrices a;
  i64 sums;
  f64* norms;

  __device__ void run() const {
    a.for_each_column([&](i64 matrix, i64 column) {
      f64 norm = 0;
      a.down_column({matrix, 0, column}, [&](Place at) {
        const Number x = a.get(at);
        norm = sums ? norm + op::sqrt(x.squared_magnitude()) : op::max(norm, x.largest_part());
      });
      norm = across_warp(norm, sums);
      if (threadIdx.x % 32 == 0) norms[matrix * a.columns.size + column] = norm;
    });
  }
};

/// Divides each element by the power of two that is nearest below its norm, or multiplies it again.
/// That rounds nothing.
template <class Matrices>
struct Rescale {
  Matrices a;
  Reals norms;
  i64 undoes;

  __device__ void run() const {
    a.for_each_element([&](Place at) {
      constexpr i64 bias = 1023;
      constexpr i64 limit = 1000;
      const f64 norm = norms.get(at).real;
      if (!(norm > 0)) return;
      const i64 exponent =
          op::max(op::min((__double_as_longlong(norm) >> 52) - bias, limit), -limit);
      a.set(at, a.get(at) * from_bits<f64>((bias + (undoes ? exponent : -exponent)) << 52));
    });
  }
};

/// Flags the matrices whose condition number is over 1 / epsilon.
struct CheckCondition {
  i64 count;
  const f64* norms;
  const f64* inverse_norms;
  f64 epsilon;
  i32* flags;

  __device__ void run() const {
    for (i64 i = thread_number(); i < count; i += thread_count()) {
      if (!(norms[i] * inverse_norms[i] * epsilon <= 1)) flags[i] = 1;
    }
  }
};

/// Flags the matrices that have `failed`, and reports them if there is a `refusal`. One that was
/// flagged already is no error.
struct Conclude {
  i64 count;
  const i32* failed;
  i32* flags;
  i64 refusal;
  FaultLine faults;

  __device__ void run() const {
    for (i64 i = thread_number(); i < count; i += thread_count()) {
      if (failed[i] == 0 || flags[i] != 0) continue;
      flags[i] = 1;
      if (refusal != 0) faults.report(i, refusal);
    }
  }
};

/// The table of addresses that batched routines take.
struct ListAddresses {
  i64 count;
  u8* first;
  i64 bytes;
  u8** addresses;

  __device__ void run() const {
    for (i64 i = thread_number(); i < count; i += thread_count()) addresses[i] = first + i * bytes;
  }
};

/// Turns each column of `a` so that one of its elements is real and positive, and the same column
/// of `b`, which may have no rows, with it. That element is the largest, or else the diagonal's.
template <class Matrices>
struct FixPhases {
  Matrices a;
  Matrices b;
  i64 takes_largest;

  __device__ void run() const {
    a.for_each_column([&](i64 matrix, i64 column) {
      const i64 row = takes_largest ? largest_in(matrix, column) : column;
      const Number turn = a.get({matrix, row, column}).turn();
      __syncwarp();
      a.down_column({matrix, 0, column}, [&](Place at) {
        const Number turned = a.get(at) * turn;
        a.set(at, {turned.real, at.row == row ? 0 : turned.imaginary});
      });
      b.down_column({matrix, 0, column}, [&](Place at) { b.set(at, b.get(at) * turn); });
    });
  }

  /// The first, if several are equal.
  __device__ i64 largest_in(i64 matrix, i64 column) const {
    f64 largest = 0;
    i64 row = 0;
    a.down_column({matrix, 0, column}, [&](Place at) {
      const f64 size = a.get(at).squared_magnitude();
      if (!(size > largest)) return;
      largest = size;
      row = at.row;
    });
    const bool has_it = across_warp(largest, false) == largest;
    return -across_warp(has_it ? -row : -a.rows.size, false);
  }
};

/// Multiplies out the Householder reflections that `geqrf` leaves below the diagonal of `a`. A warp
/// takes a column of the identity through them.
template <class Matrices>
struct Reflect {
  Matrices a;
  /// A column for each matrix.
  Matrices factors;
  Matrices q;

  __device__ void run() const {
    q.for_each_column([&](i64 matrix, i64 column) {
      q.down_column({matrix, 0, column},
                    [&](Place at) { q.set(at, {at.row == column ? 1.0 : 0.0, 0}); });
      for (i64 k = column; k >= 0; --k) {
        const auto normal = [&](Place at) {
          return at.row == k ? Number{1, 0} : a.get({matrix, at.row, k});
        };
        Number dot{};
        q.down_column({matrix, k, column},
                      [&](Place at) { dot = dot + normal(at).conjugate() * q.get(at); });
        dot = {across_warp(dot.real, true), across_warp(dot.imaginary, true)};
        const Number step = factors.get({matrix, k, 0}) * dot * -1;
        q.down_column({matrix, k, column},
                      [&](Place at) { q.set(at, q.get(at) + normal(at) * step); });
      }
    });
  }
};

}  // namespace matrices
