/// Writes casts, activations, reductions, products and normalisations.

#include "io/onnx/export/counterparts.hpp"
#include "op/compact.hpp"
#include "ops/linear/contraction.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;

/// ONNX Runtime has most activations only for f32, which it also uses for f16.
Names activation_or_parts(const NodeExport& n) {
  const bool has_kernel = n.dtype() == DType::f32 || n.dtype() == DType::f16;
  return has_kernel ? write_directly(n) : write_formula_parts(n);
}

Names conversion(const NodeExport& n) {
  const DType to = n.ports.output_type(0).element();
  if (to == n.dtype()) return {n.inputs[0]};
  if (is_complex(to) || is_complex(n.dtype())) return write_formula_parts(n);
  // ONNX Runtime rounds a real on its way to a compact integer, where Tenon truncates.
  const bool is_packed = is_compact(to) && compute_type(to) == DType::i64;
  return {n.out.cast(is_packed ? n.out.cast(n.inputs[0], DType::i64) : n.inputs[0], to)};
}

Names range(const NodeExport& n) {
  const DType dtype = n.ports.output_type(0).element();
  const DType wide = is_integer(dtype) ? DType::i64 : DType::f64;
  const Names ends{n.argument("start", wide), n.argument("limit", wide), n.argument("step", wide)};
  return {n.out.cast(n.out.add("Range", ends), dtype)};
}

std::string reduced_by(std::string_view op, const NodeExport& n, const std::string& x) {
  const bool keeps = std::get<bool>(n.node.op.attribute("keep_dims"));
  return n.out.add(op, {x, n.argument("axes")}, {{"keepdims", flag(keeps)}});
}

Names reduce(const NodeExport& n) { return {reduced_by(n.node.op.name(), n, n.inputs[0])}; }

/// A mean of u64 cannot be taken in i64, whose division is signed. Its sum can.
Names reduce_mean(const NodeExport& n) {
  if (n.ports.output_type(0).dtype != DType::u64) return reduce(n);
  GraphWriter& out = n.out;
  const auto sum = [&](const std::string& x) {
    return out.cast(reduced_by("ReduceSum", n, x), DType::u64);
  };
  const std::string ones =
      out.add("Expand", {out.number(DType::i64, 1), out.add("Shape", {n.inputs[0]})});
  const std::string count = out.add("Max", {sum(ones), out.number(DType::u64, 1)});
  return {out.cast(out.add("Div", {sum(n.inputs[0]), count}), DType::i64)};
}

/// The extreme of no elements is the limit of their own type, not that of a wider stand-in.
Names reduce_extreme(const NodeExport& n) {
  const DType own = n.ports.output_type(0).element();
  if (!is_integer(own) || size_of(own) == size_of(n.dtype())) return reduce(n);
  const auto [least, greatest] = range_of(own);
  return {n.out.add(
      "Clip", {reduce(n)[0], n.out.number(n.dtype(), least), n.out.number(n.dtype(), greatest)})};
}

template <class D>
Names running_total(const NodeExport& n) {
  const auto& op = n.op<D>();
  if (std::is_same_v<D, CumProd>) n.out.model().need_opset(26);
  const std::string axis =
      n.is_deferred("axis") ? n.argument("axis") : n.out.model().constant(Tensor::scalar(op.axis));
  return {n.out.add(D::sig.name, {n.inputs[0], axis},
                    {{"exclusive", flag(op.exclusive)}, {"reverse", flag(op.reverse)}})};
}

Names arg_sort(const NodeExport& n) {
  const auto& op = n.op<ArgSort>();
  GraphWriter& out = n.out;
  const std::string count =
      n.is_deferred("count") ? out.add("Reshape", {n.argument("count"), out.list({1})})
      : op.count >= 0        ? out.list({op.count})
                             : out.add("Shape", {n.inputs[0]}, {{"start", std::int64_t{-1}}});
  return {out.add_several("TopK", {n.inputs[0], count}, 2, {{"largest", flag(op.descending)}})[1]};
}

Names matmul(const NodeExport& n) {
  Names inputs = n.inputs;
  for (const int i : {0, 1}) {
    if (!(i == 0 ? n.op<MatMul>().transpose_a : n.op<MatMul>().transpose_b)) continue;
    Ints order = iota(n.ports.input(i).rank());
    if (order.size() > 1) std::swap(order.back(), order[order.size() - 2]);
    inputs[i] = transposed(n.out, inputs[i], order);
  }
  return {n.out.add("MatMul", inputs)};
}

