#include "ops/integer/integer_products.hpp"

#include <tenon/ops/quantisation.hpp>
#include <tenon/ops/structural.hpp>

#include "op/compact.hpp"
#include "ops/integer/packed_operators.hpp"
#include "ops/windows/window.hpp"

namespace tenon::detail {
namespace {

bool holds_bytes(const AnyValue& x) {
  return x.type().dtype == DType::u8 || x.type().dtype == DType::i8;
}

AnyValue source_of(const AnyValue& value, int input) {
  return value.graph().value(value.node().inputs[input]);
}

/// Training with quantisation leaves the weights as floats, in front of a quantiser.
Tensor quantised_early(const AnyValue& value, const ops::Quantise& op) {
  if (!holds_bytes(value) || op.block_size != 0) return {};
  const Tensor x = early_constant(source_of(value, 0));
  const Tensor scales = early_constant(source_of(value, 1));
  const Tensor zero_points = early_constant(source_of(value, 2));
  if (!x || !scales || !zero_points || x.dtype() != DType::f32 || scales.dtype() != DType::f32 ||
      x.size() == 0 || scales.shape() != zero_points.shape() || scales.shape().size() > 1) {
    return {};
  }
  const int rank = x.shape().size();
  const std::int64_t axis = op.axis < 0 ? op.axis + rank : op.axis;
  const std::int64_t count = scales.size();
  if (count != 1 && (axis < 0 || axis >= rank || x.shape()[axis] != count)) return {};
  const std::int64_t run =
      count == 1 ? x.size() : product(x.shape().slice(static_cast<int>(axis) + 1, rank));
  const std::vector<float> offsets = zero_points.to_vector<float>();
  const std::span<const float> divisors = scales.values<float>();
  const auto [least, greatest] = range_of(value.dtype());
  const Tensor y = x.clone();
  for (std::int64_t i = 0; float& each : y.values<float>()) {
    const std::int64_t own = i++ / run % count;
    each = std::clamp(std::nearbyint(each / divisors[own]) + offsets[own],
                      static_cast<float>(least), static_cast<float>(greatest));
  }
  return y.cast(value.dtype());
}

/// As [columns, depth].
std::optional<Operand> matrix_of(AnyValue weights, bool is_transposed) {
  if (!weights.shape().has_rank() || weights.shape().rank() != 2) return std::nullopt;
  while (const auto* transpose = weights.node().op.as<ops::Transpose>()) {
    is_transposed = is_transposed == transpose->permutation(2).is_identity();
    weights = source_of(weights, 0);
  }
  const Tensor codes = early_constant(weights);
  if (!codes) return std::nullopt;
  const Operand matrix = constant_operand(codes);
  return is_transposed ? matrix : transposed(matrix, Permutation({1, 0}));
}

/// As [filters, taps..., channels].
std::optional<Operand> filters_of(const AnyValue& weights, const ops::Conv& conv) {
  const Tensor codes = early_constant(weights);
  if (!codes || codes.shape().size() < 3 || codes.shape().size() > 5) return std::nullopt;
  const int rank = codes.shape().size();
  const Operand filters =
      transposed(constant_operand(codes), to_channels_last(conv.channels, rank));
  const bool is_depthwise = conv.groups == filters.shape[0] && filters.shape.back() == 1;
  // The kernel makes a padded copy of its input.
  const auto is_far = [](std::int64_t distance) { return distance > 1024; };
  if ((conv.groups != 1 && !is_depthwise) || std::ranges::any_of(conv.pads, is_far) ||
      std::ranges::any_of(conv.dilations, is_far) ||
      (!conv.kernel.empty() && conv.kernel != filters.shape.slice(1, rank - 1))) {
    return std::nullopt;
  }
  return filters;
}

}  // namespace

Tensor early_constant(const AnyValue& value) {
  if (!value || !value.type().is_static()) return {};
  const Op& op = value.node().op;
  if (const auto* constant = op.as<Constant>()) return constant->value;
  if (!value.node().is_constant) return {};
  if (const auto* quantise = op.as<ops::Quantise>()) return quantised_early(value, *quantise);
  if (!op.is<ops::Identity>() && !op.is<ops::Reshape>() && !op.is<ops::Cast>()) return {};
  const Tensor x = early_constant(source_of(value, 0));
  if (!x) return {};
  return (x.dtype() == value.dtype() ? x : x.cast(value.dtype())).reshaped(value.shape().sizes());
}

bool is_one_number(const AnyValue& value) {
  const Shape& shape = value.shape();
  return shape.is_static() && shape.rank() <= 1 && shape.element_count() == 1;
}

std::optional<IntegerProduct> IntegerProduct::of(const IntegerOperands& operands) {
  const auto& [x, x_zero_point, weights, weights_zero_point, conv, is_transposed] = operands;
  if (!holds_bytes(x) || !holds_bytes(weights) || x.node().is_constant ||
      (x_zero_point && !is_one_number(x_zero_point))) {
    return std::nullopt;
  }
  const std::optional<Operand> codes =
      conv ? filters_of(weights, *conv) : matrix_of(weights, is_transposed);
  const Tensor zero_points =
      weights_zero_point ? early_constant(weights_zero_point) : Tensor(DType::i32, {});
  if (!codes || codes->size() == 0 || !zero_points || zero_points.shape().size() > 1 ||
      (zero_points.size() != 1 && zero_points.size() != codes->shape[0])) {
    return std::nullopt;
  }
  IntegerProduct found;
  found.operands_ = operands;
  found.weights_ = {*codes, zero_points.to_vector<std::int32_t>(), {}};
  found.weights_.zero_points.resize(found.columns(), found.weights_.zero_points.front());
  found.weights_.biases.resize(found.columns());
  return found;
}

std::int64_t IntegerProduct::column_axis() const {
  const bool are_first = operands_.conv && operands_.conv->channels == ops::Channels::first;
  return are_first ? 1 - weights_.codes.shape.size() : -1;
}

bool IntegerProduct::has_room_for(double bias) const {
  const std::int64_t depth = weights_.codes.size() / columns();
  return std::abs(bias) + 255.0 * 255 * static_cast<double>(depth) < 0x1p31;
}

bool IntegerProduct::take_bias(const AnyValue& bias) {
  const Tensor values = early_constant(bias);
  if (!values || values.dtype() != DType::i32 || values.shape() != Ints{columns()} ||
      !std::ranges::all_of(values.values<std::int32_t>(),
                           [&](std::int32_t each) { return has_room_for(each); })) {
    return false;
  }
  weights_.biases = values.to_vector<std::int32_t>();
  bias_ = bias.entry().node;
  return true;
}

AnyValue IntegerProduct::add(const std::string& name, PackedConstants& packed) const {
  const auto& [x, x_zero_point, weights, weights_zero_point, conv, is_transposed] = operands_;
  Graph& g = x.graph();
  const Ints& shape = weights_.codes.shape;
  const Ints taps = shape.slice(1, shape.size() - 1);
  const bool is_depthwise = conv && conv->groups > 1;
  // Without a dilation, the pixels under a row of taps are neighbours.
  const bool joins_taps = conv && (conv->dilations.empty() || conv->dilations.back() == 1);
  const std::int64_t run_length = shape.back() * (joins_taps ? taps.back() : 1);

  const std::vector<std::int64_t> identity{weights.entry().node,
                                           weights_zero_point.entry().node,
                                           bias_,
                                           run_length,
                                           column_axis(),
                                           int{is_transposed},
                                           int{is_depthwise}};
  if (!packed.contains(identity)) {
    const IntegerLayout layout = kernels::layout_for(weights_, run_length, is_depthwise);
    const Constant constant{kernels::pack_integers(layout, weights_)};
    packed.try_emplace(identity, layout,
                       g.value({g.add_node(constant, {}, weights.node().name + "/packed")}));
  }
  const auto& [layout, constant] = packed.at(identity);
  const Op op = conv ? Op(PackedConvInteger{taps, conv->strides, conv->dilations, conv->pads,
                                            conv->auto_pad, conv->channels, as_attribute(layout)})
                     : Op(PackedMatMulInteger{as_attribute(layout)});
  const AnyValue zero_point =
      x_zero_point ? reshape(x_zero_point, {}) : g.constant(Tensor(x.dtype(), {}));
  return g.value({g.add_node(op, {x, constant, zero_point}, name)});
}

}  // namespace tenon::detail
