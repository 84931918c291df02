/// Constant folding. It computes the nodes whose inputs are known at compile time, and simplifies
/// whatever their results decide:
///
///     %sizes = ShapeOf(%x)                    %flat = Reshape(%x, shape=[8,-1])
///     %rows = Slice(%sizes, 0 to 1)           %product = MatMul(%flat, %w)
///     %shape = Concat(%rows, [-1])       =>   %y = Add(%product, %bias)
///     %flat = Reshape(%x, shape=%shape)
///     %y = Gemm(%flat, %w, %bias)
///
/// So a deferred attribute becomes a plain one, a composite operator is expanded into its parts, an
/// If with a known condition is replaced by its branch, and a short Loop is unrolled.
///
/// If the graph has a table of sizes, the same happens where those are open. The arithmetic then
/// becomes expressions, and each size that is left gets a symbol.

#include "pass/fold.hpp"

#include <algorithm>

#include <tenon/ops/quantisation.hpp>
#include <tenon/ops/rearrangement.hpp>
#include <tenon/ops/structural.hpp>

#include "graph/infer.hpp"
#include "graph/open_sizes.hpp"
#include "graph/replay.hpp"
#include "graph/subgraphs.hpp"
#include "op/body.hpp"
#include "ops/control/control.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/movement/open_sizes.hpp"
#include "ops/movement/shape_arithmetic.hpp"
#include "pass/name_sizes.hpp"
#include "pass/nested.hpp"
#include "pass/widen_halves.hpp"

namespace tenon {
namespace {

/// Folding a node such as Expand makes the constants larger. This many bytes are allowed even when
/// the limit on folded bytes is spent, since shapes must be folded for the graph to run at all.
constexpr std::int64_t always_allowed_growth = 1024;
/// A result that is larger than its inputs by more than this is quicker to compute than to fetch.
constexpr std::int64_t max_growth = std::int64_t{256} << 20;

/// The most nodes that a loop is unrolled into, which lets its iterations fuse.
constexpr std::int64_t max_unrolled = 128;

/// What a tensor of the source graph has become: a constant, or a value of the target graph.
/// A constant gets a node only if a node that is kept reads it, so the intermediate forms of
/// weights are freed as soon as they have been used.
struct FoldedTensor {
  Tensor constant{};
  AnyValue value{};
  std::string name{};

  TensorType type() const { return constant ? constant.type() : value.type(); }
};
using Folded = std::shared_ptr<FoldedTensor>;
using FoldedList = std::vector<Folded>;

Folded wrap(AnyValue value) { return std::make_shared<FoldedTensor>(FoldedTensor{.value = value}); }
Folded wrap_constant(Tensor tensor, std::string name) {
  return std::make_shared<FoldedTensor>(FoldedTensor{std::move(tensor), {}, std::move(name)});
}
bool is_constant(const Folded& folded) { return folded && folded->constant; }

/// Stands for a branch that could not be folded. It has the same inputs and outputs, and reports
/// `error` only if a run takes it.
Graph failing_branch(const Graph& source, const Error& error) {
  Graph graph = detail::blank_like(source);
  for (const NodeId id : source.inputs()) graph.copy_node(source[id], {});
  const Node node{ops::Fail{error.what()}, "invalid", {}, std::vector<TensorType>(1)};
  const AnyValue never = graph.value({graph.copy_node(node, {})});
  detail::finish_like(graph, source, std::vector(source.outputs().size(), never));
  return graph;
}

/// Whether the node widens halves or codes, or reshapes codes that another node reads too.
bool enlarges_file(const Graph& graph, const Node& node) {
  if (node.inputs.empty() || !node.inputs[0] || node.outputs.empty()) return false;
  const TensorType& result = node.outputs[0];
  if (!result.is_static() || result.shape.element_count() < detail::least_compact_size)
    return false;
  const void* tag = node.op.record().tag;
  if (tag == &detail::type_tag<ops::Reshape>)
    return result.dtype == DType::u8 && graph.readers(node.inputs[0]).size() > 1;
  return tag == &detail::type_tag<ops::Dequantise> ||
         (tag == &detail::type_tag<ops::Cast> && detail::is_half(graph.type(node.inputs[0])) &&
          size_of(result.element()) > 2);
}

/// Whether inference could neither add to a node's types nor find fault with them. That holds for
/// arithmetic on weights, whose types were all known when it was added.
bool is_typed_already(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const auto is_static = [&](Entry input) { return !input || graph.type(input).is_static(); };
  return node.is_constant && node.op.deferred_count() == 0 &&
         std::ranges::all_of(node.inputs, is_static) &&
         std::ranges::all_of(node.outputs, &TensorType::is_static);
}

/// Whether the result has the elements of `x` in the same order, so that it can share their memory.
/// A transpose does if it moves only axes of size 1, as in the weights of a pointwise convolution.
bool only_reshapes(const Node& node, const Tensor& x) {
  if (node.op.is<ops::Expand>()) return node.outputs[0].shape.element_count() == x.size();
  const auto* transpose = node.op.as<ops::Transpose>();
  if (transpose == nullptr) return false;
  const int rank = x.shape().size();
  Ints moved;
  for (const std::int64_t axis : transpose->permutation(rank).axes(rank)) {
    if (x.shape()[axis] != 1) moved.push_back(axis);
  }
  return std::ranges::is_sorted(moved);
}

class ConstantFolder {
 public:
  /// The options and the budget of bytes, which a graph shares with its subgraphs.
  struct Shared {
    const detail::Evaluator& evaluate;
    detail::Keeps keeps;
    detail::LoopPrograms loop_programs;
    detail::CompactWeights compact_weights;
    std::int64_t bytes_left;
    /// Null unless open sizes are to become expressions.
    std::shared_ptr<detail::SizeTable> sizes;
    bool notes_halves;
    /// The outermost source, which nothing reads afterwards.
    Graph& spent;
  };

