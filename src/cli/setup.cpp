#include "cli/setup.hpp"

#include <algorithm>
#include <set>
#include <sstream>

#include <tenon/io/graph_file.hpp>
#include <tenon/io/onnx.hpp>
#include <tenon/runtime/cuda.hpp>
#include <tenon/runtime/half_precision.hpp>

#include "cli/saved/plan.hpp"
#include "cli/terminal/progress.hpp"
#include "io/file.hpp"
#include "op/attributes.hpp"
#include "runtime/interface.hpp"

namespace tenon::cli {
namespace {

Shape parse_sizes(std::string text) {
  std::ranges::replace(text, ',', ' ');
  std::istringstream in(text);
  Shape shape;
  while (!(in >> std::ws).eof()) {
    std::int64_t size = 0;
    require(static_cast<bool>(in >> size), "a size in --shape is too large");
    shape.push_back(size);
  }
  return shape;
}

/// Gives the size to each of the inputs' axes that has this name. Returns whether there is one.
bool set_dimension(Graph& graph, std::string_view name, const Shape& sizes) {
  bool is_found = false;
  for (const NodeId id : graph.inputs()) {
    Shape shape = graph.type({id}).shape;
    for (int axis = 0; shape.has_rank() && axis < shape.rank(); ++axis) {
      if (name.empty() || shape[axis].name() != name) continue;
      require(sizes.rank() == 1, detail::in_quotes(name),
              " is a dimension, so --shape must give it one size, not ", sizes.rank());
      shape[axis] = sizes[0];
      is_found = true;
    }
    graph.refine({id}, {{}, shape});
  }
  return is_found;
}

[[noreturn]] void refuse_shape_name(const Graph& graph, std::string_view name) {
  std::vector<std::string_view> inputs;
  std::set<std::string_view> dimensions;
  for (const NodeId id : graph.inputs()) {
    inputs.emplace_back(graph[id].name);
    for (const Dim& dim : graph.type({id}).shape) dimensions.insert(dim.name());
  }
  dimensions.erase("");
  const auto list = [](const auto& names) {
    return names.empty() ? "none" : detail::join(names, ", ", detail::in_quotes);
  };
  fail("--shape: the model has no input ", detail::in_quotes(name),
       " and no such dimension; its inputs are ", list(inputs), ", and its dimensions ",
       list(dimensions));
}

/// `NAME=SIZES`. If an input and a dimension share the name, it means the input.
void apply_shape(Graph& graph, const std::string& text) {
  const std::size_t equals = text.rfind('=');
  const std::string name = text.substr(0, equals);
  const Shape sizes = parse_sizes(text.substr(equals + 1));
  // These are the parts that have the shape of strings and of an optional value.
  for (const char* part : {"", "#spans", "#value", "#value#spans"}) {
    if (const auto leaf = graph.find_leaf(name + part); leaf && graph[*leaf].op.is<Input>()) {
      graph.refine({*leaf}, {{}, sizes});
      return;
    }
  }
  if (!set_dimension(graph, name, sizes)) refuse_shape_name(graph, name);
}

}  // namespace

CompileOptions compile_options(const Arguments& arguments) {
  const bool is_cuda = arguments.device == "cuda";
  require(is_cuda || !arguments.tf32, "--tf32 is only for --device cuda");
  return {is_cuda ? cuda({.tf32 = arguments.tf32, .graphs = true})
                  : cpu({.threads = arguments.threads,
                         .isa = arguments.isa,
                         .winograd = !arguments.no_winograd && !arguments.no_optimise,
                         .dot_products = !arguments.no_dot_products,
                         .round_activations = arguments.round_activations}),
          !arguments.no_optimise};
}

Graph load_model(const Arguments& arguments) {
  const Progress loading("loading");
  require(!detail::has_extension(arguments.model, ".safetensors"), arguments.model.string(),
          ": it holds only weights, and no graph; export the model to ONNX");
  require(!is_plan(arguments.model), arguments.model.string(),
          ": a saved plan holds no graph, so only run, bench, generate and inspect --plan take it");
  const bool is_json = detail::has_extension(arguments.model, ".json");
  require(is_json || arguments.params.empty(), "--params is only for a .json model");
  Graph graph = is_json ? load_graph(arguments.model, arguments.params, arguments.registry)
                        : load_onnx(arguments.model, arguments.registry);
  for (const std::string& text : arguments.shapes) apply_shape(graph, text);
  return arguments.half ? half_precision({*arguments.half})(std::move(graph)) : std::move(graph);
}

bool is_shape_setting(const std::string& text) {
  const std::size_t equals = text.rfind('=');
  return equals != std::string::npos &&
         text.find_first_not_of("0123456789, ", equals + 1) == std::string::npos;
}

std::vector<NamedType> with_shapes(const std::vector<NamedType>& inputs,
                                   const std::vector<std::string>& settings) {
  Graph interface;
  for (const auto& [name, type] : inputs) interface.input(name, type);
  for (const std::string& text : settings) apply_shape(interface, text);
  return detail::input_types(interface);
}

void fix_other_sizes(Graph& graph, const std::vector<Tensor>& inputs, std::string_view axis) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Entry input{graph.inputs()[i]};
    Shape shape = graph.type(input).shape;
    for (int j = 0; shape.has_rank() && j < shape.rank(); ++j) {
      if (shape[j].known() || shape[j].name() == axis) continue;
      shape[j] = inputs[i] ? inputs[i].shape()[j] : 1;
    }
    graph.refine(input, {{}, shape});
  }
}

}  // namespace tenon::cli
