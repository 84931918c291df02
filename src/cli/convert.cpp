#include <tenon/io/graph_file.hpp>
#include <tenon/io/onnx.hpp>
#include <tenon/io/tensor_file.hpp>

#include "cli/setup.hpp"
#include "io/file.hpp"
#include "io/mxnet/checkpoint.hpp"
#include "io/onnx/outline.hpp"
#include "io/onnx/schedule.hpp"
#include "io/onnx/tensor.hpp"
#include "op/attributes.hpp"

namespace tenon::cli {
namespace {

using detail::has_extension;

/// The files, other than the model's own, that its weights were read from.
std::vector<std::filesystem::path> weights_of(const Arguments& arguments) {
  if (!arguments.params.empty()) return {arguments.params};
  // For one of Tenon's graphs, that rule finds the file of the same stem too.
  if (has_extension(arguments.model, ".json")) {
    return {detail::mxnet::checkpoint_beside(arguments.model)};
  }
  return detail::about_file(arguments.model,
                            [&] { return detail::onnx::external_files(arguments.model); });
}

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

}  // namespace

int convert(const Arguments& arguments) {
  const std::filesystem::path& out = arguments.out;
  if (has_extension(arguments.model, ".npy") || has_extension(arguments.model, ".pb")) {
    save_tensor(out, load_tensor(arguments.model));
    return 0;
  }
  const bool is_onnx = has_extension(out, ".onnx");
  require(is_onnx || has_extension(out, ".json"), out.string(),
          ": a model can only be written as .json or .onnx");
  const Graph graph = load_model(arguments);
  const bool is_in_place = detail::is_one_of(out, {&arguments.model, 1});
  if (is_in_place && !has_extension(arguments.model, ".json") && !arguments.force) {
    detail::about_file(out, [&] { check_no_unused_weights(out, graph.registry().limits()); });
  }
  SaveOptions options{.force = arguments.force};
  // In place, the input's weights are the output's own, so the new ones take their place.
  if (!is_in_place) options.keep = weights_of(arguments);
  require(arguments.force || !detail::is_one_of(out, options.keep), out.string(),
          ": it holds the input's weights; choose another name, or use --force");
  (is_onnx ? save_onnx : save_graph)(graph, out, options);
  return 0;
}

}  // namespace tenon::cli
