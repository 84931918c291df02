#include "pass/halves/narrow_halves.hpp"

#include <ranges>

#include <tenon/ops/attention.hpp>
#include <tenon/ops/convolution.hpp>
#include <tenon/ops/linear.hpp>
#include <tenon/ops/operators.hpp>
#include <tenon/ops/pooling.hpp>

#include "graph/conversions.hpp"
#include "graph/replay.hpp"
#include "op/body.hpp"
#include "ops/elementwise/formula.hpp"
#include "pass/fused_builder.hpp"
#include "pass/nested.hpp"
#include "pass/whole.hpp"
#include "pass/widen_halves.hpp"

namespace tenon::detail {
namespace {

/// Whatever its attributes, which may be deferred.
template <class... Operators>
bool is_one_of(const Op& op) {
  return (... || (op.record().tag == &type_tag<Operators>));
}

/// Decides, for each node, the half type in which its results are kept.
class HalfChoice {
 public:
  explicit HalfChoice(const Graph& graph)
      : graph_(graph), declared_(graph.size()), is_narrow_(graph.size()) {
    const std::vector<NodeId> order = graph.order();
    for (const NodeId id : order) declared_[id] = find_declared(id);
    for (const NodeId id : std::views::reverse(order)) {
      if (runs_narrow(id)) is_narrow_[id] = true;
      if (!is_narrow_[id] || !(runs_narrow(id) || only_moves(graph, graph[id]))) continue;
      for (int i = 0; i < graph[id].port_count(); ++i) {
        if (!is_moved(graph[id], i)) continue;
        const NodeId input = graph[id].inputs[i].node;
        if (declared_[input] == declared_[id] && !graph.is_pinned(input)) is_narrow_[input] = true;
      }
    }
  }

  /// The half type that the node had before widening.
  std::optional<DType> declared(NodeId id) const { return declared_[id]; }
  /// That type, if the node's results are to be kept in it.
  std::optional<DType> kept(NodeId id) const {
    return is_narrow_[id] ? declared_[id] : std::nullopt;
  }

  /// Whether its own kernel is to take halves.
  bool runs_narrow(NodeId id) const {
    const Node& node = graph_[id];
    // Keys that are kept in f32, as a decoder's cache may be, would be converted whole in each run.
    return declared_[id] && kernel_takes_halves(node.op) && !graph_.is_pinned(id) &&
           (!is_attention(node.op) || declared_[node.inputs[1].node]);
  }

 private:
  std::optional<DType> find_declared(NodeId id) const {
    const Node& node = graph_[id];
    if (node.is_leaf() || node.outputs.empty() || node.outputs[0].dtype != DType::f32) return {};
    if (is_implicit_cast(graph_, node)) return graph_.type(node.inputs[0]).dtype;
    if (const std::string_view note = half_note_of(node); !note.empty())
      return note == "f16" ? DType::f16 : DType::bf16;
    // The gradient of Attention is made from parts that have been widened, and so has no note.
    if (node.op.is<ops::FlexAttentionGradient>()) {
      const auto of = [&](int port) { return declared_[node.inputs[port].node]; };
      return of(1) == of(2) && of(2) == of(3) ? of(1) : std::nullopt;
    }
    // The transposes that the layout pass adds have no note.
    const bool is_rearranged = node.inputs.size() == 1 && only_moves(graph_, node);
    return is_rearranged ? declared_[node.inputs[0].node] : std::nullopt;
  }

  const Graph& graph_;
  std::vector<std::optional<DType>> declared_;
  std::vector<bool> is_narrow_;
};

/// A tensor of the source graph, as the new graph has it.
struct KeptTensor {
  /// In the type that the source gives it, or in a half type in place of f32.
  AnyValue value{};
  /// The half variable that `value` was converted from. It is as good until it is written.
  AnyValue variable{};
  int version = 0;

  AnyValue narrowest() const {
    const bool is_current = variable && variable.graph().version(variable.entry().node) == version;
    return is_current ? variable : value;
  }
};

class HalfNarrower {
 public:
  using Operands = std::vector<KeptTensor>;

  HalfNarrower(const Graph& source, Graph& target)
      : source_(source), target_(target), choice_(source), uses_(use_counts(source)) {}