  /// For a subgraph, `given` are its node's inputs. Those that are constants are folded into it.
  static Graph run(const Graph& source, Shared& shared, const FoldedList& given = {}) {
    Graph target = detail::blank_like(source);
    ConstantFolder folder(target, shared);
    auto position = std::ssize(given) - std::ssize(source.inputs());
    const auto input = [&](AnyValue value) {
      const Folded folded = position >= 0 && !given.empty() ? given[position] : nullptr;
      ++position;
      if (is_constant(folded)) return wrap_constant(folded->constant, folded->name);
      if (shared.sizes) detail::name_sizes(target, value.entry().node, *shared.sizes);
      return wrap(value);
    };
    detail::rebuild_into<Folded>(
        target, source, input,
        [&](NodeId id, const FoldedList& inputs) {
          return folder.visit(source, id, inputs, nullptr);
        },
        [&](const Folded& folded) { return folder.materialise(folded); });
    return target;
  }

 private:
  ConstantFolder(Graph& target, Shared& shared) : target_(target), shared_(shared) {}

  FoldedList visit(const Graph& source, NodeId id, FoldedList inputs, const Node* parent) {
    Node node = source[id];
    if (parent != nullptr) {
      node.name.insert(0, parent->name + "/");
      node.device = parent->device;
      const auto is_own = [&](const Graph::Output& output) { return output.entry.node == id; };
      detail::inherit_half_note(node, *parent, std::ranges::any_of(source.outputs(), is_own));
    }
    if (const auto* constant = node.op.as<Constant>()) {
      const bool is_spent = &source == &shared_.spent;
      return {wrap_constant(is_spent ? detail::take_constant(shared_.spent, id) : constant->value,
                            node.name)};
    }
    node.op = detail::with_constant_sizes(node.op);
    resolve_deferred(node, inputs);
    if (const auto* branch = node.op.as<ops::If>(); branch != nullptr && is_constant(inputs[0])) {
      const auto condition = inputs[0]->constant.values<bool>();
      require(condition.size() == 1, node, ": the condition must have one element");
      return inline_graph(condition[0] ? *branch->then_branch : *branch->else_branch, node, inputs);
    }

    Inference types = ports_of(node, inputs);
    // A branch or a loop is inferred below, once its subgraphs are folded.
    if (!is_typed_already(source, id) && !detail::is_control_flow(node.op))
      types = detail::infer_node(node, std::move(types), target_.registry());
    const detail::Body body = detail::body_of(node.op, target_.registry());
    if (is_expanded(node.op, body, types)) {
      if (std::optional<Graph> parts =
              detail::expand(node.op, types, target_.registry(), shared_.sizes)) {
        std::erase(inputs, nullptr);
        Graph used = detail::noting_halves(prune(*std::move(parts)), shared_.notes_halves);
        return inline_graph(detail::expand_and_widen(std::move(used), shared_.keeps), node, inputs);
      }
    }
    if (detail::is_control_flow(node.op)) {
      node.op = detail::map_subgraphs(node.op, [&](const Subgraph& nested) {
        return detail::within([&] { return to_string(node); },
                              [&] { return fold_subgraph(node.op, nested, types, inputs); });
      });
      types = detail::infer_node(node, std::move(types), target_.registry());
    }
    if (const auto* loop = node.op.as<ops::Loop>()) {
      const std::optional<Graph> parts = detail::within(
          [&] { return to_string(node); }, [&] { return count_trips(*loop, types, inputs); });
      if (parts) return inline_graph(*parts, node, inputs);
    }
    node.outputs = std::move(types).take_outputs();

    if (detail::widens_weights(source, node)) return keep(node, inputs);
    if (shared_.compact_weights == detail::CompactWeights::keep && enlarges_file(source, node))
      return keep(node, inputs);
    if (body != detail::Body::none && !source.is_pinned(id) && claim_folding(node, inputs)) {
      if (body == detail::Body::view ||
          (!inputs.empty() && is_constant(inputs[0]) && only_reshapes(node, inputs[0]->constant))) {
        return {
            wrap_constant(inputs[0]->constant.reshaped(node.outputs[0].shape.sizes()), node.name)};
      }
      if (shared_.evaluate) return evaluate(node, inputs);
    }
    return keep(node, inputs);
  }

