/// Takes the values of variables out of a context: into a graph, or to a file and back.

#include <tenon/graph/rebuild.hpp>
#include <tenon/train/training.hpp>

#include "op/attributes.hpp"

namespace tenon {

Graph passes::Freeze::operator()(const Graph& graph) const {
  require(!graph.variables().empty(),
          "the graph has no variables; freeze the one that `trainable` gave");
  return rebuild(graph, [&](Graph& target, NodeId id, const std::vector<AnyValue>& inputs) {
    Node node = graph[id];
    if (node.op.is<Variable>()) {
      const Tensor value = context->variable(node.name);
      require(node.outputs[0].admits(value.type()), node, " is ", node.outputs[0],
              ", but the context has ", value.type());
      node.op = graph.version(id) > 0 ? Op(Variable{value}) : Op(Constant{value});
      node.outputs[0].refine(value.type());
    }
    return target.values(target.copy_node(node, inputs));
  });
}

void save_checkpoint(const std::filesystem::path& file, const Context& context,
                     const ArrayMetadata& metadata) {
  std::vector<NamedTensor> arrays;
  for (const NamedType& variable : context.program().variables()) {
    arrays.push_back({variable.name, context.variable(variable.name)});
  }
  save_arrays(file, arrays, metadata);
}

void load_checkpoint(const std::filesystem::path& file, Context& context) {
  std::map<std::string, Tensor> arrays;
  for (const auto& [name, tensor] : load_arrays(file)) {
    require(arrays.emplace(name, tensor).second || name.empty(), file.string(),
            " has two arrays named ", detail::in_quotes(name));
  }
  const std::vector<NamedType>& variables = context.program().variables();
  for (const auto& [name, type] : variables) {
    const Tensor& value = arrays[name];
    require(static_cast<bool>(value), file.string(), " has no array named ",
            detail::in_quotes(name));
    require(type.admits(value.type()), file.string(), ": ", detail::in_quotes(name), " must be ",
            type, ", got ", value.type());
  }
  for (const auto& [name, type] : variables) context.set_variable(name, arrays[name]);
}

}  // namespace tenon
