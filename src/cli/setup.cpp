#include "cli/setup.hpp"

#include <algorithm>
#include <sstream>

#include <tenon/io/graph_file.hpp>
#include <tenon/io/onnx.hpp>
#include <tenon/io/tensor_file.hpp>
#include <tenon/runtime/cuda.hpp>

#include "io/file.hpp"
#include "op/attributes.hpp"
#include "runtime/interface.hpp"
#include "runtime/plan.hpp"

namespace tenon::cli {
namespace {

std::size_t position_of(std::string_view name, const std::vector<NamedType>& inputs) {
  const auto found = std::ranges::find(inputs, name, &NamedType::name);
  const auto show = [](const NamedType& input) { return detail::in_quotes(input.name); };
  require(found != inputs.end(), "the model has no input ", detail::in_quotes(name), "; it has ",
          detail::join(inputs, ", ", show));
  return found - inputs.begin();
}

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

/// The length of the NAME in `NAME=FILE`. Names and paths may both contain `=`.
std::optional<std::size_t> name_length(const std::string& text,
                                       const std::vector<NamedType>& inputs) {
  std::optional<std::size_t> longest;
  for (const NamedType& input : inputs) {
    if (text.starts_with(input.name + "="))
      longest = std::max(longest.value_or(0), input.name.size());
  }
  std::error_code ignored;
  if (longest || text.find('=') == std::string::npos || std::filesystem::exists(text, ignored)) {
    return longest;
  }
  return text.find('=');
}

}  // namespace

CompileOptions compile_options(const Arguments& arguments) {
  const bool is_cuda = arguments.device == "cuda";
  require(is_cuda || !arguments.tf32, "--tf32 is only for --device cuda");
  return {is_cuda ? cuda({.tf32 = arguments.tf32})
                  : cpu({arguments.threads, arguments.isa,
                         !arguments.no_winograd && !arguments.no_optimise}),
          !arguments.no_optimise};
}

Graph load_model(const Arguments& arguments) {
  const bool is_json = detail::has_extension(arguments.model, ".json");
  require(is_json || arguments.params.empty(), "--params is only for a .json model");
  Graph graph = is_json ? load_graph(arguments.model, arguments.params, arguments.registry)
                        : load_onnx(arguments.model, arguments.registry);
  for (const std::string& text : arguments.shapes) {
    const std::size_t equals = text.rfind('=');
    const std::size_t input = position_of(text.substr(0, equals), detail::input_types(graph));
    graph.refine({graph.inputs()[input]}, {{}, parse_sizes(text.substr(equals + 1))});
  }
  return graph;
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

Tensor load_input(const std::filesystem::path& file, const NamedType& input) {
  const Tensor tensor = load_tensor(file);
  detail::about_file(file, [&] { detail::check_tensors("input", {input}, {&tensor, 1}); });
  return tensor;
}

std::vector<Tensor> given_inputs(const Arguments& arguments, const std::vector<NamedType>& inputs) {
  std::vector<Tensor> tensors(inputs.size());
  std::vector<std::string> unnamed;
  for (const std::string& text : arguments.inputs) {
    const std::optional<std::size_t> length = name_length(text, inputs);
    if (!length) {
      unnamed.push_back(text);
      continue;
    }
    const std::size_t i = position_of(text.substr(0, *length), inputs);
    require(!tensors[i], "input ", detail::in_quotes(inputs[i].name), " is given twice");
    tensors[i] = load_input(text.substr(*length + 1), inputs[i]);
  }
  for (const std::string& file : unnamed) {
    const auto free = std::ranges::find_if(tensors, std::logical_not{});
    require(free != tensors.end(), file, ": the model takes only ", inputs.size(), " input(s)");
    *free = load_input(file, inputs[free - tensors.begin()]);
  }
  return tensors;
}

}  // namespace tenon::cli