  Graph fold_subgraph(const Op& op, const Subgraph& nested, const Ports& types,
                      FoldedList inputs) const {
    const auto fold = [&](const Graph& typed) { return run(typed, shared_, inputs); };
    if (const auto* loop = op.as<ops::Loop>()) {
      std::fill_n(inputs.begin(), detail::loop_controls + loop->carried, nullptr);
      return *detail::specialise_body(*loop, types, fold);
    }
    const Subgraph typed = detail::try_specialise(nested, types);
    try {
      return typed ? fold(*typed) : *nested;
    } catch (const Error& error) {
      if (!op.is<ops::If>()) throw;
      return failing_branch(*nested, error);
    }
  }

  /// If a loop's trip count is known, this returns it unrolled. If that would take too many nodes,
  /// it only records the count as the length of the outputs that stack a slice from each iteration.
  std::optional<Graph> count_trips(const ops::Loop& loop, Inference& types,
                                   const FoldedList& inputs) const {
    const std::optional<Size> trips = trips_of(loop, inputs);
    if (!trips) return std::nullopt;
    const auto is_static = [](const Folded& input) { return input->type().is_static(); };
    if (loop.joined == 0 && trips->is_constant() && *trips <= max_unrolled / loop.body->size() &&
        std::ranges::all_of(inputs, is_static) && detail::has_fixed_sizes(*loop.body)) {
      return prune(run(detail::unrolled(loop, trips->value(), types), shared_, inputs));
    }
    for (int i = loop.carried; i < types.output_count() - loop.joined; ++i) {
      if (!types.output(i).has_rank()) continue;
      types.refine_output(i, Shape{*trips} + Shape::of_rank(types.output(i).rank() - 1));
    }
    return std::nullopt;
  }

  std::optional<Size> trips_of(const ops::Loop& loop, const FoldedList& inputs) const {
    const Tensor& starts = inputs[0]->constant;
    if (const auto trips = detail::trip_count(*loop.body, starts, inputs[1]->constant))
      return *trips;
    if (!starts || !detail::never_breaks(*loop.body) || !inputs[1]->value) return std::nullopt;
    const auto* limit = inputs[1]->value.node().op.as<detail::Sizes>();
    return limit != nullptr ? std::optional(max(limit->values.at(0), 0)) : std::nullopt;
  }

