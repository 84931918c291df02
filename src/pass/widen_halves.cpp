#include "pass/widen_halves.hpp"

#include <algorithm>

#include <tenon/pass/passes.hpp>

#include "graph/conversions.hpp"
#include "graph/open_sizes.hpp"
#include "graph/replay.hpp"
#include "graph/subgraphs.hpp"
#include "op/body.hpp"
#include "ops/elementwise/formula.hpp"
#include "pass/fold.hpp"
#include "pass/nested.hpp"
#include "pass/whole.hpp"

namespace tenon {
namespace {

using detail::is_half;
using detail::is_moved;

bool has_halves(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (std::ranges::any_of(graph[id].outputs, is_half)) return true;
    for (const auto& [name, nested] : detail::subgraphs(graph[id].op)) {
      if (has_halves(*nested)) return true;
    }
  }
  return false;
}

/// A tensor of the source graph, in the precisions that the new graph has it in. Both are made
/// where both may be read, and pruning drops the one that is not.
struct Precisions {
  /// In a half type. It is exact if there is no `wide`, and otherwise that value rounded.
  AnyValue half{};
  /// In f32, or in its own type if that is no half type.
  AnyValue wide{};

  static Precisions of(const AnyValue& value) {
    return is_half(value.type()) ? Precisions{.half = value} : Precisions{.wide = value};
  }
};

class HalfWidener {
 public:
  using Operands = std::vector<Precisions>;

  HalfWidener(const Graph& source, Graph& target) : source_(source), target_(target) {}

  Operands visit(NodeId id, const Operands& inputs) {
    const Node& node = source_[id];
    if (detail::is_implicit_cast(source_, node)) {
      // A variable may be written before the readers of the cast run.
      const bool must_run = source_.is_pinned(id) || source_.version(node.inputs[0].node) > 0;
      return must_run ? unchanged(node, inputs) : Operands{retyped(inputs[0], node.outputs[0])};
    }
    const detail::Body body = body_in_run(node);
    if (body == detail::Body::formula) {
      return !rounds(node) && takes_f32(node) ? computed(node, inputs) : unchanged(node, inputs);
    }
    if ((body != detail::Body::engine && body != detail::Body::view) || node.has_effects()) {
      return unchanged(node, inputs);
    }
    if (detail::does_no_arithmetic(node))
      return is_moved(node, 0) ? moved(node, inputs) : unchanged(node, inputs);
    return takes_f32(node) ? computed(node, inputs) : unchanged(node, inputs);
  }

  /// The tensor in the type that the source graph gives it.
  AnyValue as_declared(const Precisions& tensor, const TensorType& type, bool is_folded = false) {
    return is_half(type) ? tensor.half : in_f32(tensor, is_folded);
  }

 private:
  /// In a plan with open sizes, a node may still wait for an attribute, or for sizes to be expanded
  /// with. It must not round what it would not have rounded with those known.
  detail::Body body_in_run(const Node& node) const {
    const detail::Body body = detail::body_of(node.op, source_.registry());
    // An operator that stays whole computes in f32, as an engine does.
    if (body == detail::Body::composition && detail::may_have_named_call(node.op)) {
      return detail::Body::engine;
    }
    if (!has_open_sizes_ || !detail::subgraphs(node.op).empty()) return body;
    const detail::Body bound = detail::body_of(Op(node.op.record()), source_.registry());
    const bool expands = bound == detail::Body::composition && !node.outputs.empty();
    return expands ? detail::Body::engine : bound;
  }

  /// Whether it is a Cast whose input or result must be rounded as its types say. One to a wider
  /// real or complex type only asks for precision, and one to the same type for nothing.
  bool rounds(const Node& node) const {
    if (!node.op.is<ops::Cast>()) return false;
    const std::optional<DType> to = node.outputs[0].dtype;
    const bool widens = to >= DType::f32 && to <= DType::c128;
    return !widens && to != source_.type(node.inputs[0]).dtype;
  }

  bool takes_f32(const Node& node) const {
    const auto suits = [](const Port& port, const TensorType& type) {
      return !is_half(type) || port.allowed.contains(DType::f32);
    };
    for (int i = 0; i < node.port_count(); ++i) {
      const Entry input = node.inputs[i];
      if (input && !suits(node.op.sig().input(i), source_.type(input))) return false;
    }
    return suits(node.op.sig().output(0), node.outputs[0]);
  }

  Operands unchanged(const Node& node, const Operands& inputs) {
    std::vector<AnyValue> arguments(inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!node.inputs[i]) continue;
      arguments[i] = as_declared(inputs[i], source_.type(node.inputs[i]), node.is_constant);
    }
    Operands results;
    for (const AnyValue& value : target_.values(target_.copy_node(node, arguments))) {
      results.push_back(Precisions::of(value));
    }
    return results;
  }

  Operands computed(const Node& node, const Operands& inputs) {
    Operands results;
    for (const AnyValue& value : add_in_f32(node, inputs)) {
      results.push_back(retyped({.wide = value}, node.outputs[results.size()]));
    }
    return results;
  }

