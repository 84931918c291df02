/// The gradients of the factorisations, in operators that have gradients themselves. In the
/// comments, dX is the gradient of X, X' is its conjugate transpose, and ∘ multiplies elementwise.

#include <tenon/ops/complex.hpp>
#include <tenon/ops/linear.hpp>
#include <tenon/ops/numerics/linalg.hpp>
#include <tenon/ops/operators.hpp>
#include <tenon/ops/reduction.hpp>

#include "ops/elementwise/formula.hpp"
#include "ops/movement/movement.hpp"

namespace tenon::ops {
namespace {

using detail::formula;
using detail::Traced;

AnyValue conjugate(const AnyValue& x) {
  return is_complex(x.dtype()) ? x.graph().add(Conj{}, x) : x;
}
AnyValue adjoint_of(const AnyValue& x) { return detail::move_axis(conjugate(x), -1, -2); }
AnyValue hermitian_part(const AnyValue& x) { return (x + adjoint_of(x)) * 0.5; }

/// a b, a' b and a b'
AnyValue times(const AnyValue& a, const AnyValue& b) { return a.graph().add(MatMul{}, a, b); }
AnyValue adjoint_times(const AnyValue& a, const AnyValue& b) {
  return a.graph().add(MatMul{.transpose_a = true}, conjugate(a), b);
}
AnyValue times_adjoint(const AnyValue& a, const AnyValue& b) {
  return a.graph().add(MatMul{.transpose_b = true}, a, conjugate(b));
}

// Vectors as matrices of one row or one column.
AnyValue as_row(const AnyValue& x) { return x.graph().add(Unsqueeze{{-2}}, x); }
AnyValue as_column(const AnyValue& x) { return x.graph().add(Unsqueeze{{-1}}, x); }

AnyValue row_numbers(const AnyValue& x) { return detail::counting(x.graph(), {x.shape()[-2], 1}); }

/// `body(element, depth, others...)` for each element, where `depth` is how far below the diagonal
/// it lies.
template <class Body, class... Others>
AnyValue by_diagonals(const Body& body, const AnyValue& x, const Others&... others) {
  const auto placed = [&](Traced element, Traced row, Traced column, auto... rest) {
    return body(element, row - column, rest...);
  };
  return formula(placed, x, row_numbers(x), detail::counting(x.graph(), {x.shape()[-1]}),
                 others...);
}

/// The lower triangle, with half of the diagonal.
AnyValue lower_half(const AnyValue& x) {
  const auto body = [](Traced each, Traced depth) {
    return math::where(depth > 0, each, math::where(depth == 0, each * 0.5, 0));
  };
  return by_diagonals(body, x);
}

/// For X = solve(A, B): dB = solve(A', dX), and dA = -dB X'. With `is_adjoint`, A' took A's place.
template <class SolveAdjoint>
std::vector<AnyValue> system_gradients(const Backward& node, bool is_adjoint,
                                       const SolveAdjoint& solve_adjoint) {
  const bool is_vector = node.input(1).shape().rank() == 1;
  const auto as_matrix = [&](const AnyValue& each) { return is_vector ? as_column(each) : each; };
  const AnyValue x = as_matrix(node.output());
  const AnyValue db = solve_adjoint(as_matrix(node.gradient()));
  AnyValue da;
  if (node.wants(0)) da = is_adjoint ? times_adjoint(x, -db) : times_adjoint(-db, x);
  return {da, is_vector ? node.graph().add(Squeeze{{-1}}, db) : db};
}

/// For A = Q R with a square R: dA = (dQ + Q M) R'^-1, where M is the Hermitian matrix with the
/// lower triangle of R dR' - dQ' Q.
AnyValue tall_qr_gradient(const AnyValue& q, const AnyValue& r, const AnyValue& dq,
                          const AnyValue& dr) {
  const AnyValue half = lower_half(times_adjoint(r, dr) - adjoint_times(dq, q));
  const AnyValue b = dq + times(q, half + adjoint_of(half));
  return adjoint_of(
      q.graph().add(SolveTriangular{.lower = false, .check = false}, r, adjoint_of(b)));
}

/// Divides by eigenvalues or singular values, and by their sums and differences. A divisor that is
/// lost in rounding gives NaN, unless there is nothing to divide.
class Spectrum {
 public:
  explicit Spectrum(const AnyValue& values) : values_(values), row_(as_row(values)) {
    const double epsilon = values.dtype() == DType::f32 ? 0x1p-23 : 0x1p-52;
    const auto noise = [&](Traced value) { return math::abs(value) * (8 * epsilon); };
    noise_ = values.graph().add(ReduceMax{{-1}}, formula(noise, row_));
  }

