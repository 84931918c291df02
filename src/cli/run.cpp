#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include <fmt/core.h>

#include <tenon/runtime/stream.hpp>

#include "cli/inputs.hpp"
#include "cli/saved/plan.hpp"
#include "cli/setup.hpp"
#include "cli/terminal/progress.hpp"
#include "io/draft.hpp"
#include "io/file.hpp"
#include "io/values/parts.hpp"
#include "op/attributes.hpp"
#include "runtime/interface.hpp"

namespace tenon::cli {
namespace {

std::string summary(const Datum& datum) {
  if (datum.kind() == Datum::Kind::strings && !datum.strings().empty())
    return "  first " + detail::in_quotes(datum.strings()[0].substr(0, 60));
  if (datum.kind() != Datum::Kind::tensor) return "";
  const Tensor& tensor = datum.tensor();
  if (is_complex(tensor.dtype()) || tensor.size() == 0) return "";
  std::vector<double> values = tensor.to_vector<double>();
  const std::size_t nans = std::erase_if(values, [](double value) { return std::isnan(value); });
  std::string warning = nans > 0 ? fmt::format("  {} NaN", nans) : "";
  if (values.empty()) return warning;
  const auto [low, high] = std::ranges::minmax(values);
  const double mean =
      std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
  return fmt::format("  min {:.6g}  mean {:.6g}  max {:.6g}{}", low, mean, high, warning);
}

void require_inputs(std::vector<Tensor>& inputs, const std::vector<NamedType>& expected) {
  fill_missing(inputs, expected,
               [](const NamedDatumType& input, std::size_t /*position*/) -> Datum {
                 fail("input ", detail::in_quotes(input.name), " (", input.type,
                      ") needs a .npy or .pb file, or an array in a .npz or .safetensors");
               });
}

std::vector<Tensor> compute_from_graph(Graph graph, const Arguments& arguments) {
  const Progress running("running");
  const CompileOptions options = compile_options(arguments);
  std::vector<GivenInput> given = read_inputs(arguments, graph);
  std::optional<Model> model;
  if (arguments.stream.empty()) model.emplace(std::exchange(graph, {}), options);
  // Inference may tell more of the inputs than the file does.
  const std::vector<NamedType> expected = model ? model->inputs() : detail::input_types(graph);
  std::vector<Tensor> inputs = fit_inputs(std::move(given), expected);
  require_inputs(inputs, expected);
  if (model) return model->run(inputs);
  fix_other_sizes(graph, inputs, arguments.stream);
  return Stream(std::move(graph),
                {arguments.stream, arguments.block, options.backend, options.optimise})
      .run(inputs);
}

/// Returns the outputs and their names. The back end's threads end with this call, which leaves
/// none to take a Ctrl-C during a save.
std::pair<std::vector<Tensor>, std::vector<NamedType>> compute(const Arguments& arguments) {
  if (!is_plan(arguments.model)) {
    Graph graph = load_model(arguments);
    const std::vector<NamedType> names = detail::output_types(graph);
    return {compute_from_graph(std::move(graph), arguments), names};
  }
  const Model model(load_saved_program(arguments, compile_options(arguments).backend));
  std::vector<Tensor> inputs =
      read_inputs(arguments, with_shapes(model.inputs(), arguments.shapes));
  require_inputs(inputs, model.inputs());
  return {model.run(inputs), model.outputs()};
}

/// Outputs need not have names, or different ones. Then all are numbered, as their files would be.
std::vector<NamedTensor> with_names(const std::vector<Tensor>& outputs,
                                    const std::vector<NamedType>& types) {
  std::set<std::string_view> names;
  for (const NamedType& type : types) names.insert(type.name);
  const bool are_named = names.size() == types.size() && !names.contains("");
  std::vector<NamedTensor> arrays;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    arrays.push_back({are_named ? types[i].name : fmt::format("output_{}", i), outputs[i]});
  }
  return arrays;
}

}  // namespace

int run(const Arguments& arguments) {
  const auto [outputs, names] = compute(arguments);

  detail::about_file(arguments.out, [&] { detail::make_folders(arguments.out); });
  const bool is_one_file = arguments.format == "safetensors";
  std::filesystem::path file = arguments.out / "outputs.safetensors";
  if (is_one_file) save_arrays(file, with_names(outputs, names));
  const std::vector<NamedDatumType> types = datum_types(names);
  const std::vector<Datum> data = to_data(names, outputs);
  for (std::size_t i = 0; i < data.size(); ++i) {
    if (!is_one_file) {
      // NumPy has a file only for an array.
      const std::string format = detail::is_array(types[i].type) ? arguments.format : "pb";
      file = arguments.out / fmt::format("output_{}.{}", i, format);
      save_datum(file, data[i], types[i].type);
    }
    fmt::print("{}  {} {}{}\n", file.string(), detail::in_quotes(types[i].name), to_string(data[i]),
               summary(data[i]));
  }
  return 0;
}

}  // namespace tenon::cli
