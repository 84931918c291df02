#include <tenon/ops/numerics/fourier.hpp>

#include "ops/elementwise/formula.hpp"
#include "ops/movement/movement.hpp"
#include "ops/movement/open_sizes.hpp"

namespace tenon {

template detail::Records detail::records(decltype(ops::fourier)&);

namespace {

using detail::Traced;

DType complex_type(DType dtype) {
  return detail::real_type(dtype) == DType::f32 ? DType::c64 : DType::c128;
}

/// Refines the output's type from the input's, if that is known yet.
void infer_fourier_type(Inference& types, bool gives_real) {
  if (const std::optional<DType> x = types.input_type(0).dtype) {
    types.refine_output_type(0, {gives_real ? detail::real_type(*x) : complex_type(*x)});
  }
}

/// The number of points of the signal, given the size of a transform's input.
Size points_of(const Dim& size, bool from_half, bool odd) {
  const Size points = from_half ? 2 * size.extent() - (odd ? 1 : 2) : size.extent();
  require(is_at_least(points, 1).value_or(true), "the signal is empty");
  return points;
}

}  // namespace

void ops::AxisFFT::infer(Inference& types) const {
  infer_fourier_type(types, onesided && inverse);
  const bool takes_real = onesided && !inverse;
  if (const std::optional<DType> x = types.input_type(0).dtype) {
    require(is_complex(*x) != takes_real, "x must be ", takes_real ? "real" : "complex", ", got ",
            *x);
  }
  if (!onesided) types.same_shape(0, 0);
  if (!types.same_rank(0, 0)) return;
  Shape y = types.input(0);
  const Size points = points_of(y[axis], onesided && inverse, odd);
  y[axis] = takes_real ? points / 2 + 1 : points;
  types.refine_output(0, y);
}

/// The adjoint is the transform in the other direction, with the same factor.
std::vector<AnyValue> ops::AxisFFT::gradient(const Backward& node) const {
  Graph& g = node.graph();
  AxisFFT adjoint{.axis = axis, .inverse = !inverse, .onesided = onesided, .norm = norm};
  if (norm == FourierNorm::backward) adjoint.norm = FourierNorm::forward;
  if (norm == FourierNorm::forward) adjoint.norm = FourierNorm::backward;
  if (!onesided) return {g.add(adjoint, node.gradient())};

  // The inverse counts a bin twice, for its mirror image, unless it is its own.
  const Size points = (inverse ? node.output() : node.input()).shape()[axis].extent();
  const auto weighted = [&](const AnyValue& bins, double factor) {
    const auto body = [&](Traced bin, Traced k, Traced n) {
      return math::where(k == 0 || 2 * k == n, bin, bin * factor);
    };
    const Shape shape = bins.shape();
    return detail::formula(body, bins, detail::positions_along(g, shape, shape.axis(axis)),
                           detail::size_value(g, points));
  };
  if (inverse) return {weighted(g.add(adjoint, node.gradient()), 2)};
  adjoint.odd = points % 2 == 1;
  return {g.add(adjoint, weighted(node.gradient(), 0.5))};
}

namespace detail {

template <bool Inverse, bool Real>
void Fourier<Inverse, Real>::infer(Inference& types) const {
  infer_fourier_type(types, Real && Inverse);
  if (!Real && lengths.empty()) types.same_shape(0, 0);
  if (!types.same_rank(0, 0)) return;
  Shape y = types.input(0);
  const Ints named = resolve_axes(y, axes);
  require(!named.empty(), "a scalar has no axis to transform");
  require(lengths.empty() || lengths.size() == named.size(), "there are ", lengths.size(),
          " lengths for ", named.size(), " axes");
  for (int i = 0; i < named.size(); ++i) {
    Dim& dim = y[named[i]];
    const bool is_half = Real && i + 1 == named.size();
    if (!lengths.empty()) {
      require(lengths[i] >= 1, "lengths must be at least 1, got ", lengths);
      dim = is_half && !Inverse ? lengths[i] / 2 + 1 : lengths[i];
    } else if (dim.has_extent()) {
      const Size points = points_of(dim, is_half && Inverse, false);
      if (is_half) dim = Inverse ? points : points / 2 + 1;
    } else if (is_half) {
      dim = Dim();
    }
  }
  types.refine_output(0, y);
}

template <bool Inverse, bool Real>
AnyValue Fourier<Inverse, Real>::compose(AnyValue x) const {
  const Ints named = resolve_axes(x.shape(), axes);
  if (!Real || Inverse) x = cast(x, complex_type(x.dtype()));
  // The one-sided step is the one that touches the real signal.
  for (int step = 0; step < named.size(); ++step) {
    const int i = Inverse ? step : named.size() - 1 - step;
    ops::AxisFFT along{named[i], Inverse, Real && i + 1 == named.size(), false, norm};
    if (!lengths.empty()) {
      const bool from_half = along.onesided && Inverse;
      along.odd = from_half && lengths[i] % 2 == 1;
      x = fitted_to(x, named[i], from_half ? lengths[i] / 2 + 1 : lengths[i]);
    }
    x = x.graph().add(along, x);
  }
  return x;
}

template struct Fourier<false, false>;
template struct Fourier<true, false>;
template struct Fourier<false, true>;
template struct Fourier<true, true>;

}  // namespace detail
}  // namespace tenon
