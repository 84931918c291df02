#include "cli/convert.hpp"

#include <tenon/io/cpp.hpp>
#include <tenon/io/graph_file.hpp>
#include <tenon/io/onnx.hpp>
#include <tenon/io/tensor_file.hpp>

#include "cli/inputs.hpp"
#include "cli/saved/plan.hpp"
#include "cli/setup.hpp"
#include "cli/terminal/progress.hpp"
#include "io/file.hpp"
#include "io/mxnet/checkpoint.hpp"
#include "io/onnx/outline.hpp"
#include "io/onnx/schedule.hpp"
#include "io/onnx/tensor.hpp"
#include "op/attributes.hpp"

namespace tenon::cli {
namespace {

using detail::has_extension;

/// An export leaves out the weights that nothing reads. If it replaced its input, they would be
/// gone for good.
void check_no_unused_weights(const std::filesystem::path& file, const Limits& limits) {
  namespace onnx = detail::onnx;
  const std::string outline = onnx::read_outline(detail::InputFile(file));
  const onnx::ModelProto model = onnx::decode_model(outline, limits);
  std::set<std::string_view> used;
  for (const onnx::NodeProto& node : model.graph.nodes) {
    used.insert(node.inputs.begin(), node.inputs.end());
    used.merge(onnx::captured_names(node));
  }
  for (const onnx::ValueInfo& output : model.graph.outputs) used.insert(output.name);
  if (model.has_defaults()) {
    for (const onnx::ValueInfo& input : model.graph.inputs) used.insert(input.name);
  }
  for (const std::string_view tensor : model.graph.initialisers) {
    const std::string_view name = onnx::tensor_name(tensor);
    require(used.contains(name), "converting it in place would lose its unused initialiser ",
            detail::in_quotes(name), "; choose another name, or use --force");
  }
}

bool is_model_file(const std::filesystem::path& file) {
  return has_extension(file, ".onnx") || has_extension(file, ".json");
}

bool is_list_of_arrays(const std::filesystem::path& file) {
  return has_extension(file, ".safetensors") || has_extension(file, ".params");
}

void convert_arrays(const std::filesystem::path& in, const std::filesystem::path& out) {
  require(is_list_of_arrays(out), out.string(),
          ": named arrays can only be written as .safetensors or .params");
  save_arrays(out, read_archive(in),
              has_extension(out, ".safetensors") ? load_array_metadata(in) : ArrayMetadata());
}

}  // namespace

std::vector<std::filesystem::path> weights_of(const Arguments& arguments) {
  if (!arguments.params.empty()) return {arguments.params};
  // For one of Tenon's graphs, that rule finds the file of the same stem too.
  if (has_extension(arguments.model, ".json")) {
    return {detail::mxnet::checkpoint_beside(arguments.model)};
  }
  return detail::about_file(arguments.model,
                            [&] { return detail::onnx::external_files(arguments.model); });
}

bool is_in_place(const Arguments& arguments) {
  return detail::is_one_of(arguments.out, {&arguments.model, 1});
}

void check_model_extension(const std::filesystem::path& out) {
  require(is_model_file(out), out.string(), ": a model can only be written as .json or .onnx");
}

void save_model(const Graph& graph, const Arguments& arguments) {
  const std::filesystem::path& out = arguments.out;
  const Progress saving("saving");
  SaveOptions options{.force = arguments.force};
  // In place, the input's weights are the output's own, so the new ones take their place.
  if (!is_in_place(arguments)) options.keep = weights_of(arguments);
  require(arguments.force || !detail::is_one_of(out, options.keep), out.string(),
          ": it holds the input's weights; choose another name, or use --force");
  (has_extension(out, ".onnx") ? save_onnx : save_graph)(graph, out, options);
}

int convert(const Arguments& arguments) {
  const std::filesystem::path& in = arguments.model;
  const std::filesystem::path& out = arguments.out;
  if (has_extension(out, ".cpp")) {
    save_cpp(load_model(arguments), out, {arguments.stream, arguments.block, arguments.force});
    return 0;
  }
  require(arguments.stream.empty(), "--stream is only for printing a .cpp file");
  if (is_plan(out)) {
    convert_to_plan(arguments);
    return 0;
  }
  require(arguments.examples.empty() && arguments.capacity == 0,
          "--example and --capacity are only for a .plan");
  if (has_extension(in, ".npy") || has_extension(in, ".pb")) {
    save_tensor(out, load_tensor(in));
    return 0;
  }
  if (is_list_of_arrays(in) || has_extension(in, ".npz")) {
    convert_arrays(in, out);
    return 0;
  }
  require(is_model_file(out), out.string(),
          ": a model can be written as .onnx, .json, .plan or .cpp");
  const Graph graph = load_model(arguments);
  if (is_in_place(arguments) && !has_extension(in, ".json") && !arguments.force) {
    detail::about_file(out, [&] { check_no_unused_weights(out, graph.registry().limits()); });
  }
  save_model(graph, arguments);
  return 0;
}

}  // namespace tenon::cli
