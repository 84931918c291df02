#include <numbers>

#include <tenon/ops/numerics/fourier.hpp>
#include <tenon/ops/signal.hpp>

#include "core/limits.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/movement/movement.hpp"

namespace tenon {

template detail::Records detail::records(decltype(ops::signals)&);

namespace ops {
namespace {

using detail::cast;
using detail::formula;
using detail::part_of;
using detail::reshape;
using detail::Traced;

std::int64_t bins_of(std::int64_t length) { return length / 2 + 1; }
bool gives_real(const DFT& op) { return op.inverse && op.onesided; }

std::int64_t signal_length(const DFT& op, const Shape& x) {
  if (op.length > 0) return op.length;
  const std::int64_t size = x[op.axis].size();
  const std::int64_t length = gives_real(op) ? 2 * (size - 1) : size;
  require(length > 0, "the signal is empty");
  return length;
}

AnyValue real_positions(Graph& g, const Ints& shape) {
  return cast(detail::counting(g, shape), DType::f64);
}

/// From [..., 1 or 2] to [..., 1].
AnyValue as_complex(const AnyValue& x) {
  const AnyValue re = cast(part_of(x, -1, 0, 1), DType::c128);
  if (x.shape()[-1].size() == 1) return re;
  return formula([](Traced a, Traced b) { return math::complex(a.real(), b); }, re,
                 part_of(x, -1, 1, 1));
}

}  // namespace

void DFT::infer(Inference& types) const {
  Shape y = types.input(0);
  require(y.axis(axis) < y.rank() - 1, "the last axis holds parts, and cannot be transformed");
  require(y[-1].admits(1) || y[-1].admits(2), "the last axis must have size 1 or 2");
  require(inverse || !onesided || y[-1].admits(1), "only a real signal has a one-sided spectrum");
  y[-1] = gives_real(*this) ? 1 : 2;
  y[axis] = Dim();
  types.refine_output(0, y);
  const std::int64_t n = signal_length(*this, types.input(0));
  y[axis] = onesided && !inverse ? bins_of(n) : n;
  types.refine_output(0, y);
}

/// In double precision, so that a strong bin does not bury weak ones in its rounding errors.
AnyValue DFT::compose(AnyValue x) const {
  Graph& g = x.graph();
  const std::int64_t n = signal_length(*this, x.shape());
  // The parts keep their axis, so `axis` means the same for z.
  AnyValue z = onesided && !inverse ? cast(x, DType::f64) : as_complex(x);
  const auto transform = [&]<class D>(D /*kind*/) { return g.add(D{{axis}, {n}}, z); };
  if (gives_real(*this)) return cast(transform(IRFFT{}), x.dtype());
  z = onesided ? transform(RFFT{}) : inverse ? transform(IFFT{}) : transform(FFT{});

  const Traced value = Traced::input(0, DType::c128);
  const auto stored = [&](const Traced& part) {
    return detail::add_formula(g, x.dtype(), part, {&z, 1});
  };
  return g.add(Concat{-1}, stored(value.real()), stored(value.imag()));
}

AnyValue STFT::compose(AnyValue x, AnyValue window) const {
  Graph& g = x.graph();
  if (x.shape().rank() == 2) x = g.add(Unsqueeze{{2}}, x);
  require(x.shape().rank() == 3, "the signal must have 2 or 3 axes");
  const std::int64_t size = x.shape()[1].size();
  const std::int64_t n = length > 0 ? length : window ? window.shape()[0].size() : size;
  require(!window || window.shape().admits({n}), "the window must have the frames' length, ", n);
  require(n <= size, "a frame of ", n, " does not fit a signal of ", size);

  const AnyValue starts = detail::counting(g, {(size - n) / step + 1, 1}, step);
  AnyValue frames =
      g.add(Gather{1}, cast(x, DType::f64), formula(std::plus{}, starts, detail::counting(g, {n})));
  if (window) frames = formula(std::multiplies{}, frames, reshape(window, {n, 1}));
  return cast(g.add(DFT{.onesided = onesided}, frames), x.dtype());
}

AnyValue CosineWindow::compose(AnyValue x) const {
  const std::int64_t size = x.shape()[-1].size();
  const double step = 2 * std::numbers::pi /
                      static_cast<double>(std::max<std::int64_t>(periodic ? size : size - 1, 1));
  detail::check_table(x.graph().registry().limits(), DType::f64, {size});
  std::vector<double> window(size);
  for (std::int64_t i = 0; i < size; ++i) {
    for (int k = 0; k < coefficients.size(); ++k) {
      window[i] +=
          (k % 2 == 0 ? 1 : -1) * coefficients[k] * std::cos(step * static_cast<double>(k * i));
    }
  }
  const Tensor weights = Tensor::of({size}, window).cast(detail::compute_type(x.dtype()));
  return formula(std::multiplies{}, x, x.graph().constant(weights));
}

AnyValue MelWeightMatrix::compose(AnyValue low, AnyValue high) const {
  Graph& g = low.graph();
  // Mels are proportional to this logarithm, and only their even spacing matters.
  const auto corner = [&](Traced number, Traced from, Traced to) {
    const Traced first = math::log1p(from.cast(DType::f64) / 700);
    const Traced last = math::log1p(to.cast(DType::f64) / 700);
    const Traced hertz = math::where(
        number == 0, from, 700 * math::expm1(first + number * (last - first) / (bands + 2)));
    return math::floor(hertz * (length + 1) / sample_rate);
  };
  const auto triangle = [](Traced bin, Traced left, Traced peak, Traced right) {
    const Traced width = math::where(bin < peak, peak - left, right - peak);
    return math::max(1 - math::abs(bin - peak) / math::max(width, 1), 0);
  };
  const AnyValue corners = formula(corner, real_positions(g, {bands + 2}), low, high);
  return cast(
      formula(triangle, real_positions(g, {bins_of(length), 1}), part_of(corners, 0, 0, bands),
              part_of(corners, 0, 1, bands), part_of(corners, 0, 2, bands)),
      low.dtype());
}

}  // namespace ops
}  // namespace tenon
