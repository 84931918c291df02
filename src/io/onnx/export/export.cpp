#include <tenon/io/onnx.hpp>

#include "io/file.hpp"
#include "io/onnx/export/node.hpp"
#include "op/attributes.hpp"
#include "pass/fold.hpp"
#include "runtime/stages.hpp"

namespace tenon {
namespace detail::onnx {
namespace {

/// Any view is a Reshape, if at most one of its sizes is neither known nor copied.
Names write_view(const NodeExport& n) {
  const Shape& x = n.ports.input(0);
  const Shape& y = n.ports.output(0);
  Ints sizes;
  for (int axis = 0; axis < y.rank(); ++axis) {
    const bool is_copied = axis < x.rank() && !y[axis].name().empty() && x[axis] == y[axis];
    sizes.push_back(y[axis].known() ? y[axis].size() : is_copied ? 0 : -1);
  }
  if (std::ranges::count(sizes, -1) > 1) throw NotKnown("too little is known of its shape");
  return {n.out.add("Reshape", {n.inputs[0], n.out.list(sizes)},
                    {{"allowzero", std::int64_t{y.is_static()}}})};
}

Names write_node(const NodeExport& n) {
  const Op& op = n.node.op;
  if (n.node.has_effects()) {
    throw Unsupported(
        "ONNX has no effects; to export a trained network, freeze the graph from before minimise");
  }
  if (const auto* constant = op.as<Constant>())
    return {n.out.model().constant(constant->value, n.node.name)};
  if (const auto* variable = op.as<Variable>()) {
    const TensorType& type = n.node.outputs[0];
    const Tensor value =
        variable->initial ? variable->initial : Tensor(type.element(), type.shape.sizes());
    return {n.out.model().constant(value, n.node.name)};
  }
  if (const Writer writer = writer_of(op)) return writer(n);
  if (op.deferred_count() > 0)
    throw NotKnown(concat("its ", join(op.deferred(), " and "), " is not known"));
  if (op.record().trace != nullptr) return write_formula_parts(n);
  if (op.record().compose != nullptr)
    throw NotKnown("its parts depend on sizes that are not known");
  if (op.sig().traits.view) return write_view(n);
  throw Unsupported("its operator has no counterpart in ONNX, and no parts");
}

void require_rank(std::string_view role, const std::string& name, const TensorType& type) {
  require(type.dtype && type.shape.has_rank(), "ONNX needs the element type and rank of ", role,
          " ", in_quotes(name), ", which is ", type, "; give the shapes of the inputs");
}

void export_model(const Graph& source, const std::filesystem::path& file) {
  const Graph graph = fold_with(evaluator_on(cpu({.threads = 1})), infer(source),
                                [](const Op& op) { return writer_of(op) != nullptr; });
  ModelWriter model;
  GraphWriter out(model);
  // These come first, to get the names that they have.
  Names inputs;
  Names outputs;
  for (const NodeId id : graph.inputs()) {
    require_rank("input", graph[id].name, graph.type({id}));
    out.input(inputs.emplace_back(model.fresh_name(graph[id].name)), graph.type({id}));
  }
  for (const Graph::Output& output : graph.outputs())
    outputs.push_back(model.fresh_name(output.name));

  const Names results = write_nodes(out, graph, inputs);
  for (std::size_t i = 0; i < results.size(); ++i) {
    const TensorType& type = graph.type(graph.outputs()[i].entry);
    require_rank("output", outputs[i], type);
    out.add_named("Identity", {results[i]}, {outputs[i]});
    out.output(outputs[i], type);
  }
  model.save(file, std::move(out).finish("main"));
}

}  // namespace

std::string NodeExport::argument(std::string_view attribute, DType dtype, bool needed) const {
  const std::vector<std::string_view> deferred = node.op.deferred();
  if (const auto found = std::ranges::find(deferred, attribute); found != deferred.end()) {
    return out.cast(inputs[node.port_count() + (found - deferred.begin())], dtype);
  }
  const AttributeValue value = node.op.attribute(attribute);
  if (const auto* number = std::get_if<double>(&value))
    return out.model().constant(Tensor::full(dtype, {}, *number));
  const auto& list = std::get<std::vector<std::int64_t>>(value);
  return list.empty() && !needed ? "" : out.model().constant(Tensor::of({std::ssize(list)}, list));
}

Names write_nodes(GraphWriter& out, const Graph& graph, const Names& inputs) {
  Names values(graph.entry_count());
  for (std::size_t i = 0; i < inputs.size(); ++i)
    values[graph.entry_index({graph.inputs()[i]})] = inputs[i];
  for (const NodeId id : graph.order()) {
    const Node& node = graph[id];
    if (node.op.is<Input>()) continue;
    NodeExport n{out, node, graph.ports(id), {}};
    for (const Entry input : node.inputs)
      n.inputs.push_back(input ? values[graph.entry_index(input)] : "");
    out.name_after(node.name);
    const Names results = within([&] { return to_string(node); },
                                 [&] {
                                   try {
                                     return write_node(n);
                                   } catch (const NotKnown& error) {
                                     fail(error.what(), "; give the shapes of the inputs");
                                   }
                                 });
    std::ranges::copy(results, values.begin() + graph.entry_index({id}));
  }
  Names outputs;
  for (const Graph::Output& output : graph.outputs())
    outputs.push_back(values[graph.entry_index(output.entry)]);
  return outputs;
}

}  // namespace detail::onnx

void save_onnx(const Graph& graph, const std::filesystem::path& file) {
  detail::about_file(file, [&] { detail::onnx::export_model(graph, file); });
}

}  // namespace tenon
