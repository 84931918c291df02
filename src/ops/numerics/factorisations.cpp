#include "ops/numerics/eigen.hpp"

namespace tenon::detail::dense {
namespace {

/// Scales each row or column by the power of two that brings its largest element near 1, which
/// rounds nothing. Returns the factors.
template <class S>
Eigen::VectorXd equilibrate(Matrix<S>& a, bool by_columns) {
  Eigen::VectorXd scales = Eigen::VectorXd::Zero(by_columns ? a.cols() : a.rows());
  const auto for_each_with_scale = [&](const auto& visit) {
    for (Eigen::Index j = 0; j < a.cols(); ++j) {
      for (Eigen::Index i = 0; i < a.rows(); ++i) visit(a(i, j), scales[by_columns ? j : i]);
    }
  };
  for_each_with_scale([](S x, double& largest) {
    largest = std::max({largest, std::abs(std::real(x)), std::abs(std::imag(x))});
  });
  constexpr int limit = 1000;
  for (double& each : scales) {
    each = each > 0 ? std::ldexp(1.0, -std::clamp(std::ilogb(each), -limit, limit)) : 1;
  }
  for_each_with_scale([](S& x, double scale) { x *= scale; });
  return scales;
}

template <class S>
bool has_zero_on_diagonal(const Matrix<S>& a) {
  return (a.diagonal().array() == S(0)).any();
}

template <class S>
Outcome cholesky_of(const Matrix<S>& a, const Stored& result) {
  if (!is_finite(a)) return Outcome::not_finite;
  const Eigen::LLT<Matrix<S>> factors(hermitian_part(a));
  const Matrix<S> l = factors.matrixL();
  if (factors.info() != Eigen::Success || !is_finite(l)) return Outcome::indefinite;
  write(result, l);
  return Outcome::done;
}

/// Rounding seldom leaves a singular matrix with a pivot of exactly 0, so this estimates the
/// condition number. It scales rows and columns first, or mere units could make that large.
template <class S>
Outcome solve_by_lu(Matrix<S> a, const Stored& b, const Stored& result) {
  if (!is_finite(a)) return Outcome::not_finite;
  const Eigen::VectorXd rows = equilibrate(a, false);
  const Eigen::VectorXd columns = equilibrate(a, true);
  const Eigen::PartialPivLU<Matrix<S>> factors(a);
  const double epsilon = is_single(result) ? 0x1p-23 : 0x1p-52;
  if (has_zero_on_diagonal(factors.matrixLU()) || !(factors.rcond() >= epsilon)) {
    return Outcome::singular;
  }
  const Matrix<S> x = factors.solve(Matrix<S>(rows.asDiagonal() * read<S>(b)));
  write<S>(result, columns.asDiagonal() * x);
  return Outcome::done;
}

template <class S>
Outcome substitute(Triangle form, Matrix<S> a, const Stored& b, const Stored& result) {
  // Reversing both axes makes an upper triangle of a lower one, so one solver serves.
  const bool is_lower = form.lower != form.adjoint;
  if (form.adjoint) a = a.adjoint().eval();
  if (is_lower) std::reverse(a.data(), a.data() + a.size());
  a.template triangularView<Eigen::StrictlyLower>().setZero();
  if (form.unit_diagonal) a.diagonal().setOnes();
  if (!is_finite(a)) return Outcome::not_finite;
  if (has_zero_on_diagonal(a)) return Outcome::singular;

  // That reverses the order of the right-hand sides too, which does no harm.
  Matrix<S> x = read<S>(b);
  if (is_lower) std::reverse(x.data(), x.data() + x.size());
  a.template triangularView<Eigen::Upper>().solveInPlace(x);
  if (is_lower) std::reverse(x.data(), x.data() + x.size());
  write(result, x);
  return Outcome::done;
}

template <class S>
Outcome qr_of(Matrix<S> a, const Stored& orthonormal, const Stored& triangular) {
  if (!is_finite(a)) return Outcome::not_finite;
  // A reflection squares a column, which must neither overflow nor vanish.
  const Eigen::VectorXd scales = equilibrate(a, true);
  const Eigen::HouseholderQR<Matrix<S>> factors(a);
  const Eigen::Index k = std::min(a.rows(), a.cols());
  Matrix<S> q = Matrix<S>::Identity(a.rows(), k);
  factors.householderQ().applyThisOnTheLeft(q);
  Matrix<S> r = Matrix<S>::Zero(k, a.cols());
  for (Eigen::Index i = 0; i < k; ++i) {
    const S turn = turn_to_positive(factors.matrixQR()(i, i));
    q.col(i) *= Eigen::numext::conj(turn);
    for (Eigen::Index j = i; j < a.cols(); ++j)
      r(i, j) = factors.matrixQR()(i, j) * turn / scales[j];
    r(i, i) = std::real(r(i, i));
  }
  write(orthonormal, q);
  write(triangular, r);
  return Outcome::done;
}

template <class S>
Outcome eigh_of(const Matrix<S>& a, const Stored& values, const Stored& vectors) {
  if (!is_finite(a)) return Outcome::not_finite;
  const Eigen::SelfAdjointEigenSolver<Matrix<S>> solver(hermitian_part(a));
  if (solver.info() != Eigen::Success) return Outcome::no_convergence;
  Matrix<S> columns = solver.eigenvectors();
  for (Eigen::Index j = 0; j < columns.cols(); ++j) fix_phase(columns, j);
  write<double>(values, solver.eigenvalues());
  write(vectors, columns);
  return Outcome::done;
}

}  // namespace

Outcome cholesky(const Stored& a, const Stored& l) {
  return is_complex(a.dtype) ? cholesky_of(read<c128>(a), l) : cholesky_of(read<double>(a), l);
}

Outcome solve(const Stored& a, const Stored& b, const Stored& x) {
  return is_complex(a.dtype) ? solve_by_lu(read<c128>(a), b, x)
                             : solve_by_lu(read<double>(a), b, x);
}

Outcome solve_triangular(Triangle form, const Stored& a, const Stored& b, const Stored& x) {
  return is_complex(a.dtype) ? substitute(form, read<c128>(a), b, x)
                             : substitute(form, read<double>(a), b, x);
}

Outcome qr(const Stored& a, const Stored& q, const Stored& r) {
  return is_complex(a.dtype) ? qr_of(read<c128>(a), q, r) : qr_of(read<double>(a), q, r);
}

Outcome eigh(const Stored& a, const Stored& values, const Stored& vectors) {
  return is_complex(a.dtype) ? eigh_of(read<c128>(a), values, vectors)
                             : eigh_of(read<double>(a), values, vectors);
}

}  // namespace tenon::detail::dense
