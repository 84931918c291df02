/// Writes the conversions to and from quantised types, and the operators on quantised weights.

#include "ops/elementwise/quantisation.hpp"

#include <bit>

#include "io/onnx/export/counterparts.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;

bool is_per_tensor(const Shape& shape) {
  return shape.is_static() && shape.rank() <= 1 && shape.element_count() == 1;
}

/// `op` on x, with the node's scale as `scale_type`. Tenon lets one of the scale and the zero point
/// be a single number while the other varies, but ONNX wants the two in one shape.
template <class D>
std::string linear_map(std::string_view op, const NodeExport& n, const std::string& x,
                       DType scale_type, Attributes attributes = {}) {
  GraphWriter& out = n.out;
  std::string scale = n.dtype(1) == scale_type ? n.inputs[1] : out.cast(n.inputs[1], scale_type);
  std::string zero_point = n.ports.has_input(2) ? n.inputs[2] : "";
  const Shape& of_scale = n.ports.input(1);
  const Shape& of_zero_point = zero_point.empty() ? of_scale : n.ports.input(2);
  if (!zero_point.empty() && (of_scale != of_zero_point || !of_scale.has_rank())) {
    // Expand takes no compact type. f32 holds them all, and an i32 gets here only if it is 0.
    const std::string wide =
        out.add("Expand", {out.cast(zero_point, DType::f32), out.add("Shape", {scale})});
    scale = out.add("Expand", {scale, out.add("Shape", {wide})});
    zero_point = out.cast(wide, n.dtype(2));
  }
  if (!is_per_tensor(of_scale) || !is_per_tensor(of_zero_point)) {
    attributes["axis"] = n.op<D>().axis;
    attributes["block_size"] = n.op<D>().block_size;
  }
  return out.add(op, {x, scale, zero_point}, attributes);
}

/// QuantizeLinear takes x and the scale in one type, which in ONNX Runtime is f16 or f32.
Names quantise(const NodeExport& n) {
  const auto& op = n.op<Quantise>();
  const bool has_target = n.dtype(2) != DType::i32 && n.dtype(2) != DType::f8e8m0;
  if (!has_target || quotient_type(op, n.dtype(), n.dtype(1)) != DType::f32) return write_parts(n);
  const DType real = n.dtype() == DType::f16 && n.dtype(1) == DType::f16 ? DType::f16 : DType::f32;
  const std::string x = n.dtype() == real ? n.inputs[0] : n.out.cast(n.inputs[0], real);
  return {linear_map<Quantise>("QuantizeLinear", n, x, real, {{"saturate", flag(op.saturate)}})};
}

bool has_no_offset(const NodeExport& n) {
  if (!n.ports.has_input(2)) return true;
  const Tensor* zero_point = n.out.model().find_constant(n.inputs[2]);
  return zero_point != nullptr && *zero_point == Tensor(zero_point->dtype(), zero_point->shape());
}

Names dequantise(const NodeExport& n) {
  const DType to = n.dtype(1);
  // ONNX allows an i32 no zero point but 0.
  if (to == DType::f64 || n.dtype() == DType::f8e8m0 ||
      (n.dtype() == DType::i32 && !has_no_offset(n))) {
    return write_parts(n);
  }
  const DType product = to == DType::bf16 ? DType::f32 : to;
  const std::string y = linear_map<Dequantise>("DequantizeLinear", n, n.inputs[0], product);
  return {product == to ? y : n.out.cast(y, to)};
}

/// ONNX Runtime wants each operand in one shape, or flat, where Tenon only counts the elements.
Names n_bit_product(const NodeExport& n) {
  enum : std::uint8_t { codes = 1, scales, zero_points, groups, bias };
  const auto& op = n.op<MatMulNBits>();
  const bool has_float_zeros = n.ports.has_input(zero_points) && n.dtype(zero_points) != DType::u8;
  // It has no kernel for these forms.
  if (op.block_size > 256 || (op.bits != 4 && (has_float_zeros || n.ports.has_input(groups))))
    return write_parts(n);

  Names inputs = n.inputs;
  const auto give_shape = [&](int port, const Ints& shape) {
    if (!n.ports.has_input(port)) return;
    const Shape& own = n.ports.input(port);
    if (own == Shape(shape) || (port != codes && own.has_rank() && own.rank() == 1)) return;
    inputs[port] = n.out.add("Reshape", {inputs[port], n.out.list(shape)});
  };
  const std::int64_t blocks = ceil_div(op.depth, op.block_size);
  give_shape(codes, {op.columns, blocks, op.block_size * op.bits / 8});
  give_shape(scales, {op.columns, blocks});
  give_shape(zero_points, {op.columns, has_float_zeros ? blocks : ceil_div(blocks * op.bits, 8)});
  give_shape(groups, {op.depth});
  give_shape(bias, {op.columns});
  if (has_float_zeros && n.dtype(zero_points) != n.dtype())
    inputs[zero_points] = n.out.cast(inputs[zero_points], n.dtype());
  return {n.out.add("com.microsoft.MatMulNBits", inputs,
                    {{"K", op.depth},
                     {"N", op.columns},
                     {"bits", op.bits},
                     {"block_size", op.block_size},
                     {"accuracy_level", op.accuracy_level}})};
}

Names block_gather(const NodeExport& n) {
  const auto& op = n.op<GatherBlockQuantised>();
  const bool is_packed = n.dtype() == DType::u8;
  // ONNX Runtime has no kernel for these forms, nor one for bf16.
  if (op.block_size < 16 || !std::has_single_bit<std::uint64_t>(op.block_size) ||
      (is_packed && n.ports.input(0).axis(op.gather_axis) != 0)) {
    return write_parts(n);
  }
  const bool is_bf16 = n.dtype(2) == DType::bf16;
  Names inputs = n.inputs;
  if (is_bf16) inputs[2] = n.out.cast(inputs[2], DType::f32);
  Attributes attributes{{"gather_axis", op.gather_axis},
                        {"quantize_axis", op.block_axis},
                        {"block_size", op.block_size}};
  if (is_packed) attributes["bits"] = op.bits;
  const std::string y = n.out.add("com.microsoft.GatherBlockQuantized", inputs, attributes);
  return {is_bf16 ? n.out.cast(y, DType::bf16) : y};
}

}  // namespace

std::span<const Counterpart> quantisation_counterparts() {
  static constexpr Counterpart table[] = {
      {&type_tag<Quantise>, quantise},
      {&type_tag<Dequantise>, dequantise},
      {&type_tag<MatMulInteger>, write_directly},
      {&type_tag<MatMulNBits>, n_bit_product, type_set({DType::f16, DType::f32})},
      {&type_tag<GatherBlockQuantised>, block_gather}};
  return table;
}

}  // namespace tenon::detail::onnx
