#include "ops/elementwise/quantisation.hpp"

#include <tenon/ops/convolution.hpp>
#include <tenon/ops/linear.hpp>
#include <tenon/ops/movement.hpp>
#include <tenon/ops/quantisation.hpp>
#include <tenon/ops/reduction.hpp>

#include "op/compact.hpp"
#include "op/lowering.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/reductions/per_channel.hpp"

namespace tenon {

template detail::Records detail::records(decltype(ops::quantisation)&);

namespace ops {
namespace {

using detail::Traced;

/// A scale or zero point, shaped to broadcast against x.
AnyValue spread(const AnyValue& each, const AnyValue& x, std::int64_t axis, std::int64_t block) {
  const Shape& shape = each.shape();
  if (shape.rank() <= 1 && shape.element_count() == 1) return detail::reshape(each, {});
  if (block == 0) {
    require(shape.admits({x.shape()[axis]}),
            "a scale or zero point must be a scalar or have shape [", x.shape()[axis], "], got ",
            shape);
    return detail::per_channel(each, x, axis);
  }
  Shape expected = x.shape();
  const std::int64_t size = expected[axis].size();
  expected[axis] = detail::ceil_div(size, block);
  require(shape.admits(expected), "a scale or zero point must have shape ", expected, ", got ",
          shape);
  const auto block_of = [&](detail::Traced position) { return position / block; };
  return x.graph().add(Gather{axis}, each,
                       detail::formula(block_of, detail::counting(x.graph(), {size})));
}

/// A vector, shaped to broadcast along an axis of x. Any other tensor broadcasts as it is.
AnyValue vector_along(const AnyValue& values, const AnyValue& x, std::int64_t axis) {
  if (values.shape().rank() != 1) return values;
  return values.shape()[0].is(1) ? detail::reshape(values, {})
                                 : detail::per_channel(values, x, axis);
}

/// x less its zero point, as floats, which have fast kernels. Sums of products of 8-bit integers
/// are exact in f64.
AnyValue less_zero_point(const AnyValue& x, const AnyValue& zero_point, std::int64_t axis,
                         DType dtype = DType::f64) {
  const AnyValue wide = detail::cast(x, dtype);
  return zero_point ? detail::formula(std::minus{}, wide, vector_along(zero_point, x, axis)) : wide;
}

}  // namespace

AnyValue Quantise::compose(AnyValue x, AnyValue scale, AnyValue zero_point) const {
  const std::array values{x, spread(scale, x, axis, block_size),
                          spread(zero_point, x, axis, block_size)};
  // A half value may arrive unrounded, in f32, so the formula itself rounds it.
  const auto load = [&](int i) {
    const DType own = values[i].dtype();
    return detail::is_half({own}) ? Traced::input(i, DType::f32).cast(own) : Traced::input(i, own);
  };
  const DType precision = detail::quotient_type(*this, x.dtype(), scale.dtype());
  const Traced quotient = (load(0).cast(precision) / load(1).cast(precision)).cast(precision);
  const DType dtype = zero_point.dtype();
  const bool is_whole = detail::compute_type(dtype) == DType::i64;
  // In f32, the sum is rounded only where it is far out of the range of a short integer.
  const bool fits_f32 = is_whole && bit_width(dtype) <= 16 && precision == DType::f32;
  Traced y = (is_whole ? math::round(quotient) : quotient).cast(fits_f32 ? DType::f32 : DType::f64);
  y += load(2);
  const auto [least, greatest] = detail::range_of(dtype);
  if (is_whole || saturate) y = math::clamp(y, least, greatest);
  return detail::add_formula(x.graph(), dtype, y, values);
}

AnyValue Dequantise::compose(AnyValue x, AnyValue scale, AnyValue zero_point) const {
  const AnyValue factor = detail::widened(spread(scale, x, axis, block_size));
  // Short integers and their differences are exact in f32, which is the quickest lane.
  const bool is_short = is_integer(x.dtype()) && bit_width(x.dtype()) <= 16;
  const auto shifted = [&](Traced factor, Traced code, Traced zero) {
    return ((is_short ? code.cast(DType::f32) : code) - zero) * factor;
  };
  const auto scaled = [](auto factor, auto code) { return code * factor; };
  const AnyValue y =
      zero_point ? detail::formula(shifted, factor, x, spread(zero_point, x, axis, block_size))
                 : detail::formula(scaled, factor, x);
  if (y.dtype() == scale.dtype()) return y;
  // With an explicit Cast, folding stores half weights in their own type.
  return x.graph().value({x.graph().add_node(Op(Cast{}).with_types({scale.dtype()}), {y})});
}

std::vector<AnyValue> QuantiseDynamically::compose(AnyValue x) const {
  Graph& g = x.graph();
  // As one row, x gives scalars even while its own rank is unknown.
  const AnyValue row = g.add(Reshape{{-1}}, x);
  const AnyValue least = g.add(ReduceMin{.keep_dims = false}, row);
  const AnyValue greatest = g.add(ReduceMax{.keep_dims = false}, row);
  const auto step = [](const Traced& least, const Traced& greatest) {
    const Traced range = math::max(greatest, 0) - math::min(least, 0);
    return math::where(range == 0, 1, range / 255);
  };
  const AnyValue scale = formula(step, least, greatest);
  const AnyValue below = formula([](auto least) { return -math::min(least, 0); }, least);
  const AnyValue zero = g.add(Quantise{}, below, scale, g.constant(Tensor(DType::u8, {})));
  return {g.add(Quantise{}, x, scale, zero), scale, zero};
}

AnyValue MatMulInteger::compose(AnyValue a, AnyValue b, AnyValue a_zero_point,
                                AnyValue b_zero_point) const {
  // Short sums, such as those over a head of attention, are exact in f32 too.
  constexpr std::int64_t exact_depth = (1 << 24) / (255 * 255);
  const Dim depth = a.shape().has_rank() ? a.shape()[-1] : Dim();
  const DType dtype = depth.known() && depth.size() <= exact_depth ? DType::f32 : DType::f64;
  const AnyValue left = less_zero_point(a, a_zero_point, -2, dtype);
  const AnyValue right = less_zero_point(b, b_zero_point, -1, dtype);
  return detail::cast(a.graph().add(MatMul{}, left, right), DType::i32);
}

AnyValue ConvInteger::compose(AnyValue x, AnyValue weights, AnyValue x_zero_point,
                              AnyValue weights_zero_point) const {
  const Conv conv{kernel, strides, dilations, pads, auto_pad, channels, groups};
  const AnyValue image =
      less_zero_point(x, x_zero_point ? x.graph().add(Reshape{}, x_zero_point) : x_zero_point, 0);
  const AnyValue filters = less_zero_point(weights, weights_zero_point, 0);
  return detail::cast(x.graph().add(conv, image, filters), DType::i32);
}

AnyValue Requantise::compose(AnyValue sums, AnyValue a_scale, AnyValue b_scale, AnyValue y_scale,
                             AnyValue y_zero_point, AnyValue bias) const {
  Graph& g = sums.graph();
  const AnyValue factor =
      detail::formula([](auto a, auto b, auto y) { return a * b / y; },
                      detail::widened(vector_along(a_scale, sums, -2)),
                      vector_along(b_scale, sums, axis), vector_along(y_scale, sums, axis));
  const AnyValue scaled =
      bias ? detail::formula([](auto factor, auto sum, auto bias) { return factor * (sum + bias); },
                             factor, sums, vector_along(bias, sums, axis))
           : detail::formula(std::multiplies{}, factor, sums);
  return g.add(Quantise{axis}, scaled, g.constant(Tensor::scalar(1.0F)), y_zero_point);
}

void BitCast::infer(Inference& types) const {
  const DType to = types.output_type(0).element();
  require(bit_width(types.input_type(0).element()) == bit_width(to), "x must have ", bit_width(to),
          " bits, as ", to, " has");
}

void BitCast::lower(detail::Lowering& node) const {
  detail::Operand x = node.input(0);
  x.dtype = node.output(0).dtype;
  node.copy(x, node.output(0));
}

std::vector<AnyValue> BitCast::gradient(const Backward& node) const {
  require(node.input().dtype() == node.output().dtype(),
          "it has no gradient between different types");
  return {node.gradient()};
}

}  // namespace ops
}  // namespace tenon
