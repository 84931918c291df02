#include <tenon/ops/movement.hpp>
#include <tenon/ops/quantisation.hpp>

#include "op/compact.hpp"
#include "op/lowering.hpp"
#include "ops/formula.hpp"
#include "ops/per_channel.hpp"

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

}  // namespace

AnyValue Quantise::compose(AnyValue x, AnyValue scale, AnyValue zero_point) const {
  const std::array values{x, spread(scale, x, axis, block_size),
                          spread(zero_point, x, axis, block_size)};
  const auto load = [&](int i) { return Traced::input(i, values[i].dtype()); };
  // The division has the precision of the scale.
  const DType precision = is_float(scale.dtype()) ? scale.dtype() : DType::f64;
  const Traced quotient = (load(0).cast(precision) / load(1).cast(precision)).cast(precision);
  const DType dtype = zero_point.dtype();
  const bool is_whole = detail::compute_type(dtype) == DType::i64;
  Traced y = (is_whole ? math::round(quotient) : quotient).cast(DType::f64);
  y += load(2);
  const auto [least, greatest] = detail::range_of(dtype);
  if (is_whole || saturate) y = math::clamp(y, least, greatest);
  return detail::add_formula(x.graph(), dtype, y, values);
}

AnyValue Dequantise::compose(AnyValue x, AnyValue scale, AnyValue zero_point) const {
  scale = spread(scale, x, axis, block_size);
  if (!zero_point) return detail::formula(std::multiplies{}, scale, x);
  return detail::formula([](auto scale, auto x, auto zero) { return (x - zero) * scale; }, scale, x,
                         spread(zero_point, x, axis, block_size));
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
