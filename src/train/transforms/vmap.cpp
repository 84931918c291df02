/// Maps a graph over a new first axis. Values that do not depend on the batch stay as they are:
///
///     %h: [m] = MatMul(%w, %x)               %h: [b,m] = Einsum("ij,Zj->Zi", %w, %x)
///     %s: [m] = Exp(%bias)            =>     %s: [m] = Exp(%bias)
///     %y: [m] = Mul(%h, %s)                  %y: [b,m] = Mul(%h, %s)
///
/// A node whose axes do not allow that is replaced by its parts, and one that has no parts runs in
/// a loop over the batch.

#include <tenon/ops/training.hpp>
#include <tenon/pass/passes.hpp>
#include <tenon/train/transforms.hpp>

#include "graph/infer.hpp"
#include "graph/open_sizes.hpp"
#include "graph/replay.hpp"
#include "op/attributes.hpp"
#include "op/body.hpp"
#include "ops/control/capture.hpp"
#include "ops/control/control.hpp"
#include "ops/elementwise/formula.hpp"
#include "pass/widen_halves.hpp"
#include "train/postponed.hpp"
#include "train/reverse_mode.hpp"
#include "train/transforms/batch_rules.hpp"

namespace tenon {
namespace detail {
namespace {

using Values = std::vector<AnyValue>;
using MappedList = std::vector<Mapped>;

MappedList all_batched(const Values& values) {
  MappedList list;
  for (const AnyValue& value : values) list.push_back({value, true});
  return list;
}

/// False if a size depends on data, since that could differ within the batch.
bool has_uniform_sizes(const Graph& graph) {
  const auto is_uniform = [](const TensorType& type) { return type.shape.has_extents(); };
  return !any_node(graph, [&](NodeId id) {
    return graph.is_pinned(id) || !std::ranges::all_of(graph[id].outputs, is_uniform);
  });
}

class Batcher {
 public:
  Batcher(Graph& graph, Size size) : graph_(graph), size_(std::move(size)) {}

  /// Adds the nodes of a settled graph, and returns its outputs.
  MappedList add_graph(const Graph& body, const MappedList& arguments) {
    if (!has_uniform_sizes(body)) {
      return one_by_one(arguments, [&](Graph& step, const Values& slices) {
        return inline_graph(step, body, slices);
      });
    }
    return replay(body, graph_, arguments, [&](NodeId id, const MappedList& inputs) {
      return add_node({body[id], body.ports(id), inputs, size_, graph_});
    });
  }

 private:
  static Values add_copy(Graph& graph, Node node, const Values& inputs) {
    node.name = graph.unique_name(node.op, node.name);
    return graph.values(graph.copy_node(node, inputs));
  }

  MappedList add_node(BatchNode batch) {
    const Node& node = batch.node;
    for (int i = 0; i < node.port_count(); ++i) {
      if (!batch.inputs[i].is_batched || node.access(i) != Port::Access::unread) continue;
      batch.inputs[i] = {full(graph_, batch.ports.input_type(i), 0)};
    }
    if (std::ranges::none_of(batch.inputs, &Mapped::is_batched)) {
      MappedList outputs;
      for (const AnyValue& y : add_copy(graph_, node, values_of(batch.inputs)))
        outputs.push_back({y});
      return outputs;
    }
    if (const std::optional<Values> outputs = batched_by_axes(batch)) return all_batched(*outputs);
    if (const auto* loop = node.op.as<ops::Loop>()) {
      if (std::optional<MappedList> outputs = add_loop(*loop, batch)) return *std::move(outputs);
    }
    if (const std::optional<Graph> parts = parts_of(batch)) {
      std::erase_if(batch.inputs, [](const Mapped& input) { return !input.value; });
      const Graph::Scope scope(graph_, node.name);
      return add_graph(*parts, batch.inputs);
    }
    return one_by_one(batch.inputs, [&](Graph& step, const Values& slices) {
      return add_copy(step, node, slices);
    });
  }

  /// The parts would lose an operator's own gradient, and what it does in training.
  std::optional<Graph> parts_of(const BatchNode& batch) const {
    const Op& op = batch.node.op;
    if (body_of(op, graph_.registry()) != Body::composition ||
        has_training_hooks(op, batch.ports)) {
      return std::nullopt;
    }
    std::optional<Graph> parts = expand(op, batch.ports, graph_.registry(), size_table_of(graph_));
    if (!parts) return std::nullopt;
    return settled(expand_and_widen(prune(*std::move(parts)), has_training_hooks));
  }