  /// Moving commutes with rounding, so each precision of the result comes from the same precision
  /// of the inputs. Exact inputs, such as an embedding table, are thus never converted whole.
  Operands moved(const Node& node, const Operands& inputs) {
    bool has_half = static_cast<bool>(inputs[0].half);
    bool has_wide = false;
    std::vector<AnyValue> halves;
    for (int i = 0; i < std::ssize(inputs); ++i) {
      const auto& [half, wide] = inputs[i];
      halves.push_back(is_moved(node, i) || !wide ? half : wide);
      if (!is_moved(node, i)) continue;
      has_half = has_half && half && half.dtype() == inputs[0].half.dtype();
      has_wide = has_wide || wide;
    }
    Operands results(node.outputs.size());
    if (has_half) {
      Node narrow = node;
      for (TensorType& type : narrow.outputs) type.dtype = inputs[0].half.dtype();
      for (const AnyValue& value : target_.values(target_.copy_node(narrow, halves))) {
        results[value.entry().index].half = value;
      }
    }
    if (has_wide || !has_half) {
      for (const AnyValue& value : add_in_f32(node, inputs)) {
        results[value.entry().index].wide = value;
      }
    }
    return results;
  }

  std::vector<AnyValue> add_in_f32(Node node, const Operands& inputs) {
    std::vector<AnyValue> arguments;
    for (const Precisions& input : inputs) arguments.push_back(in_f32(input, node.is_constant));
    if (is_half(node.outputs[0]) && source_.attributes().contains(detail::half_note)) {
      node.annotations[detail::half_note] = detail::concat(node.outputs[0].element());
    }
    if (is_half(node.outputs[0]) && !node.op.sig().free_types().empty()) {
      node.op = node.op.with_types({DType::f32});
    }
    for (TensorType& type : node.outputs) {
      if (is_half(type)) type.dtype = DType::f32;
    }
    return target_.values(target_.copy_node(node, arguments));
  }

  /// The tensor, with a rounded form if `type` asks for one that it lacks.
  Precisions retyped(const Precisions& tensor, const TensorType& type) {
    if (!is_half(type) || (tensor.half && tensor.half.dtype() == type.dtype)) return tensor;
    const AnyValue wide = in_f32(tensor, false);
    return {converted(wide, detail::implicit_cast(type.element())), wide};
  }

  /// For a reader that `is_folded` the conversion is an explicit Cast, which folding computes
  /// whatever its size.
  AnyValue in_f32(const Precisions& tensor, bool is_folded) {
    if (tensor.wide || !tensor.half) return tensor.wide;
    return converted(tensor.half, is_folded ? Op(ops::Cast{}).with_types({DType::f32})
                                            : detail::implicit_cast(DType::f32));
  }

  AnyValue converted(const AnyValue& value, const Op& cast) {
    return casts_.apply(value, cast,
                        detail::concat(value.node().name, "/", cast.chosen_types()[0]));
  }

  const Graph& source_;
  Graph& target_;
  bool has_open_sizes_ = detail::size_table_of(source_) != nullptr;
  detail::Conversions casts_;
};

}  // namespace

bool detail::does_no_arithmetic(const Node& node) {
  return node.op.sig().output(0).allowed.contains(DType::u2);
}

bool detail::is_moved(const Node& node, int input) {
  const int variable = node.op.sig().output(0).variable;
  return input < node.port_count() && node.inputs[input] && variable >= 0 &&
         node.op.sig().input(input).variable == variable;
}

void detail::inherit_half_note(Node& part, const Node& whole, bool gives_output) {
  const std::string_view note = half_note_of(whole);
  if (note.empty() || part.outputs.empty()) return;
  if (gives_output || may_have_named_call(part.op) || does_no_arithmetic(part))
    part.annotations[half_note] = note;
}

Graph detail::noting_halves(Graph graph, bool wanted) {
  if (wanted) graph.attributes().set(half_note, true);
  return graph;
}

Graph detail::widen_folded(Graph graph) {
  if (!has_halves(graph)) return graph;
  const bool notes = graph.attributes().contains(half_note);
  graph = transform_subgraphs(std::move(graph), [notes](Graph nested) {
    return widen_folded(noting_halves(std::move(nested), notes));
  });
  Graph target = blank_like(graph);
  HalfWidener widener(graph, target);
  auto output = graph.outputs().begin();
  rebuild_into<Precisions>(
      target, graph, Precisions::of,
      [&](NodeId id, const HalfWidener::Operands& inputs) { return widener.visit(id, inputs); },
      [&](const Precisions& tensor) {
        return widener.as_declared(tensor, graph.type((output++)->entry));
      });
  return prune(std::move(target));
}

Graph detail::expand_and_widen(Graph graph, detail::Keeps keeps) {
  if (!has_halves(graph)) return graph;
  // Without an evaluator, folding rounds no constant.
  return widen_folded(fold_with(nullptr, graph, keeps));
}

bool detail::widens_weights(const Graph& graph, const Node& node) {
  // Scales, biases and the like are not worth a step in each run.
  constexpr std::int64_t most_folded_bytes = 64 << 10;
  if (!is_implicit_cast(graph, node)) return false;
  const TensorType& result = node.outputs[0];
  return !is_half(result) && result.is_static() && result.byte_size() > most_folded_bytes;
}

Graph passes::WidenHalves::operator()(Graph graph) const {
  return detail::expand_and_widen(std::move(graph));
}

}  // namespace tenon