  const AnyValue& row() const { return row_; }
  AnyValue column() const { return as_column(values_); }

  AnyValue divided(const AnyValue& x, const AnyValue& divisor) const {
    const auto quotient = [](Traced a, Traced b, Traced noise) {
      const Traced lost = math::where(a == 0, 0, a * std::numeric_limits<double>::quiet_NaN());
      return math::where(math::abs(b) <= noise, lost, a / b);
    };
    return formula(quotient, x, divisor, noise_);
  }

  /// F ∘ x, where F[i, j] = 1 / (value[j] - value[i]) off the diagonal, and 0 on it.
  AnyValue over_gaps(const AnyValue& x) const {
    const auto off_diagonal = [](Traced each, Traced depth) {
      return math::where(depth == 0, 0, each);
    };
    return divided(by_diagonals(off_diagonal, x), row_ - column());
  }

 private:
  AnyValue values_;
  AnyValue row_;
  AnyValue noise_;
};

/// For each column of complex vectors, the slope of the loss as its phase turns.
AnyValue slope_of_phase(const AnyValue& vectors, const AnyValue& gradient) {
  Graph& g = vectors.graph();
  return g.add(ReduceSum{{-2}}, g.add(Imag{}, conjugate(vectors) * gradient));
}

/// The kernels turn each complex vector until its largest element is real. This adds what that does
/// to the gradient, after which the loss no longer depends on the phase.
AnyValue with_fixed_phase(const AnyValue& vectors, const AnyValue& gradient,
                          const AnyValue& slope) {
  Graph& g = vectors.graph();
  if (vectors.shape()[-2].extent() == 0) return gradient;
  const AnyValue real = g.add(Real{}, vectors);
  const auto body = [](Traced d, Traced element, Traced turn, Traced row, Traced largest) {
    return math::complex(d.real(), d.imag() - math::where(row == largest, turn / element, 0));
  };
  return formula(body, gradient, real, slope, row_numbers(vectors), g.add(ArgMax{-2}, real));
}

AnyValue plus_diagonal(const AnyValue& x, const AnyValue& row) {
  const auto body = [](Traced each, Traced depth, Traced added) {
    return each + math::where(depth == 0, added, 0);
  };
  return by_diagonals(body, x, row);
}

/// The vectors, each times its own number.
AnyValue scaled_columns(const AnyValue& vectors, const AnyValue& row) {
  return formula(std::multiplies{}, vectors, row);
}

/// One side's share in the gradient of an SVD, for the vectors W of that side. With J = W' dW and
/// G = F ∘ J, it is W (G + G') S / (s[i] + s[j]), plus the part of dW outside W's span, over S.
AnyValue singular_side(const Spectrum& spectrum, const AnyValue& w, const AnyValue& dw) {
  const AnyValue j = adjoint_times(w, dw);
  const AnyValue g = spectrum.over_gaps(j);
  AnyValue core = spectrum.divided(scaled_columns(g + adjoint_of(g), spectrum.row()),
                                   spectrum.row() + spectrum.column());
  if (is_complex(w.dtype())) {
    const auto phase = [](Traced each, Traced depth) {
      return math::complex(0, math::where(depth == 0, each.imag() * 0.5, 0));
    };
    core = core + spectrum.divided(by_diagonals(phase, j), spectrum.row());
  }
  const AnyValue inside = times(w, core);
  if (w.shape()[-2].extent() == w.shape()[-1].extent()) return inside;
  return inside + spectrum.divided(dw - times(w, j), spectrum.row());
}

}  // namespace

/// dA is the Hermitian part of L'^-1 P L^-1, where P is the lower half of L' dL.
std::vector<AnyValue> Cholesky::gradient(const Backward& node) const {
  Graph& g = node.graph();
  const AnyValue l = node.output();
  const SolveTriangular undo{.adjoint = true, .check = false};
  const AnyValue left = g.add(undo, l, lower_half(adjoint_times(l, node.gradient())));
  return {hermitian_part(g.add(undo, l, adjoint_of(left)))};
}

std::vector<AnyValue> Solve::gradient(const Backward& node) const {
  return system_gradients(node, false, [&](const AnyValue& dx) -> AnyValue {
    return node.graph().add(*this, adjoint_of(node.input(0)), dx);
  });
}

std::vector<AnyValue> SolveTriangular::gradient(const Backward& node) const {
  std::vector<AnyValue> found =
      system_gradients(node, adjoint, [&](const AnyValue& dx) -> AnyValue {
        return node.graph().add(SolveTriangular{lower, !adjoint, unit_diagonal, check},
                                node.input(0), dx);
      });
  const auto where_read = [&](Traced each, Traced depth) {
    return math::where((lower ? depth : -depth) >= (unit_diagonal ? 1 : 0), each, 0);
  };
  if (found[0]) found[0] = by_diagonals(where_read, found[0]);
  return found;
}

std::vector<AnyValue> QR::gradient(const Backward& node) const {
  const AnyValue q = node.output(0);
  const AnyValue r = node.output(1);
  const Size rows = node.input().shape()[-2].extent();
  const Size columns = node.input().shape()[-1].extent();
  if (rows >= columns) return {tall_qr_gradient(q, r, node.gradient(0), node.gradient(1))};

  // A = [X Y] and R = [U V], where X = Q U is square, and V = Q' Y.
  const auto left = [&](const AnyValue& x) { return detail::part_of(x, -1, 0, rows); };
  const auto right = [&](const AnyValue& x) {
    return detail::part_of(x, -1, rows, columns - rows);
  };
  const AnyValue dv = right(node.gradient(1));
  const AnyValue dq = node.gradient(0) + times_adjoint(right(node.input()), dv);
  const AnyValue dx = tall_qr_gradient(q, left(r), dq, left(node.gradient(1)));
  return {node.graph().add(Concat{-1}, dx, times(q, dv))};
}

/// dA is the Hermitian part of V (diag(dw) + F ∘ (V' dV)) V'.
std::vector<AnyValue> Eigh::gradient(const Backward& node) const {
  const AnyValue v = node.output(1);
  const AnyValue dw = as_row(node.gradient(0));
  if (!node.has_gradient(1)) return {times_adjoint(scaled_columns(v, dw), v)};
  AnyValue dv = node.gradient(1);
  if (is_complex(v.dtype())) dv = with_fixed_phase(v, dv, slope_of_phase(v, dv));
  const AnyValue core = plus_diagonal(Spectrum(node.output(0)).over_gaps(adjoint_times(v, dv)), dw);
  return {times_adjoint(times(v, hermitian_part(core)), v)};
}

/// dA = (U diag(ds) + U's share) V' + U (V's share)'.
std::vector<AnyValue> SVD::gradient(const Backward& node) const {
  const AnyValue u = node.output(0);
  const AnyValue vh = node.output(2);
  const AnyValue of_values = scaled_columns(u, as_row(node.gradient(1)));
  if (!node.has_gradient(0) && !node.has_gradient(2)) return {times(of_values, vh)};
  const AnyValue v = adjoint_of(vh);
  const AnyValue dv = adjoint_of(node.gradient(2));
  AnyValue du = node.gradient(0);
  if (is_complex(u.dtype()))
    du = with_fixed_phase(u, du, slope_of_phase(u, du) + slope_of_phase(v, dv));
  const Spectrum spectrum(node.output(1));
  return {times(of_values + singular_side(spectrum, u, du), vh) +
          times_adjoint(u, singular_side(spectrum, v, dv))};
}

}  // namespace tenon::ops