  static void resolve_deferred(Node& node, FoldedList& inputs) {
    const auto first = inputs.begin() + node.port_count();
    if (first == inputs.end() || !std::all_of(first, inputs.end(), is_constant)) return;
    std::vector<Tensor> values;
    for (auto folded = first; folded != inputs.end(); ++folded)
      values.push_back((*folded)->constant);
    node.op =
        detail::within([&] { return to_string(node); }, [&] { return node.op.resolved(values); });
    inputs.erase(first, inputs.end());
    node.inputs.resize(inputs.size());
  }

  static Inference ports_of(const Node& node, const FoldedList& inputs) {
    std::vector<std::optional<TensorType>> types(node.port_count());
    for (int i = 0; i < node.port_count(); ++i) {
      if (inputs[i]) types[i] = inputs[i]->type();
    }
    return {std::move(types), node.outputs};
  }

  bool is_expanded(const Op& op, detail::Body body, const Ports& types) const {
    if (op.is<ops::LoopProgram>()) return shared_.loop_programs == detail::LoopPrograms::expand;
    return body == detail::Body::composition &&
           (shared_.keeps == nullptr || !shared_.keeps(op, types));
  }

  /// Whether the node's inputs are known and its results fit the budget, which is then charged.
  bool claim_folding(const Node& node, const FoldedList& inputs) {
    std::int64_t growth = 0;
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (!inputs[i]) continue;
      const bool unread = node.access(i) == Port::Access::unread;
      if (unread ? !inputs[i]->type().is_static() : !is_constant(inputs[i])) return false;
      growth -= inputs[i]->constant.byte_size();
    }
    const std::int64_t most = std::clamp(shared_.bytes_left, always_allowed_growth, max_growth);
    const auto fits = [&](const TensorType& type) {
      return type.is_static() && (growth += type.byte_size()) <= most;
    };
    if (!std::ranges::all_of(node.outputs, fits)) return false;
    shared_.bytes_left -= std::max<std::int64_t>(growth, 0);
    return true;
  }

