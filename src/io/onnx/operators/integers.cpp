#include "io/onnx/operators/integers.hpp"

#include <tenon/ops/arithmetic.hpp>

#include "io/onnx/operators/formula.hpp"
#include "ops/elementwise/formula.hpp"

namespace tenon::detail::onnx {
namespace {

bool is_small_constant(const AnyValue& value) {
  const Tensor* constant = constant_of(value);
  return constant != nullptr && constant->size() == 1 &&
         std::abs(constant->to_vector<double>()[0]) <= 0x1p12;
}

/// The length of a range of i64, as an f64. The distance between its ends may need all 64 bits.
Traced range_length(const Traced& start, const Traced& limit, const Traced& step) {
  const Traced from = math::where(step > 0, start, limit);
  const Traced to = math::where(step > 0, limit, start);
  const Traced steps = (to - from - 1).cast(DType::u64) / math::abs(step).cast(DType::u64);
  return math::where(from < to, steps.cast(DType::f64) + 1, 0);
}

/// x + offset. For an integer x, it is exact and then rounded towards zero.
Traced plus_real(const Traced& x, DType dtype, double offset) {
  if (!is_integer(dtype)) return x + offset;
  const Traced below = x + convert<std::int64_t>(std::floor(offset));
  return offset == std::floor(offset) ? below : math::where(below < 0, below + 1, below);
}

}  // namespace

NodeImport::Values convert_range(NodeImport& node) {
  // It would only add precision, and floats are computed in f64.
  node.ignore("stash_type");
  const DType dtype = node.input(0).dtype();
  const Op range = Op(ops::Range{}).with_types({dtype});
  // With a small start and step, a range would outgrow any memory before it reached 2^53.
  if (dtype != DType::i64 ||
      (is_small_constant(node.input(0)) && is_small_constant(node.input(2)))) {
    return node.emit(range, {}, {{"start", "", 0}, {"limit", "", 1}, {"step", "", 2}});
  }

  // Range's attributes are doubles, so it only counts: start + step * Range(0, length).
  Graph& g = node.graph();
  // As scalars, whose rank is known, they leave the result a vector.
  const AnyValue start = node.apply(ops::Reshape{}, {node.input(0)});
  const AnyValue step = node.apply(ops::Reshape{}, {node.input(2)});
  const auto input = [](int i) { return Traced::input(i, DType::i64); };
  const AnyValue length = add_formula(g, DType::f64, range_length(input(0), input(1), input(2)),
                                      std::array{start, node.input(1), step});
  // A step of 0 stays 0, for Range to refuse.
  const AnyValue unit = formula([](const Traced& each) { return each != 0; }, step);
  const AnyValue counts = node.emit(range.deferring("limit").deferring("step"), {length, unit})[0];
  return {
      add_formula(g, DType::i64, input(0) + input(1) * input(2), std::array{start, step, counts})};
}

NodeImport::Values convert_pow(NodeImport& node) {
  const AnyValue base = node.input(0);
  const AnyValue exponent = node.input(1);
  const DType dtype = base.dtype();
  if (is_integer(dtype) && is_float(exponent.dtype())) {
    const auto exact_if_whole = [&](const Traced& x, const Traced& e) {
      return math::where(e == math::floor(e), math::pow(x, e.cast(DType::i64)),
                         math::pow(x, e).cast(dtype));
    };
    return emit_formula(node, dtype, exact_if_whole, base, exponent);
  }
  if (is_float(dtype) && is_integer(exponent.dtype()) && !is_small_constant(exponent)) {
    // As a float, a large exponent is always even, so the sign comes from the integer.
    const auto with_sign = [](const Traced& x, const Traced& e) {
      const Traced power = math::pow(x, e);
      return math::where(x < 0 && e / 2 * 2 != e, -math::abs(power), power);
    };
    return emit_formula(node, dtype, with_sign, base, exponent);
  }
  return convert_directly(ops::Pow{}, node);
}

NodeImport::Values convert_shrink(NodeImport& node) {
  const double bias = node.get("bias", 0.0);
  const double lambda = node.get("lambd", 0.5);
  const DType dtype = node.input(0).dtype();
  const auto shrunk = [&](const Traced& x) {
    const Traced real = is_integer(dtype) ? x.cast(DType::f64) : x;
    return math::where(real < -lambda, plus_real(x, dtype, bias),
                       math::where(real > lambda, plus_real(x, dtype, -bias), 0));
  };
  return emit_formula(node, dtype, shrunk, node.input(0));
}

}  // namespace tenon::detail::onnx
