#pragma once

/// Eigenvalues and singular values by Jacobi's rotations. Vectors get an odd phase, since NVIDIA
/// promises none.

#include <algorithm>
#include <numeric>

#include "dense.hpp"

namespace tenon::test::gpu {

using Column = std::vector<Number>;
using Columns = std::vector<Column>;

inline Number dot(const Column& a, const Column& b) {
  Number sum;
  for (std::size_t i = 0; i < a.size(); ++i) sum += std::conj(a[i]) * b[i];
  return sum;
}

inline Columns identity(int size) {
  Columns columns(size, Column(size));
  for (int i = 0; i < size; ++i) columns[i][i] = 1;
  return columns;
}

/// Rotates pairs of columns of `v`, and of `av` with them, until `left^H av` is diagonal. `left` is
/// one of the two. Returns whether that came about.
inline bool diagonalise(const Columns& left, Columns& av, Columns& v) {
  double scale = 0;
  for (const Column& column : av) scale += dot(column, column).real();
  const bool is_gram = &left == &av;
  for (int sweep = 0; sweep < 100; ++sweep) {
    bool is_diagonal = true;
    for (std::size_t q = 1; q < v.size(); ++q) {
      for (std::size_t p = 0; p < q; ++p) {
        const double first = dot(left[p], av[p]).real();
        const double second = dot(left[q], av[q]).real();
        const Number off = dot(left[p], av[q]);
        const double size = is_gram ? std::sqrt(first * second) + 1e-30 * scale : std::sqrt(scale);
        if (std::abs(off) <= 1e-15 * size) continue;
        is_diagonal = false;
        const double angle = std::atan(2 * std::abs(off) / (second - first)) / 2;
        const Number sine = std::sin(angle) * off / std::abs(off);
        for (Columns* each : {&av, &v}) {
          for (std::size_t i = 0; i < (*each)[p].size(); ++i) {
            const Number x = (*each)[p][i];
            const Number y = (*each)[q][i];
            (*each)[p][i] = std::cos(angle) * x - std::conj(sine) * y;
            (*each)[q][i] = sine * x + std::cos(angle) * y;
          }
        }
      }
    }
    if (is_diagonal) return true;
  }
  return false;
}

inline std::vector<int> ascending(const std::vector<double>& values) {
  std::vector<int> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int i) { return values[i]; });
  return order;
}

inline void write_column(const Column& column, const Dense& to, int j) {
  const Number phase = to.parts == 2 ? std::polar(1.0, j + 1.0) : j % 2 == 0 ? -1.0 : 1.0;
  for (int i = 0; i < to.rows; ++i) to.set(i, j, column[i] * phase);
}

/// Reads the lower triangle, and overwrites the matrix with the vectors. Returns `info`.
inline int find_eigenvalues(const Dense& a, double* values) {
  Columns av = identity(a.rows);
  Columns v = av;
  for (int j = 0; j < a.rows; ++j) {
    for (int i = j; i < a.rows; ++i) av[i][j] = std::conj(av[j][i] = a(i, j));
  }
  if (!diagonalise(v, av, v)) return a.rows + 1;
  std::vector<double> found(a.rows);
  for (int j = 0; j < a.rows; ++j) found[j] = dot(v[j], av[j]).real();
  for (int j = 0; const int from : ascending(found)) {
    values[j] = found[from];
    write_column(v[from], a, j++);
  }
  return 0;
}

/// Adds the part of a vector that is orthogonal to a basis, if much of it is.
inline void extend(Columns& basis, Column vector) {
  const double before = dot(vector, vector).real();
  for (int turn = 0; turn < 2; ++turn) {
    for (const Column& known : basis) {
      const Number along = dot(known, vector);
      for (std::size_t i = 0; i < vector.size(); ++i) vector[i] -= along * known[i];
    }
  }
  const double after = dot(vector, vector).real();
  if (!(after > 1e-6 * before)) return;
  for (Number& each : vector) each /= std::sqrt(after);
  basis.push_back(vector);
}

/// For a matrix that is no wider than it is tall, which it destroys. Returns `info`.
inline int find_singular_values(const Dense& a, double* values, const Dense& u, const Dense& v) {
  Columns av(a.columns, Column(a.rows));
  for (int j = 0; j < a.columns; ++j) {
    for (int i = 0; i < a.rows; ++i) {
      av[j][i] = a(i, j);
      a.set(i, j, NAN);
    }
  }
  Columns right = identity(a.columns);
  if (!diagonalise(av, av, right)) return a.columns + 1;
  std::vector<double> negated(a.columns);
  for (int j = 0; j < a.columns; ++j) negated[j] = -std::sqrt(dot(av[j], av[j]).real());
  Columns left;
  for (int j = 0; const int from : ascending(negated)) {
    values[j] = -negated[from];
    if (values[j] > 1e-14 * values[0]) extend(left, av[from]);
    write_column(right[from], v, j++);
  }
  for (const Column& unit : identity(a.rows)) {
    if (std::ssize(left) < u.columns) extend(left, unit);
  }
  for (int j = 0; j < u.columns; ++j) write_column(left[j], u, j);
  return 0;
}

}  // namespace tenon::test::gpu