  MappedList one_by_one(const MappedList& inputs,
                        const std::function<Values(Graph&, const Values&)>& add) {
    const auto iterate = [&](const AnyValue& position, const Values& /*carried*/, Values given) {
      for (std::size_t i = 0; i < given.size(); ++i) {
        if (inputs[i].is_batched) given[i] = given[i][position];
      }
      return add(position.graph(), given);
    };
    return all_batched(add_counted_loop(graph_, size_, {}, values_of(inputs), iterate));
  }

  /// One loop whose steps work on the whole batch. Nothing if their number may differ within it.
  std::optional<MappedList> add_loop(const ops::Loop& loop, const BatchNode& batch) {
    if (batch.inputs[0].is_batched || batch.inputs[1].is_batched || loop.joined > 0)
      return std::nullopt;
    const Graph own = settled_part(*specialise_body(loop, batch.ports), graph_);
    if (!has_uniform_sizes(own)) return std::nullopt;
    MappedList inputs = batch.inputs;
    // A carried value that one step makes batched must be so from the start.
    for (;;) {
      Graph body = blank_like(own);
      set_size_table(body, size_table_of(graph_));
      MappedList arguments;
      for (std::size_t i = loop_controls - body_controls; const NodeId id : own.inputs()) {
        const TensorType& type = own.type({id});
        const bool is_batched = inputs[i++].is_batched;
        const TensorType whole{type.dtype, Shape{size_} + type.shape};
        arguments.push_back(
            {body.input(concat("input_", body.size()), is_batched ? whole : type), is_batched});
      }
      MappedList results = Batcher(body, size_).add_graph(own, arguments);
      if (results[0].is_batched) return std::nullopt;
      bool is_complete = true;
      for (int i = 0; i < loop.carried; ++i) {
        Mapped& start = inputs[loop_controls + i];
        Mapped& next = results[body_controls + i];
        is_complete = is_complete && (start.is_batched || !next.is_batched);
        if (!start.is_batched && !next.is_batched) continue;
        start = {with_batch(start, size_), true};
        next = {with_batch(next, size_), true};
      }
      if (!is_complete) continue;
      for (const Mapped& result : results) body.output("", result.value);
      results.erase(results.begin());
      const ops::Loop whole{std::make_shared<const Graph>(std::move(body)), loop.carried};
      return loop_outputs(graph_.add_node(whole, values_of(inputs), batch.node.name), batch,
                          results);
    }
  }

  /// `results` are those of the body, which say which outputs are batched.
  MappedList loop_outputs(NodeId id, const BatchNode& batch, MappedList results) {
    const int carried = graph_[id].op.as<ops::Loop>()->carried;
    for (int i = 0; i < std::ssize(results); ++i) {
      Shape shape = batch.ports.output(i);
      // A stack has the steps first.
      const int axis = i < carried ? 0 : 1;
      if (results[i].is_batched) {
        shape = shape.slice(0, axis) + Shape{size_} + shape.slice(axis, shape.rank());
      }
      graph_.refine({id, i}, {{}, shape});
      const AnyValue output = graph_.value({id, i});
      results[i].value = results[i].is_batched ? move_axis(output, axis, 0) : output;
    }
    return results;
  }