  Operands visit(NodeId id, const Operands& inputs) {
    Node node = source_[id];
    node.annotations.erase(half_note);
    if (source_.is_pinned(id) || node.is_leaf()) return as_written(node, inputs);
    if (is_implicit_cast(source_, node)) return {cast_of(node, inputs[0])};
    const std::optional<DType> kept = choice_.kept(id);
    if (kept && choice_.runs_narrow(id)) return narrowed(node, inputs, *kept);
    if (only_moves(source_, node) && node.outputs[0].dtype == DType::f32) {
      const std::optional<DType> half = kept ? kept : common_half(node, inputs);
      if (half) return narrowed(node, inputs, *half);
    }
    Operands results = as_written(node, inputs);
    if (const int port = scaled_product(id); port >= 0)
      return {{with_scale_fused(inputs[port].value, results[0].value, port)}};
    for (KeptTensor& result : results) {
      if (kept && result.value.dtype() == DType::f32) result.value = in_type(result.value, *kept);
    }
    return results;
  }

  /// The tensor in the type that the source graph gives it.
  AnyValue as_declared(const KeptTensor& tensor, const TensorType& type) {
    return type.dtype == DType::f32 ? in_type(tensor.value, DType::f32) : tensor.value;
  }

 private:
  Operands copy(const Node& node, const std::vector<AnyValue>& arguments) {
    const std::optional<NodeId> twin = twin_of(node, arguments);
    Operands results;
    for (const AnyValue& value : target_.values(twin ? *twin : target_.copy_node(node, arguments)))
      results.push_back({value});
    return results;
  }

  /// Widening moves a tensor in both precisions, as where a decoder appends to its cache. Once both
  /// are halves, the earlier node serves for the later.
  std::optional<NodeId> twin_of(const Node& node, const std::vector<AnyValue>& arguments) const {
    if (node.is_leaf() || node.outputs.empty() || !is_half(node.outputs[0]) ||
        !only_moves(source_, node)) {
      return std::nullopt;
    }
    const auto is_same = [](Entry input, const AnyValue& argument) {
      if (!input || !argument) return !input && !argument;
      return input == argument.entry() && !argument.node().op.is<Variable>();
    };
    for (const auto& [id, port] : target_.readers(arguments[0].entry())) {
      const Node& other = target_[id];
      if (other.op == node.op && other.device == node.device && other.outputs == node.outputs &&
          std::ranges::equal(other.inputs, arguments, is_same)) {
        return id;
      }
    }
    return std::nullopt;
  }

  Operands as_written(const Node& node, const Operands& inputs) {
    Conversions own_casts;
    std::vector<AnyValue> arguments;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      AnyValue value = inputs[i].value;
      if (value && is_half(value.type()) && source_.type(node.inputs[i]).dtype == DType::f32) {
        // A cast cannot fuse with a formula that broadcasts it, so those share one.
        const bool is_broadcast =
            node.op.record().trace != nullptr && value.shape() != node.outputs[0].shape;
        value = converted(is_broadcast ? casts_ : own_casts, value, DType::f32);
      }
      arguments.push_back(value);
    }
    return copy(node, arguments);
  }

  Operands narrowed(Node node, const Operands& inputs, DType half) {
    std::vector<AnyValue> arguments;
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (is_moved(node, i)) {
        arguments.push_back(in_type(inputs[i].narrowest(), half));
      } else {
        const Entry input = node.inputs[i];
        arguments.push_back(input ? as_declared(inputs[i], source_.type(input)) : AnyValue());
      }
    }
    for (TensorType& type : node.outputs) {
      if (type.dtype == DType::f32) type.dtype = half;
    }
    return copy(node, arguments);
  }

  KeptTensor cast_of(const Node& node, const KeptTensor& input) {
    const AnyValue& value = input.value;
    if (is_half(node.outputs[0]))
      return value.dtype() == node.outputs[0].dtype ? input : as_written(node, {input})[0];
    // A variable cannot stand for a value, since it may be written before that is read.
    if (!value.node().op.is<Variable>()) return {value};
    return {copy(node, {value})[0].value, value, target_.version(value.entry().node)};
  }

  /// The half type in which all that the node moves is kept, if there is one.
  static std::optional<DType> common_half(const Node& node, const Operands& inputs) {
    const TensorType first = inputs[0].narrowest().type();
    for (int i = 1; i < std::ssize(inputs); ++i) {
      if (is_moved(node, i) && inputs[i].narrowest().dtype() != first.dtype) return std::nullopt;
    }
    return is_half(first) ? first.dtype : std::nullopt;
  }

