/// The singular value decomposition. It takes as long to compile as the other factorisations
/// together.

#include "ops/numerics/eigen.hpp"

namespace tenon::detail::dense {
namespace {

template <class S>
bool is_product(const Matrix<S>& left, const Matrix<S>& right, Matrix<S> expected,
                double tolerance) {
  expected.noalias() -= left * right;
  const auto is_small = [&](S error) { return std::abs(error) <= tolerance; };
  return std::all_of(expected.data(), expected.data() + expected.size(), is_small);
}

template <class S>
bool decomposes(const Eigen::BDCSVD<Matrix<S>>& factors, const Matrix<S>& a) {
  if (factors.info() != Eigen::Success) return false;
  const double tolerance = 0x1p-50 * static_cast<double>(a.rows() + a.cols());
  const Matrix<S>& u = factors.matrixU();
  const Matrix<S> vh = factors.matrixV().adjoint();
  const Matrix<S> identity = Matrix<S>::Identity(u.cols(), u.cols());
  const Eigen::VectorXd& values = factors.singularValues();
  return is_product<S>(u * values.asDiagonal(), vh, a, tolerance * values[0]) &&
         is_product<S>(u.adjoint(), u, identity, tolerance) &&
         is_product<S>(vh, factors.matrixV(), identity, tolerance);
}

/// Eigen 3.4.0's divide and conquer reports success with wrong factors for some matrices of low
/// rank. So its result is checked, and Jacobi's much slower method takes over if it is wrong.
template <class S>
Outcome svd_of(const Matrix<S>& a, const Stored& left, const Stored& values, const Stored& right) {
  if (!is_finite(a)) return Outcome::not_finite;
  constexpr unsigned thin = Eigen::ComputeThinU | Eigen::ComputeThinV;
  // Matrices with fewer columns get Jacobi's method at once.
  constexpr int least_divided = 16;
  Eigen::BDCSVD<Matrix<S>> factors;
  factors.setSwitchSize(least_divided);
  factors.compute(a, thin);
  if (a.cols() >= least_divided && !decomposes(factors, a)) {
    factors.setSwitchSize(std::numeric_limits<int>::max());
    factors.compute(a, thin);
  }
  if (factors.info() != Eigen::Success) return Outcome::no_convergence;
  Matrix<S> u = factors.matrixU();
  Matrix<S> v = factors.matrixV();
  for (Eigen::Index j = 0; j < u.cols(); ++j) v.col(j) *= fix_phase(u, j);
  write(left, u);
  write<double>(values, factors.singularValues());
  write<S>(right, v.adjoint());
  return Outcome::done;
}

}  // namespace

Outcome svd(const Stored& a, const Stored& u, const Stored& s, const Stored& vh) {
  return is_complex(a.dtype) ? svd_of(read<c128>(a), u, s, vh) : svd_of(read<double>(a), u, s, vh);
}

}  // namespace tenon::detail::dense
