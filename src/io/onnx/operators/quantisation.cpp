/// The ONNX operators that change the type of elements, and those on quantised ones.

#include "io/onnx/operators/quantisation.hpp"

#include <tenon/io/onnx.hpp>

#include "io/onnx/operators/formula.hpp"
#include "io/onnx/tensor.hpp"
#include "op/compact.hpp"
#include "ops/elementwise/formula.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;
using Values = NodeImport::Values;

std::optional<DType> dtype_attribute(NodeImport& node, std::string_view name) {
  const auto code = node.get<std::int64_t>(name, 0);
  return code == 0 ? std::nullopt : std::optional(dtype_from_code(code));
}

Values quantise(NodeImport& node) {
  const AnyValue scale = node.input(1);
  const std::optional<DType> stated = dtype_attribute(node, "output_dtype");
  AnyValue zero = node.optional_input(2);
  if (!zero) zero = node.graph().constant(Tensor(stated.value_or(DType::u8), {}));
  require(stated.value_or(zero.dtype()) == zero.dtype(),
          "output_dtype is not the zero point's type");
  const std::optional<DType> precision = dtype_attribute(node, "precision");
  return node.emit(Quantise{.round_quotient = precision.has_value()},
                   {node.input(0), precision ? cast(scale, *precision) : scale, zero},
                   {{"axis"}, {"block_size"}, {"saturate"}});
}

Values dequantise(NodeImport& node) {
  Values inputs = node.inputs(3);
  const AnyValue scale = node.input(1);
  const DType to = dtype_attribute(node, "output_dtype").value_or(scale.dtype());
  // A scale of another type is not rounded to the output's: only the product is.
  if (to != scale.dtype()) inputs[1] = widened(scale);
  return {cast(node.emit(Dequantise{}, inputs, {{"axis"}, {"block_size"}})[0], to)};
}

Values quantise_dynamically(NodeImport& node) {
  return node.emit(QuantiseDynamically{}, {node.input(0)});
}

/// The ConvInteger with the node's attributes.
Op integer_convolution_of(NodeImport& node) {
  const Op conv = convolution_of(node);
  Op op = ConvInteger{};
  for (const std::string_view name : op.attribute_names()) op = op.with(name, conv.attribute(name));
  return op;
}

// The inputs of a QLinear operator are two operands, each followed by its scale and its zero point,
// and then the scale and the zero point of the result.

Values operands_and_zero_points(NodeImport& node) {
  return {node.input(0), node.input(3), node.optional_input(2), node.optional_input(5)};
}

Values requantised(NodeImport& node, const AnyValue& sums, std::int64_t axis,
                   const AnyValue& bias = {}) {
  return node.emit(Requantise{axis},
                   {sums, node.input(1), node.input(4), node.input(6), node.input(7), bias});
}

Values linear_product(NodeImport& node) {
  if (is_integer(node.input(0).dtype()) && is_integer(node.input(3).dtype())) {
    return requantised(node, node.apply(MatMulInteger{}, operands_and_zero_points(node)), -1);
  }
  // Products of 8-bit floats are not integers.
  const auto operand = [&](int i, std::int64_t axis) {
    return node.apply(Dequantise{axis},
                      {node.input(i), widened(node.input(i + 1)), node.optional_input(i + 2)});
  };
  const AnyValue product = node.apply(MatMul{}, {operand(0, -2), operand(3, -1)});
  return node.emit(Quantise{-1}, {product, node.input(6), node.input(7)});
}

Values linear_convolution(NodeImport& node) {
  const AnyValue sums = node.apply(integer_convolution_of(node), operands_and_zero_points(node));
  return requantised(node, sums, 1, node.optional_input(8));
}

}  // namespace

Values cast_to(NodeImport& node, DType to) {
  const AnyValue x = node.input(0);
  const bool saturates = node.get("saturate", true);
  const auto rounding = node.get<std::string>("round_mode", "up");
  require(rounding == "up" || rounding == "down" || rounding == "nearest", "round_mode cannot be ",
          rounding);
  if (to < DType::f8e4m3 || to > DType::f8e8m0) return node.emit(Op(Cast{}).with_types({to}), {x});

  // Tenon's own cast rounds to nearest and does not saturate, so the rest is done before it. For
  // f8e8m0, whose values are the powers of two, a 0 becomes NaN.
  const auto prepared = [&](const Traced& given) {
    const auto [least, greatest] = range_of(to);
    Traced wide = given.cast(DType::f64);
    if (saturates) wide = math::clamp(wide, least, greatest);
    if (to != DType::f8e8m0) return wide;
    const Traced nearest = math::min(wide, greatest).cast(to).cast(DType::f64);
    const Traced rounded = rounding == "up"     ? math::where(nearest < wide, 2 * nearest, nearest)
                           : rounding == "down" ? math::where(nearest > wide, nearest / 2, nearest)
                                                : nearest;
    return math::where(wide < least || wide > greatest, 0, rounded);
  };
  return emit_formula(node, to, prepared, x);
}

std::vector<Mapping> quantisation() {
  const auto n_bit_product = [](NodeImport& node) {
    return node.emit(
        MatMulNBits{}, node.inputs(6),
        {{"depth", "K"}, {"columns", "N"}, {"bits"}, {"block_size"}, {"accuracy_level"}});
  };
  const auto block_gather = [](NodeImport& node) {
    return node.emit(GatherBlockQuantised{}, node.inputs(4),
                     {{"gather_axis"}, {"block_axis", "quantize_axis"}, {"block_size"}, {"bits"}});
  };
  const auto bit_cast = [](NodeImport& node) {
    const DType to = dtype_from_code(node.get<std::int64_t>("to", 0));
    return node.emit(Op(BitCast{}).with_types({to}), node.inputs(1));
  };
  const auto integer_convolution = [](NodeImport& node) {
    return node.emit(integer_convolution_of(node), node.inputs(4));
  };
  std::vector<Mapping> all = microsoft_quantisation();
  all.insert(all.end(), {{"BitCast", bit_cast},
                         {"QuantizeLinear", quantise},
                         {"DequantizeLinear", dequantise},
                         {"com.microsoft.QuantizeLinear", quantise},
                         {"com.microsoft.DequantizeLinear", dequantise},
                         {"DynamicQuantizeLinear", quantise_dynamically},
                         direct<MatMulInteger>(),
                         {"com.microsoft.MatMulNBits", n_bit_product},
                         {"com.microsoft.GatherBlockQuantized", block_gather},
                         {"QLinearMatMul", linear_product},
                         {"ConvInteger", integer_convolution},
                         {"QLinearConv", linear_convolution}});
  return all;
}

}  // namespace tenon::detail::onnx