/// ONNX's shape inference takes the size of a subscript from the first factor that has it. Where
/// that is a 1 that broadcasts, the factor is expanded to the size that a later one has.
Names with_final_sizes(const NodeExport& n) {
  Names factors = n.inputs;
  if (!n.ports.inputs_have_ranks()) return factors;
  GraphWriter& out = n.out;
  const AxisMap map = n.op<Einsum>().axis_map(n.ports);
  for (const std::int64_t label : map.outputs[0]) {
    int first = -1;
    for (int i = 0; i < n.ports.input_count(); ++i) {
      const std::int64_t axis = map.inputs[i].find(label);
      if (axis < 0) continue;
      if (first < 0) first = i;
      if (n.ports.input(i)[axis].is(1)) continue;
      if (i == first) break;
      const std::string size =
          out.add("Shape", {n.inputs[i]}, {{"start", axis}, {"end", axis + 1}});
      const int after = map.inputs[first].size() - 1 - map.inputs[first].find(label);
      const std::string shape =
          out.add("Pad", {size, out.list({0, after}), out.number(DType::i64, 1)});
      factors[first] = out.add("Expand", {factors[first], shape});
      break;
    }
  }
  return factors;
}

Names einsum(const NodeExport& n) {
  const std::string& equation = n.op<Einsum>().equation;
  Names factors = with_final_sizes(n);
  for (auto factor = factors.begin();
       const Ints& axes : missing_broadcast_axes(equation, n.ports)) {
    if (!axes.empty()) *factor = n.out.add("Unsqueeze", {*factor, n.out.list(axes)});
    ++factor;
  }
  return {n.out.add("Einsum", factors, {{"equation", equation}})};
}

Names batch_norm(const NodeExport& n) {
  const auto& op = n.op<BatchNorm>();
  // ONNX Runtime needs one type for all the inputs.
  const auto has_type_of_x = [&](std::int64_t i) {
    return n.dtype(static_cast<int>(i)) == n.dtype();
  };
  if (op.axis != 1 || !std::ranges::all_of(iota(n.ports.input_count()), has_type_of_x)) {
    return write_parts(n);
  }
  return {n.out.add("BatchNormalization", n.inputs,
                    {{"epsilon", op.epsilon}, {"momentum", op.momentum}})};
}

/// ONNX Runtime's LayerNormalization takes a constant row to 0. Its ReduceMean would leave a
/// rounding error, which the division by the deviation then magnifies.
Names layer_norm(const NodeExport& n) {
  const auto& op = n.op<Standardise>();
  // ONNX has no statistics in f64.
  if (!op.centre || n.dtype() == DType::f64) return write_parts(n);
  GraphWriter& out = n.out;
  // ONNX normalises all the axes from one on, so a single axis is swapped with the last.
  const Shape& shape = n.ports.input(0);
  Ints order = iota(shape.rank());
  if (!op.flatten) std::swap(order[shape.axis(op.axis)], order.back());
  const auto swapped = [&](const std::string& x) {
    return std::ranges::is_sorted(order) ? x : transposed(out, x, order);
  };
  const std::int64_t first = op.flatten ? op.axis : -1;
  const std::string x = swapped(n.inputs[0]);
  const std::string ones =
      out.add("Expand", {out.number(DType::f32, 1), out.add("Shape", {x}, {{"start", first}})});
  Names outputs = out.add_several("LayerNormalization", {x, ones}, 3,
                                  {{"axis", first}, {"epsilon", op.epsilon}});
  std::ranges::transform(outputs, outputs.begin(), swapped);
  return outputs;
}

template <class D>
Names softmax(const NodeExport& n) {
  if (n.op<D>().flatten) return write_parts(n);
  if constexpr (std::is_same_v<D, Softmax>) {
    if (n.op<D>().zero_nan) return write_parts(n);
  }
  return {n.out.add(D::sig.name, n.inputs, {{"axis", n.op<D>().axis}})};
}