  Graph& graph_;
  Size size_;
};

/// The type of one position of a batch.
TensorType slice_type(const TensorType& batch) {
  const Shape& shape = batch.shape;
  if (!shape.has_rank()) return {batch.dtype};
  require(shape.rank() > 0, "a scalar has no axis to map over");
  return {batch.dtype, shape.slice(1, shape.rank())};
}

/// Makes the first `mapped` types those of one position, and returns the size of the batch.
Dim slice_types(std::vector<TensorType>& types, int mapped) {
  Dim size;
  for (TensorType& type : std::span(types).first(mapped)) {
    const Shape whole = std::exchange(type, slice_type(type)).shape;
    if (!whole.has_rank()) continue;
    require(size.admits(whole[0]), "the batches have sizes ", size, " and ", whole[0]);
    size.refine(whole[0]);
  }
  return size;
}

}  // namespace
}  // namespace detail

int ops::Vmap::input_count() const {
  require(body && mapped <= std::ssize(body->inputs()) && body->variables().empty(),
          "it needs a body with an input for each batch, and no variables");
  return static_cast<int>(body->inputs().size());
}

int ops::Vmap::output_count() const {
  input_count();
  return static_cast<int>(body->outputs().size());
}

void ops::Vmap::infer(Inference& types) const {
  std::vector<TensorType> inputs(types.input_count());
  for (int i = 0; i < types.input_count(); ++i) inputs[i] = types.input_type(i);
  const Dim size = detail::slice_types(inputs, mapped);
  const Graph typed = *detail::specialise(body, Ports({inputs.begin(), inputs.end()}, {}));
  for (int i = 0; i < types.output_count(); ++i) {
    const TensorType& slice = typed.type(typed.outputs()[i].entry);
    types.refine_output_type(i, {slice.dtype, Shape{size} + slice.shape});
  }
}

std::vector<AnyValue> ops::Vmap::compose(const std::vector<AnyValue>& arguments) const {
  Graph& graph = arguments[0].graph();
  std::vector<TensorType> types = detail::types_of(arguments);
  const Size size = detail::slice_types(types, mapped).extent();
  if (!size.is_constant() && !detail::size_table_of(graph)) throw NotKnown("the batch is open");
  const Graph typed = prune(detail::settled_for(body, types, graph));
  std::vector<detail::Mapped> inputs;
  inputs.reserve(arguments.size());
  for (const AnyValue& argument : arguments) {
    const bool is_batched = std::ssize(inputs) < mapped;
    // The batches may have different symbols for their one size.
    inputs.push_back(
        {is_batched ? reshape(argument, Shape{size} + types[inputs.size()].shape) : argument,
         is_batched});
  }
  std::vector<AnyValue> results;
  for (const detail::Mapped& result : detail::Batcher(graph, size).add_graph(typed, inputs)) {
    results.push_back(detail::with_batch(result, size));
  }
  return results;
}

std::vector<AnyValue> detail::add_vmap(const BatchFunction& function,
                                       const std::vector<AnyValue>& batches) {
  require(!batches.empty(), "vmap needs a value to map over");
  Graph& graph = batches[0].graph();
  std::vector<TensorType> types = types_of(batches);
  slice_types(types, static_cast<int>(types.size()));
  std::vector<AnyValue> slices;
  slices.reserve(types.size());
  for (const TensorType& type : types) slices.push_back(add_parameter(graph, type));
  auto [body, captured] = closure_of(slices, function(slices));

  const ops::Vmap op{std::make_shared<const Graph>(std::move(body)),
                     static_cast<int>(batches.size())};
  std::vector<AnyValue> arguments = batches;
  arguments.insert(arguments.end(), captured.begin(), captured.end());
  const WithoutReorders guard(graph);
  try {
    return op.compose(arguments);
  } catch (const NotKnown&) {
    if (size_table_of(graph)) throw;
    return graph.values(graph.add_node(op, arguments));
  }
}

Graph passes::Vmap::operator()(const Graph& graph) const {
  for (const std::string& name : inputs) {
    const std::optional<NodeId> found = graph.find_leaf(name);
    require(found && graph[*found].op.is<Input>(), "the graph has no input named ",
            detail::in_quotes(name));
  }
  Graph target = detail::blank_like(graph);
  std::vector<AnyValue> arguments;
  std::vector<AnyValue> batches;
  std::vector<std::size_t> positions;
  for (const NodeId id : graph.inputs()) {
    Node input = graph[id];
    const bool is_mapped = inputs.empty() || std::ranges::count(inputs, input.name) > 0;
    if (is_mapped) input.outputs = {{input.outputs[0].dtype, Shape{size} + input.outputs[0].shape}};
    if (is_mapped) positions.push_back(arguments.size());
    arguments.push_back(target.value({target.copy_node(input, {})}));
    if (is_mapped) batches.push_back(arguments.back());
  }
  const auto function = [&](const std::vector<AnyValue>& slices) {
    for (std::size_t i = 0; i < slices.size(); ++i) arguments[positions[i]] = slices[i];
    return detail::inline_graph(target, graph, arguments);
  };
  detail::finish_like(target, graph, vmap(function, batches));
  return prune(std::move(target));
}

}  // namespace tenon
