#include "io/onnx/export/counterparts.hpp"

#include "graph/infer.hpp"
#include "op/compact.hpp"
#include "pass/fold.hpp"
#include "pass/widen_halves.hpp"
#include "runtime/stages.hpp"

namespace tenon::detail::onnx {
namespace {

const Counterpart* counterpart_of(const Op& op) {
  for (const std::span<const Counterpart> family :
       {adjoint_counterparts(), arithmetic_counterparts(), control_counterparts(),
        movement_counterparts(), quantisation_counterparts(), selection_counterparts(),
        window_counterparts(), classical_counterparts()}) {
    const auto found = std::ranges::find(family, op.record().tag, &Counterpart::tag);
    if (found != family.end()) return &*found;
  }
  return nullptr;
}

/// Whether a cast from `dtype` to `wide` and back restores every value.
bool survives_in(DType wide, DType dtype) {
  if (is_complex(dtype)) return false;
  if (compute_type(dtype) > DType::u64) return wide >= DType::f32 && wide >= compute_type(dtype);
  if (is_float(wide)) return 2 * bit_width(dtype) <= bit_width(wide);
  // ONNX defines casts between integers to wrap, so i64 keeps the bits of u64.
  if (wide == DType::i64) return true;
  return range_of(wide).first <= range_of(dtype).first &&
         range_of(wide).second >= range_of(dtype).second;
}

/// The narrowest type of `allowed` that can stand in for `dtype`.
DType stand_in_for(DType dtype, DTypeSet allowed) {
  using enum DType;
  for (const DType wide : {u8, i8, i32, i64, f32, f64}) {
    if (allowed.contains(wide) && survives_in(wide, dtype)) return wide;
  }
  throw Unsupported(concat("ONNX has no counterpart of it for ", dtype));
}

}  // namespace

Names write_as(const Counterpart& counterpart, const NodeExport& node) {
  const auto own = node.ports.has_input(0) ? node.ports.input_type(0).dtype : std::nullopt;
  if (!own || counterpart.types.contains(*own)) return counterpart.write(node);

  GraphWriter& out = node.out;
  const DType wide = stand_in_for(*own, counterpart.types);
  // With its top bit flipped, a u64 has the same rank among i64 as it had among its own kind.
  const auto in_order = [&](const std::string& x) {
    if (own != DType::u64 || !counterpart.compares) return x;
    return out.add("BitwiseXor", {x, out.number(DType::i64, -0x1p63)});
  };

  Names inputs = node.inputs;
  std::vector<std::optional<TensorType>> input_types(node.ports.input_count());
  for (int i = 0; i < node.ports.input_count(); ++i) {
    if (!node.ports.has_input(i)) continue;
    TensorType type = node.ports.input_type(i);
    if (type.dtype == own) {
      inputs[i] = in_order(out.cast(inputs[i], wide));
      type.dtype = wide;
    }
    input_types[i] = type;
  }
  Names outputs = counterpart.write({out, node.node, {input_types, node.node.outputs}, inputs});
  for (int i = 0; i < node.ports.output_count(); ++i) {
    if (node.ports.output_type(i).dtype == own) outputs[i] = out.cast(in_order(outputs[i]), *own);
  }
  return outputs;
}

Names write_directly(const NodeExport& node) {
  const Op& op = node.node.op;
  Attributes attributes;
  for (const std::string_view name : op.attribute_names()) {
    const AttributeValue value = op.attribute(name);
    if (const auto* real = std::get_if<double>(&value)) {
      attributes[name] = static_cast<float>(*real);
    } else if (const auto* text = std::get_if<std::string>(&value)) {
      attributes[name] = *text;
    } else if (const auto* truth = std::get_if<bool>(&value)) {
      attributes[name] = flag(*truth);
    } else {
      attributes[name] = std::get<std::int64_t>(value);
    }
  }
  return {node.out.add(op.name(), node.inputs, attributes)};
}

Names write_parts(const NodeExport& node) {
  const std::optional<Graph> parts = expand(node.node.op, node.ports, Registry());
  if (!parts) throw NotKnown("its parts depend on sizes that are not known");
  Names inputs = node.inputs;
  std::erase(inputs, "");
  return write_parts(node.out, *parts, inputs);
}

Names write_parts(GraphWriter& out, const Graph& parts, const Names& inputs) {
  const auto stays_whole = [](const Op& op, const Ports&) { return writer_of(op) != nullptr; };
  const Graph wide = expand_and_widen(parts, stays_whole);
  return write_nodes(out, fold_with(evaluator_on(cpu({.threads = 1})), wide, stays_whole), inputs);
}

Writer writer_of(const Op& op) {
  const Counterpart* counterpart = counterpart_of(op);
  if (counterpart == nullptr) return nullptr;
  for (const std::string_view attribute : op.deferred()) {
    if (std::ranges::count(counterpart->deferrable, attribute) == 0) return nullptr;
  }
  return [](const NodeExport& node) { return write_as(*counterpart_of(node.node.op), node); };
}

}  // namespace tenon::detail::onnx