Names bit_cast(const NodeExport& n) {
  n.out.model().need_opset(26);
  return {n.out.add("BitCast", n.inputs,
                    {{"to", n.out.model().code_of(n.ports.output_type(0).element())}})};
}

/// ONNX leaves out a length that the signal implies, where Tenon's is 0.
std::string stated_length(const NodeExport& n, std::int64_t length) {
  return n.is_deferred("length") || length > 0 ? n.argument("length") : "";
}

Names fourier_transform(const NodeExport& n) {
  const auto& op = n.op<DFT>();
  return {n.out.add("DFT", {n.inputs[0], stated_length(n, op.length), n.argument("axis")},
                    {{"inverse", flag(op.inverse)}, {"onesided", flag(op.onesided)}})};
}

Names short_time_transform(const NodeExport& n) {
  const auto& op = n.op<STFT>();
  GraphWriter& out = n.out;
  const std::string& x = n.inputs[0];
  const std::string window = n.ports.has_input(1) ? n.inputs[1] : "";
  std::string length = stated_length(n, op.length);
  if (length.empty() && window.empty())
    length = out.add("Gather", {out.add("Shape", {x}), out.number(DType::i64, 1)});
  const std::string signal =
      n.ports.input(0).rank() == 2 ? out.add("Unsqueeze", {x, out.list({2})}) : x;
  return {out.add("STFT", {signal, n.argument("step"), window, length},
                  {{"onesided", flag(op.onesided)}})};
}

}  // namespace

std::span<const Counterpart> arithmetic_counterparts() {
  using enum DType;
  // Narrow integers go to i64, since ONNX Runtime saturates a sum of i32 instead of wrapping it.
  constexpr DTypeSet summable = type_set({i64, f16, f32, f64});
  constexpr DTypeSet comparable = type_set({i8, u8, i32, i64, f16, f32, f64});
  constexpr DTypeSet scannable = type_set({i32, i64, f32, f64});
  constexpr DTypeSet multipliable = type_set({i32, i64, u32, u64, f16, f32, f64});
  static constexpr Counterpart table[] = {
      {&type_tag<Cast>, conversion},
      {&type_tag<BitCast>, bit_cast},
      // Tenon transforms in f64 too, so that a strong bin does not bury weak ones.
      {&type_tag<DFT>, fourier_transform, type_set({f64}), {"axis", "length"}},
      {&type_tag<STFT>, short_time_transform, type_set({f64}), {"step", "length"}},
      {&type_tag<Range>, range, all_types, {"start", "limit", "step"}},
      {&type_tag<Relu>, activation_or_parts},
      {&type_tag<LeakyRelu>, activation_or_parts},
      {&type_tag<Elu>, activation_or_parts},
      {&type_tag<Selu>, activation_or_parts},
      {&type_tag<Sigmoid>, activation_or_parts},
      {&type_tag<HardSigmoid>, activation_or_parts},
      {&type_tag<HardSwish>, activation_or_parts},
      {&type_tag<Softplus>, activation_or_parts},
      {&type_tag<Gelu>, activation_or_parts},
      {&type_tag<Sign>, activation_or_parts},
      {&type_tag<ReduceSum>, reduce, summable, {"axes"}},
      {&type_tag<ReduceProd>, reduce, summable, {"axes"}},
      {&type_tag<ReduceMean>, reduce_mean, summable, {"axes"}},
      {&type_tag<ReduceMin>, reduce_extreme, comparable, {"axes"}, true},
      {&type_tag<ReduceMax>, reduce_extreme, comparable, {"axes"}, true},
      {&type_tag<CumSum>, running_total<CumSum>, scannable, {"axis"}},
      {&type_tag<CumProd>, running_total<CumProd>, scannable, {"axis"}},
      {&type_tag<ArgSort>, arg_sort, comparable, {"count"}, true},
      {&type_tag<MatMul>, matmul, multipliable},
      {&type_tag<Einsum>, einsum, summable},
      {&type_tag<BatchNorm>, batch_norm, floats_but_bf16},
      {&type_tag<Standardise>, layer_norm, type_set({f32, f64})},
      {&type_tag<Softmax>, softmax<Softmax>, floats_but_bf16},
      {&type_tag<LogSoftmax>, softmax<LogSoftmax>, floats_but_bf16}};
  return table;
}

}  // namespace tenon::detail::onnx
