#pragma once

/// LAPACK's algorithms at their plainest, with its layouts. They compute in complex numbers, and
/// real matrices stay real.

#include <complex>
#include <cstdlib>
#include <vector>

#include "../device.hpp"

namespace tenon::test::gpu {

using Number = std::complex<double>;

/// Column-major, of doubles or of pairs of them.
struct Dense {
  template <class T>
  Dense(const T* first, int height, int width, int pitch)
      : data(reinterpret_cast<double*>(const_cast<T*>(first))),
        parts(sizeof(T) == sizeof(double) ? 1 : 2),
        rows(height),
        columns(width),
        leading(pitch) {}

  double* address(int i, int j) const { return data + (std::int64_t{j} * leading + i) * parts; }
  Number operator()(int i, int j) const {
    return {address(i, j)[0], parts == 2 ? address(i, j)[1] : 0};
  }
  void set(int i, int j, Number value) const {
    address(i, j)[0] = value.real();
    if (parts == 2) address(i, j)[1] = value.imag();
  }
  void subtract(int i, int j, Number value) const { set(i, j, (*this)(i, j) - value); }

  /// In a batch whose matrices are packed one after another.
  Dense after(int count) const {
    Dense later = *this;
    later.data = address(0, count * columns);
    return later;
  }
  bool is_valid(int count = 1) const {
    const std::int64_t bytes = parts * std::int64_t{sizeof(double)};
    return rows > 0 && columns > 0 && count > 0 && leading >= rows &&
           reinterpret_cast<std::uintptr_t>(data) % bytes == 0 &&
           is_on_device(data, ((std::int64_t{count} * columns - 1) * leading + rows) * bytes);
  }

  double* data;
  int parts;
  int rows;
  int columns;
  int leading;
};

template <class T>
bool holds(const T* data, std::int64_t count) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): the elements of a table are pointers.
  return is_on_device(static_cast<const void*>(data), count * std::int64_t{sizeof(T)});
}

/// The library cannot check a table's entries, since they are on the GPU, which would fault.
inline Dense checked(const Dense& matrix) {
  if (!matrix.is_valid()) std::abort();
  return matrix;
}

/// Solves with one triangle of `a`, or with the adjoint of that.
inline void substitute(const Dense& a, bool lower, bool adjoint, bool unit, const Dense& b) {
  const int n = b.rows;
  const auto element = [&](int i, int j) { return adjoint ? std::conj(a(j, i)) : a(i, j); };
  const auto row_of = [&](int turn) { return lower != adjoint ? turn : n - 1 - turn; };
  for (int column = 0; column < b.columns; ++column) {
    for (int turn = 0; turn < n; ++turn) {
      const int i = row_of(turn);
      for (int done = 0; done < turn; ++done)
        b.subtract(i, column, element(i, row_of(done)) * b(row_of(done), column));
      if (!unit) b.set(i, column, b(i, column) / element(i, i));
    }
  }
}

inline void swap_rows(const Dense& a, int first, int second) {
  for (int j = 0; j < a.columns; ++j) {
    const Number held = a(first, j);
    a.set(first, j, a(second, j));
    a.set(second, j, held);
  }
}

/// Pivots count from 1, as does the first that is zero, which it returns.
inline int factorise_lu(const Dense& a, int* pivots) {
  int info = 0;
  for (int k = 0; k < a.rows; ++k) {
    int best = k;
    for (int i = k; i < a.rows; ++i) best = std::abs(a(i, k)) > std::abs(a(best, k)) ? i : best;
    pivots[k] = best + 1;
    swap_rows(a, k, best);
    if (a(k, k) == 0.0 && info == 0) info = k + 1;
    for (int i = k + 1; i < a.rows && a(k, k) != 0.0; ++i) {
      a.set(i, k, a(i, k) / a(k, k));
      for (int j = k + 1; j < a.columns; ++j) a.subtract(i, j, a(i, k) * a(k, j));
    }
  }
  return info;
}

inline void solve_lu(const Dense& a, const int* pivots, const Dense& b) {
  for (int k = 0; k < a.rows; ++k) swap_rows(b, k, pivots[k] - 1);
  substitute(a, true, false, true, b);
  substitute(a, false, false, false, b);
}

/// Applies `1 - tau v v^H` to a column of `b`, where v is 1 and then what is below `a(k, k)`.
inline void reflect(const Dense& a, int k, Number tau, const Dense& b, int column) {
  Number dot = b(k, column);
  for (int i = k + 1; i < a.rows; ++i) dot += std::conj(a(i, k)) * b(i, column);
  b.subtract(k, column, tau * dot);
  for (int i = k + 1; i < a.rows; ++i) b.subtract(i, column, tau * dot * a(i, k));
}

inline void factorise_qr(const Dense& a, const Dense& taus) {
  for (int k = 0; k < taus.rows; ++k) {
    double squares = 0;
    for (int i = k; i < a.rows; ++i) squares += std::norm(a(i, k));
    const Number alpha = a(k, k);
    const double beta = -std::copysign(std::sqrt(squares), alpha.real());
    taus.set(k, 0, squares == 0 ? 0.0 : (beta - alpha) / beta);
    if (squares == 0) continue;
    for (int i = k + 1; i < a.rows; ++i) a.set(i, k, a(i, k) / (alpha - beta));
    a.set(k, k, beta);
    for (int j = k + 1; j < a.columns; ++j) reflect(a, k, std::conj(taus(k, 0)), a, j);
  }
}

}  // namespace tenon::test::gpu