  FoldedList evaluate(const Node& node, const FoldedList& inputs) const {
    Graph alone(target_.registry());
    std::vector<AnyValue> arguments(inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i]) continue;
      const TensorType type = inputs[i]->type();
      const Tensor value = is_constant(inputs[i])
                               ? inputs[i]->constant
                               : Tensor::borrow(type.element(), type.shape.sizes(), nullptr);
      arguments[i] = alone.value({alone.copy_node({Constant{value}, "", {}, {type}}, {})});
    }
    for (const AnyValue& output : alone.values(alone.copy_node(node, arguments))) {
      alone.output("", output);
    }
    FoldedList results;
    for (Tensor& result : shared_.evaluate(std::move(alone))) {
      results.push_back(wrap_constant(std::move(result), node.name));
    }
    return results;
  }

  FoldedList keep(const Node& node, const FoldedList& inputs) {
    std::vector<AnyValue> arguments;
    for (const Folded& input : inputs) arguments.push_back(materialise(input));
    const NodeId id = target_.copy_node(node, arguments);
    if (node.op.deferred_count() > 0) {
      // The constants that folding has found may be elements of a deferred attribute.
      const Inference types = detail::infer_node(target_, target_[id]);
      for (int i = 0; i < types.output_count(); ++i) target_.refine({id, i}, types.output_type(i));
    }
    if (shared_.sizes) {
      if (const Folded simpler = in_open_sizes(id)) return {simpler};
      detail::name_sizes(target_, id, *shared_.sizes);
    }
    FoldedList results;
    for (const AnyValue& value : target_.values(id)) results.push_back(wrap(value));
    return results;
  }

  /// What can stand for a node that only computes with sizes, or only reshapes, broadcasts or tiles
  /// to them.
  Folded in_open_sizes(NodeId id) {
    const Node& node = target_[id];
    if (node.is_leaf() || node.outputs.size() != 1 || node.op.is<detail::Sizes>()) return nullptr;
    const TensorType& type = node.outputs[0];
    const auto replaced_by = [&](const Op& op, const std::vector<AnyValue>& inputs) {
      Node copy = node;
      copy.op = op;
      return wrap(target_.value({target_.copy_node(copy, inputs)}));
    };
    if (auto values = detail::all_elements(target_, {id})) {
      const detail::Sizes list{*std::move(values), type.shape.sizes()};
      if (detail::table_of(list.values) != nullptr) {
        return replaced_by(Op(list).with_types({type.element()}), {});
      }
      return wrap_constant(list.tensor(type.element(), {}), node.name);
    }
    const void* tag = node.op.record().tag;
    if (tag == &detail::type_tag<ops::Tile> && node.op.deferred_count() > 0) {
      const AnyValue x = target_.value(node.inputs[0]);
      const auto repeats = detail::all_elements(target_, node.inputs[1]);
      return repeats && x.shape().has_extents() ? wrap(detail::side_by_side(x, *repeats)) : nullptr;
    }
    const bool expands = tag == &detail::type_tag<ops::Expand>;
    if (node.op.deferred_count() == 0 || (!expands && tag != &detail::type_tag<ops::Reshape>))
      return nullptr;
    // The node's own type may have sizes that only running it can tell.
    Node bare = node;
    bare.outputs = {{type.dtype}};
    const Shape shape = detail::infer_node(target_, bare).output(0);
    if (!shape.has_extents()) return nullptr;
    bare.op = expands ? Op(detail::Broadcast(shape)) : Op(detail::View(shape));
    bare.inputs.resize(1);
    // For a view, this adds the guard that both shapes have as many elements.
    detail::infer_node(target_, bare);
    return replaced_by(detail::with_constant_sizes(bare.op), {target_.value(node.inputs[0])});
  }

  /// Folds the nodes of `graph` in place of `node`. Its inputs are the last ones of `inputs`.
  FoldedList inline_graph(const Graph& graph, const Node& node, const FoldedList& inputs) {
    const FoldedList arguments(inputs.end() - std::ssize(graph.inputs()), inputs.end());
    FoldedList outputs = detail::replay(
        graph, target_, arguments,
        [&](NodeId id, const FoldedList& values) { return visit(graph, id, values, &node); });
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      Folded& output = outputs[i];
      if (output->constant) continue;
      // The node's result is the variable's value at this point, so a later write needs a snapshot.
      if (output->value.node().op.is<Variable>()) {
        output = wrap(target_.add(ops::Identity{}, output->value).named(node.name));
      }
      target_.refine(output->value.entry(), node.outputs[i]);
    }
    return outputs;
  }

  /// The value in the target graph, for which a constant gets its node now.
  AnyValue materialise(const Folded& folded) {
    if (!folded) return {};
    if (!folded->value) {
      const Node node{Constant{folded->constant}, folded->name, {}, {folded->constant.type()}};
      folded->value = target_.value({target_.copy_node(node, {})});
    }
    return folded->value;
  }

  Graph& target_;
  Shared& shared_;
};

/// False only if folding would copy the node unchanged.
bool may_fold(const Graph& graph, const Node& node) {
  if (node.is_leaf() || detail::has_open_attribute(node.op) || node.op.is<detail::ReadSizes>())
    return false;
  if (node.op.deferred_count() > 0 || node.op.record().compose != nullptr ||
      detail::is_control_flow(node.op)) {
    return true;
  }
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    const bool is_read = node.inputs[i] && node.access(i) != Port::Access::unread;
    if (is_read && !graph[node.inputs[i].node].is_constant) return false;
  }
  return true;
}

}  // namespace

Graph detail::fold_with(const Evaluator& evaluate, Graph graph, Keeps keeps,
                        LoopPrograms loop_programs, CompactWeights compact_weights) {
  const std::shared_ptr<SizeTable> sizes = size_table_of(graph);
  const auto has_work = [&](NodeId id) {
    const auto has_extents = [](const TensorType& type) { return type.shape.has_extents(); };
    return may_fold(graph, graph[id]) ||
           (sizes && !std::ranges::all_of(graph[id].outputs, has_extents));
  };
  if (!any_node(graph, has_work)) {
    return prune(std::move(graph));
  }
  ConstantFolder::Shared shared{evaluate,
                                keeps,
                                loop_programs,
                                compact_weights,
                                graph.registry().limits().folded_bytes,
                                sizes,
                                graph.attributes().contains(half_note),
                                graph};
  return prune(ConstantFolder::run(graph, shared));
}

}  // namespace tenon
