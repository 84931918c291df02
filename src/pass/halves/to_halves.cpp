#include "pass/halves/to_halves.hpp"

#include <cmath>

#include <tenon/ops/attention.hpp>
#include <tenon/ops/linear.hpp>
#include <tenon/ops/movement.hpp>
#include <tenon/ops/operators.hpp>

#include "graph/conversions.hpp"
#include "graph/replay.hpp"
#include "graph/subgraphs.hpp"
#include "op/body.hpp"
#include "ops/elementwise/formula.hpp"
#include "pass/halves/narrow_halves.hpp"
#include "pass/nested.hpp"
#include "pass/widen_halves.hpp"

namespace tenon::detail {
namespace {

/// Whether f16 would neither overflow on the tensor's numbers nor lose bits of the largest.
bool suits_f16(const Tensor& tensor) {
  constexpr float largest = 65504;
  constexpr float least_normal = 0x1p-14F;
  float peak = 0;
  for (const float value : tensor.values<float>()) {
    if (std::isfinite(value)) peak = std::max(peak, std::abs(value));
  }
  return peak <= largest && (peak == 0 || peak >= least_normal);
}

/// Spells Gemm and Dense as a MatMul, whose gradient has the type of the product itself.
Graph with_plain_products(const Graph& graph) {
  return fold_with(nullptr, graph, [](const Op& op, const Ports&) {
    return !op.is<ops::Gemm>() && !op.is<ops::Dense>();
  });
}

class HalfConverter {
 public:
  using Values = std::vector<AnyValue>;

  HalfConverter(const Graph& source, Graph& target, const HalfPrecisionOptions& options)
      : source_(source), target_(target), options_(options), counts_(source.size()) {}

  Values visit(NodeId id, Values inputs) {
    Node node = source_[id];
    counts_[id] = is_count(node);
    const bool narrows = can_be_half(id) && should_be_half(node, inputs);
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (!inputs[i]) continue;
      inputs[i] = narrows && is_retyped(node, i) ? as_half(inputs[i], holds_weights(node))
                                                 : as_declared(inputs[i], node.inputs[i]);
    }
    if (narrows) {
      if (node.op.is<ops::Formula>()) node.op = node.op.with_types({options_.dtype});
      for (TensorType& type : node.outputs) type.dtype = options_.dtype;
    }
    return target_.values(target_.copy_node(node, inputs));
  }

  AnyValue as_declared(const AnyValue& value, Entry original) {
    const bool is_changed = source_.type(original).dtype == DType::f32 && is_half(value.type());
    return is_changed ? casts_.apply(value, implicit_cast(DType::f32)) : value;
  }

 private:
  bool is_retyped(const Node& node, int input) const {
    if (!node.op.is<ops::Formula>()) return is_moved(node, input);
    return source_.type(node.inputs[input]).dtype == DType::f32;
  }

  /// Positions and other counts of more than 2,048 have no exact f16. A rotary embedding makes its
  /// angles from them with a product.
  bool is_count(const Node& node) const {
    if (node.outputs.empty() || node.is_leaf()) return false;
    if (node.op.record().tag == &type_tag<ops::Range>) return true;
    const bool is_formula = node.op.record().trace != nullptr;
    if (!is_formula && !only_moves(source_, node)) return false;
    bool has_count = false;
    for (int i = 0; i < node.port_count(); ++i) {
      const Entry input = node.inputs[i];
      if (!input || source_[input.node].is_constant || !(is_formula || is_moved(node, i))) continue;
      const std::optional<DType> dtype = source_.type(input).dtype;
      if (!counts_[input.node] && dtype != DType::i32 && dtype != DType::i64) return false;
      has_count = true;
    }
    return has_count;
  }