  /// If the node only scales a matrix product by a number, as Gemm's alpha does, this is the input
  /// that has the product. Otherwise it is -1.
  int scaled_product(NodeId id) const {
    const Node& node = source_[id];
    if (!is_one_of<ops::Mul, ops::Div, ops::Formula>(node.op)) return -1;
    const auto is_tensor = [&](Entry input) {
      const auto* constant = source_[input.node].op.as<Constant>();
      return constant == nullptr || constant->value.size() != 1;
    };
    if (std::ranges::count_if(node.inputs, is_tensor) != 1) return -1;
    const auto port = std::ranges::find_if(node.inputs, is_tensor);
    const Node& product = source_[port->node];
    // The fused node runs in the place of the scale, and so must read no variable that is written.
    const auto may_change = [&](Entry input) {
      const Node& maker = source_[input.node];
      return is_implicit_cast(source_, maker) && source_.version(maker.inputs[0].node) > 0;
    };
    const bool fuses = product.op.is<ops::MatMul>() && choice_.runs_narrow(port->node) &&
                       choice_.declared(id) == choice_.declared(port->node) &&
                       uses_[source_.entry_index(*port)] == 1 &&
                       product.outputs[0].shape == node.outputs[0].shape &&
                       std::ranges::none_of(product.inputs, may_change);
    return fuses ? static_cast<int>(port - node.inputs.begin()) : -1;
  }

  /// A product may overflow f16 until it is scaled. So the two become one node, which rounds last.
  AnyValue with_scale_fused(const AnyValue& product, const AnyValue& scaled, int port) {
    const NodeId first = product.entry().node;
    const NodeId last = in_type(scaled, product.dtype()).entry().node;
    const std::array members{first, scaled.node().inputs[port].node, scaled.entry().node, last};
    FusedBuilder builder(target_.registry());
    for (const NodeId id : members) {
      std::vector<AnyValue> outside;
      for (const Entry input : target_[id].inputs) {
        const bool is_member = std::ranges::count(members, input.node) > 0;
        outside.push_back(is_member ? AnyValue() : target_.value(input));
      }
      builder.add(target_, id, outside);
    }
    return target_.value({builder.finish(target_, target_, last, first)});
  }

  AnyValue in_type(const AnyValue& value, DType dtype) {
    if (value.dtype() == dtype) return value;
    // Folding has widened the small constants.
    if (const auto* constant = value.node().op.as<Constant>(); constant && dtype != DType::f32) {
      AnyValue& rounded = constants_[{value.entry().node, dtype}];
      if (!rounded) rounded = target_.constant(constant->value.cast(dtype));
      return rounded;
    }
    return converted(casts_, value, dtype);
  }

  static AnyValue converted(Conversions& casts, const AnyValue& value, DType dtype) {
    return casts.apply(value, implicit_cast(dtype), concat(value.node().name, "/", dtype));
  }

  const Graph& source_;
  Graph& target_;
  HalfChoice choice_;
  std::vector<int> uses_;
  Conversions casts_;
  std::map<std::pair<NodeId, DType>, AnyValue> constants_;
};

}  // namespace

bool is_product(const Op& op) {
  return is_one_of<ops::MatMul, ops::Einsum, ops::Conv, ops::ConvTranspose,
                   ops::ConvWeightsGradient>(op);
}

bool is_attention(const Op& op) {
  return is_one_of<ops::Attention>(op) || score_formulas_of(op) != nullptr;
}

bool kernel_takes_halves(const Op& op) {
  return is_product(op) || is_attention(op) ||
         is_one_of<ops::MaxPool, ops::AveragePool, ops::MaxPoolGradient, ops::AveragePoolGradient,
                   ops::RotaryEmbedding>(op);
}

bool only_moves(const Graph& graph, const Node& node) {
  const Body body = body_of(Op(node.op.record()), graph.registry());
  return (body == Body::engine || body == Body::view) && !node.has_effects() &&
         does_no_arithmetic(node) && is_moved(node, 0);
}

Graph narrow_halves(Graph graph) {
  graph = transform_subgraphs(std::move(graph), narrow_halves);
  if (!any_node(graph, [&](NodeId id) { return !half_note_of(graph[id]).empty(); })) return graph;
  Graph target = blank_like(graph);
  HalfNarrower narrower(graph, target);
  auto output = graph.outputs().begin();
  rebuild_into<KeptTensor>(
      target, graph, [](const AnyValue& input) { return KeptTensor{input}; },
      [&](NodeId id, const HalfNarrower::Operands& inputs) { return narrower.visit(id, inputs); },
      [&](const KeptTensor& tensor) {
        return narrower.as_declared(tensor, graph.type((output++)->entry));
      });
  return prune(std::move(target));
}

}  // namespace tenon::detail
