#include <tenon/io/datum.hpp>
#include <tenon/io/onnx.hpp>

#include "graph/defaults.hpp"
#include "io/file.hpp"
#include "io/onnx/export/node.hpp"
#include "op/attributes.hpp"
#include "pass/fold.hpp"
#include "runtime/interface.hpp"
#include "runtime/stages.hpp"

namespace tenon {
namespace detail::onnx {
namespace {

Names write_node(const NodeExport& n) {
  const Op& op = n.node.op;
  // A random draw has a counterpart, and a subgraph answers for its own nodes.
  if (n.node.has_effects() && writer_of(op) == nullptr) {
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
  if (op.deferred_count() > 0 && op.record().compute == nullptr)
    throw NotKnown(concat("its ", join(op.deferred(), " and "), " is not known"));
  if (op.record().trace != nullptr) return write_formula_parts(n);
  if (op.record().compose != nullptr && op.record().lower == nullptr)
    throw NotKnown("its parts depend on sizes that are not known");
  if (op.sig().traits.view) return write_view(n);
  throw Unsupported("its operator has no counterpart in ONNX, and no parts");
}

void require_rank(std::string_view role, const std::string& name, const TensorType& type) {
  require(type.dtype && type.shape.has_rank(), "ONNX needs the element type and rank of ", role,
          " ", in_quotes(name), ", which is ", type, "; give the shapes of the inputs");
}

/// `defaults` are those of some of the graph's inputs.
GraphMessage write_main_graph(ModelWriter& model, const Graph& source, const Defaults& defaults,
                              const Metadata& metadata) {
  const Graph graph = fold_with(
      evaluator_on(cpu({.threads = 1})), infer(source),
      [](const Op& op, const Ports&) { return writer_of(op) != nullptr; }, LoopPrograms::expand,
      CompactWeights::keep);
  Dictionary descriptions(metadata.value_doc_strings.begin(), metadata.value_doc_strings.end());
  GraphWriter out(model);
  // These come first, to get the names that they have.
  Names inputs;
  Names outputs;
  for (const NodeId id : graph.inputs()) {
    const std::string& name = graph[id].name;
    require_rank("input", name, graph.type({id}));
    out.input(inputs.emplace_back(model.fresh_name(name)), graph.type({id}), descriptions[name]);
    if (defaults.contains(name)) model.set_default(inputs.back(), defaults.at(name));
  }
  for (const Graph::Output& output : graph.outputs())
    outputs.push_back(model.fresh_name(output.name));

  const Names results = write_nodes(out, graph, inputs);
  for (std::size_t i = 0; i < results.size(); ++i) {
    const TensorType& type = graph.type(graph.outputs()[i].entry);
    require_rank("output", outputs[i], type);
    out.alias(results[i], type.dtype, outputs[i]);
    out.output(outputs[i], type, descriptions[graph.outputs()[i].name]);
  }
  return std::move(out).finish(metadata.graph_name.empty() ? "main" : metadata.graph_name);
}

/// Otherwise the file would have the parts of a value in its place.
void require_tensors(std::string_view role, const std::vector<NamedType>& ports) {
  for (const auto& [name, type] : datum_types(ports)) {
    if (type.kind == DatumType::Kind::tensor) continue;
    throw Unsupported(concat(role, " ", in_quotes(name), " is ", type,
                             ", and only tensors of numbers are exported"));
  }
}

void export_model(const Graph& source, const std::filesystem::path& file,
                  const SaveOptions& options) {
  require_tensors("input", input_types(source));
  require_tensors("output", output_types(source));
  const Metadata metadata = metadata_of(source);
  const std::vector<NodeId> optional = optional_inputs(source);
  Defaults all;
  for (const NodeId id : optional) all[source[id].name] = source[id].op.as<Constant>()->value;
  ModelWriter model;
  GraphMessage graph;
  keep_most_overridable(all, [&](const Defaults& defaults) {
    std::vector<std::string> names;
    for (const NodeId id : optional) {
      if (defaults.contains(source[id].name)) names.push_back(source[id].name);
    }
    model = {};
    graph = write_main_graph(model, names.empty() ? source : expose_inputs(source, names), defaults,
                             metadata);
  });
  model.save(file, std::move(graph), metadata, options);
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
  if (const auto* integer = std::get_if<std::int64_t>(&value))
    return out.model().constant(Tensor::scalar(*integer));
  const auto& list = std::get<std::vector<std::int64_t>>(value);
  return list.empty() && !needed ? "" : out.model().constant(Tensor::of({std::ssize(list)}, list));
}

Names write_nodes(GraphWriter& out, const Graph& graph, const Names& inputs) {
  Names values(graph.entry_count());
  for (std::size_t i = 0; i < inputs.size(); ++i)
    values[graph.entry_index({graph.inputs()[i]})] = inputs[i];
  const auto name_of = [&](Entry entry) {
    const std::string& name = values[graph.entry_index(entry)];
    if (!name.empty()) return name;
    throw Unsupported(
        concat(graph[entry.node], ": ONNX has no counterpart of its output ", entry.index));
  };
  for (const NodeId id : graph.order()) {
    const Node& node = graph[id];
    if (node.op.is<Input>()) continue;
    NodeExport n{out, node, graph.ports(id), {}};
    for (const Entry input : node.inputs) n.inputs.push_back(input ? name_of(input) : "");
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
  for (const Graph::Output& output : graph.outputs()) outputs.push_back(name_of(output.entry));
  return outputs;
}

}  // namespace detail::onnx

void save_onnx(const Graph& graph, const std::filesystem::path& file, const SaveOptions& options) {
  detail::about_file(file, [&] { detail::onnx::export_model(graph, file, options); });
}

}  // namespace tenon