  /// Kernel-form operators, subgraphs and variables would see rounded values, so they get f32.
  bool can_be_half(NodeId id) const {
    const Node& node = source_[id];
    const Body body = body_of(Op(node.op.record()), source_.registry());
    if (body == Body::none || body == Body::kernel || node.outputs.empty() ||
        source_.is_pinned(id) || !subgraphs(node.op).empty() ||
        (options_.keep && options_.keep(node))) {
      return false;
    }
    const Signature& sig = node.op.sig();
    for (int i = 0; i < std::ssize(node.outputs); ++i) {
      if (node.outputs[i].dtype != DType::f32 || sig.output(i).variable != sig.output(0).variable)
        return false;
    }
    if (node.op.is<ops::Formula>()) return !is_implicit_cast(source_, node);
    return sig.output(0).allowed.contains(options_.dtype) && sig.free_types().empty();
  }

  bool should_be_half(const Node& node, const Values& inputs) const {
    const bool multiplies = is_product(node.op) || node.op.is<ops::Gemm>() ||
                            node.op.is<ops::Dense>() || is_attention(node.op);
    int halves = 0;
    int others = 0;
    for (int i = 0; i < node.port_count(); ++i) {
      if (!inputs[i] || !is_retyped(node, i)) continue;
      if (multiplies && counts_[node.inputs[i].node]) return false;
      if (const auto* constant = inputs[i].node().op.as<Constant>()) {
        if (options_.dtype == DType::f16 && !suits_f16(constant->value)) return false;
      } else {
        ++(is_half(inputs[i].type()) ? halves : others);
      }
    }
    if (multiplies || is_table(node, inputs)) return true;
    // Joining halves to f32, as a decoder does with its cache, leaves the f32 alone.
    return halves > 0 && (others == 0 || !only_moves(source_, node));
  }

  /// Smaller tables are more likely to hold exact numbers than learned ones.
  static bool is_table(const Node& node, const Values& inputs) {
    constexpr std::int64_t least_size = 1 << 20;
    if (!node.op.is<ops::Gather>()) return false;
    const auto* table = inputs[0].node().op.as<Constant>();
    return table != nullptr && table->value.size() >= least_size;
  }

  /// Whether its constants are weights or biases. A library adds a bias only in the product's type.
  static bool holds_weights(const Node& node) {
    return is_product(node.op) || node.op.is<ops::Gemm>() || node.op.is<ops::Dense>() ||
           node.op.is<ops::Gather>() || node.op.is<ops::Add>();
  }

  AnyValue as_half(const AnyValue& value, bool rounds_constants) {
    if (is_half(value.type())) return value;
    const auto* constant = value.node().op.as<Constant>();
    if (constant == nullptr || !rounds_constants || constant->value.size() == 1)
      return casts_.apply(value, implicit_cast(options_.dtype));
    AnyValue& rounded = constants_[value.entry().node];
    if (!rounded) {
      const std::string name = value.node().name;
      rounded = target_.constant(constant->value.cast(options_.dtype));
      target_.rename(rounded.entry().node, concat(name, "_", options_.dtype));
    }
    return rounded;
  }

  const Graph& source_;
  Graph& target_;
  const HalfPrecisionOptions& options_;
  std::vector<bool> counts_;
  Conversions casts_;
  std::map<NodeId, AnyValue> constants_;
};

Graph converted_to_halves(Graph graph, const HalfPrecisionOptions& options) {
  graph = transform_subgraphs(std::move(graph), [&](Graph nested) {
    return converted_to_halves(std::move(nested), options);
  });
  Graph target = blank_like(graph);
  HalfConverter converter(graph, target, options);
  auto output = graph.outputs().begin();
  rebuild_into<AnyValue>(
      target, graph, std::identity{},
      [&](NodeId id, const std::vector<AnyValue>& inputs) { return converter.visit(id, inputs); },
      [&](const AnyValue& value) { return converter.as_declared(value, (output++)->entry); });
  return prune(std::move(target));
}

}  // namespace

Graph to_halves(const Graph& graph, const HalfPrecisionOptions& options) {
  require(is_half({options.dtype}), "half precision is f16 or bf16, not ", options.dtype);
  return converted_to_halves(with_plain_products(graph), options);
}

}  // namespace tenon::detail
