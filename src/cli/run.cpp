#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include <fmt/core.h>

#include <tenon/io/tensor_file.hpp>
#include <tenon/runtime/stream.hpp>

#include "cli/setup.hpp"
#include "op/attributes.hpp"
#include "runtime/interface.hpp"

namespace tenon::cli {
namespace {

std::string summary(const Tensor& tensor) {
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

}  // namespace

int run(const Arguments& arguments) {
  const CompileOptions options = compile_options(arguments);
  Graph graph = load_model(arguments);
  const std::vector<NamedType> expected = detail::input_types(graph);
  const std::vector<NamedType> names = detail::output_types(graph);
  std::optional<Model> model;
  // Inference may tell more of the inputs than the file does.
  if (arguments.stream.empty()) model.emplace(std::exchange(graph, {}), options);
  const std::vector<Tensor> inputs = given_inputs(arguments, model ? model->inputs() : expected);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const auto& [name, type] = model ? model->inputs()[i] : expected[i];
    require(static_cast<bool>(inputs[i]), "input ", detail::in_quotes(name), " (", type,
            ") needs a .npy or .pb file");
  }
  if (!model) fix_other_sizes(graph, inputs, arguments.stream);
  const std::vector<Tensor> outputs =
      model ? model->run(inputs)
            : Stream(std::move(graph),
                     {arguments.stream, arguments.block, options.backend, options.optimise})
                  .run(inputs);

  std::error_code error;
  std::filesystem::create_directories(arguments.out, error);
  require(!error, arguments.out.string(), ": cannot be made: ", error.message());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const auto file = arguments.out / fmt::format("output_{}.{}", i, arguments.format);
    save_tensor(file, outputs[i]);
    fmt::print("{}  {} {}{}\n", file.string(), detail::in_quotes(names[i].name),
               to_string(outputs[i].type()), summary(outputs[i]));
  }
  return 0;
}

}  // namespace tenon::cli
