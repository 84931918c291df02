/// The functions of `math` on the values of a graph. Each adds one Formula.

#include <tenon/ops/movement.hpp>
#include <tenon/ops/operators.hpp>

namespace tenon {
namespace detail {
namespace {

/// Returns the element type that the values among two operands share. A number must fit it.
std::optional<DType> shared_dtype(const MathOperand& a, const MathOperand& b) {
  if (a.number && b.number) return std::nullopt;
  const DType dtype = (a.number ? b : a).value.dtype();
  for (const MathOperand* each : {&a, &b}) {
    if (const std::optional<long double>& number = each->number) {
      exact_scalar(dtype, *number);
    } else {
      require(each->value.dtype() == dtype, each->value.node(), " gives ", each->value.dtype(),
              ", but the value beside it is ", dtype, "; cast one of them");
    }
  }
  return dtype;
}

Traced traced(const MathOperand& operand, int input) {
  return operand.number ? operand.literal : Traced::input(input, operand.value.dtype());
}

AnyValue add_on_pair(DType dtype, const Traced& result, const MathOperand& a,
                     const MathOperand& b) {
  return add_formula((a.number ? b : a).value.graph(), dtype, result, std::array{a.value, b.value});
}

}  // namespace

AnyValue add_primitive(Primitive p, const MathOperand& a, const MathOperand& b) {
  if (arity(p) == 1) {
    const DType dtype = a.value.dtype();
    require(p < Primitive::sqrt || is_float(dtype) || is_complex(dtype), a.value.node(), " gives ",
            dtype, ", but this function of math takes floating-point values; cast it");
    return add_on_pair(dtype, Traced::record(p, traced(a, 0)), a, b);
  }
  const DType dtype = shared_dtype(a, b).value_or(DType::f64);
  return add_on_pair(dtype, Traced::record(p, traced(a, 0), traced(b, 1)), a, b);
}

AnyValue add_where(const AnyValue& condition, const MathOperand& a, const MathOperand& b,
                   DType of_numbers) {
  require(condition.dtype() == DType::boolean, condition.node(), " gives ", condition.dtype(),
          ", but the condition of math::where must be bool");
  const DType dtype = shared_dtype(a, b).value_or(of_numbers);
  const Traced result = Traced::where(Traced::input(2, DType::boolean), traced(a, 0).cast(dtype),
                                      traced(b, 1).cast(dtype));
  return add_formula(condition.graph(), dtype, result, std::array{a.value, b.value, condition});
}

AnyValue add_complex(const MathOperand& re, const MathOperand& im) {
  const DType dtype = shared_dtype(re, im).value_or(DType::f64);
  require(is_float(dtype), "math::complex takes floating-point parts, not ", dtype);
  return add_on_pair(dtype == DType::f64 ? DType::c128 : DType::c64,
                     Traced::complex(traced(re, 0), traced(im, 1)), re, im);
}

}  // namespace detail

AnyValue AnyValue::operator[](const AnyValue& positions) const {
  return graph().add(ops::Gather{}, *this, positions);
}

AnyValue AnyValue::operator[](std::int64_t position) const {
  return (*this)[graph().constant(Tensor::scalar(position))];
}

}  // namespace tenon
