#pragma once

/// Configures Eigen, and moves matrices to it and back.
///
/// Eigen works on copies in double precision. It must copy in any case, and compiling it for single
/// precision too would double its code. So `S` is always `double` or `c128`.

// Under another name, the linker cannot confuse it with a copy in the user's program, which may be
// compiled for other vectors and so align its memory differently.
#define Eigen tenon_eigen
#define EIGEN_DONT_PARALLELIZE
#define EIGEN_MPL2_ONLY
#define EIGEN_NO_DEBUG
#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <Eigen/LU>
#include <Eigen/QR>
#include <Eigen/SVD>

#include "ops/numerics/factorisations.hpp"

namespace tenon::detail::dense {

template <class S>
using Matrix = Eigen::Matrix<S, Eigen::Dynamic, Eigen::Dynamic>;

inline bool is_single(const Stored& stored) { return real_type(stored.dtype) == DType::f32; }

template <class S, class Visit>
void for_each_element(const Stored& stored, const Visit& visit) {
  const auto walk = [&](auto* element) {
    for (std::int64_t i = 0; i < stored.rows; ++i) {
      for (std::int64_t j = 0; j < stored.columns; ++j) visit(*element++, i, j);
    }
  };
  using Single = std::conditional_t<std::is_same_v<S, double>, float, c64>;
  if (is_single(stored)) return walk(reinterpret_cast<Single*>(stored.data));
  walk(reinterpret_cast<S*>(stored.data));
}

template <class S>
Matrix<S> read(const Stored& stored) {
  Matrix<S> matrix(stored.rows, stored.columns);
  for_each_element<S>(stored,
                      [&](const auto& element, auto i, auto j) { matrix(i, j) = S(element); });
  return matrix;
}

template <class S>
void write(const Stored& stored, const Matrix<S>& matrix) {
  for_each_element<S>(stored,
                      [&]<class T>(T& element, auto i, auto j) { element = T(matrix(i, j)); });
}

template <class S>
bool is_finite(const Matrix<S>& matrix) {
  const auto test = [](S x) { return std::isfinite(std::real(x)) && std::isfinite(std::imag(x)); };
  return std::all_of(matrix.data(), matrix.data() + matrix.size(), test);
}

template <class S>
Matrix<S> hermitian_part(const Matrix<S>& a) {
  return 0.5 * a + 0.5 * a.adjoint();
}

/// The number of magnitude 1 that turns `x` onto the positive reals.
template <class S>
S turn_to_positive(S x) {
  return x == S(0) ? S(1) : Eigen::numext::conj(x) / std::abs(x);
}

/// Makes the largest element of a column real and positive, and returns the factor that did it.
template <class S>
S fix_phase(Matrix<S>& vectors, Eigen::Index column) {
  Eigen::Index largest = 0;
  for (Eigen::Index i = 1; i < vectors.rows(); ++i) {
    if (std::norm(vectors(i, column)) > std::norm(vectors(largest, column))) largest = i;
  }
  const S turn = turn_to_positive(vectors(largest, column));
  vectors.col(column) *= turn;
  vectors(largest, column) = std::real(vectors(largest, column));
  return turn;
}

}  // namespace tenon::detail::dense
