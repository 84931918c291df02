#include "cli/convert.hpp"
#include "cli/json.hpp"
#include "cli/setup.hpp"
#include "cli/terminal/progress.hpp"
#include "core/printable.hpp"
#include "graph/defaults.hpp"
#include "io/file.hpp"

namespace tenon::cli {
namespace {

/// A pass makes a constant of each input that has a default. Some exporters list all weights so,
/// which must not keep them from being quantised, but the other inputs stay as they are.
Graph quantised_keeping_defaults(Graph graph, const QuantiseOptions& options) {
  detail::Defaults defaults;
  std::vector<std::string> names;
  for (const NodeId id : optional_inputs(graph)) {
    const Tensor& value = graph[id].op.as<Constant>()->value;
    if (is_float(value.dtype()) && value.shape().size() >= 2 &&
        value.size() >= std::min(options.min_matrix_size, options.min_table_size)) {
      continue;
    }
    defaults[names.emplace_back(graph[id].name)] = value;
  }
  if (!names.empty()) graph = expose_inputs(graph, names);
  graph = quantise_weights(options)(std::move(graph));
  return names.empty() ? std::move(graph) : detail::with_defaults(graph, defaults);
}

/// Of MODEL's file, and those of its weights.
std::int64_t bytes_on_disk(const Arguments& arguments) {
  std::vector<std::filesystem::path> files = weights_of(arguments);
  files.push_back(arguments.model);
  std::int64_t total = 0;
  for (const std::filesystem::path& file : files) {
    std::error_code error;
    const auto size = static_cast<std::int64_t>(std::filesystem::file_size(file, error));
    total += error ? 0 : size;
  }
  return total;
}

std::string in_bytes(std::int64_t bytes) {
  const auto size = static_cast<double>(bytes);
  return size < 1e6 ? fmt::format("{:.1f} kB", size / 1e3) : fmt::format("{:.1f} MB", size / 1e6);
}

struct QuantiseReport {
  std::vector<QuantisedLayer> layers;
  std::int64_t file_bytes_before = 0;
  std::int64_t file_bytes_after = 0;
};

bool is_quantised(const QuantisedLayer& layer) { return layer.left_because.empty(); }

void print_as_table(const QuantiseReport& report) {
  constexpr auto line = "{:>8}  {:>10}  {:>10}  {:<14}  {}{}\n";
  fmt::print(line, "error", "before", "after", "shape", "layer", "");
  for (const QuantisedLayer& layer : report.layers) {
    const std::string note = !is_quantised(layer)        ? " (left: " + layer.left_because + ")"
                             : layer.shares_with.empty() ? ""
                                                         : " (shares " + layer.shares_with + ")";
    fmt::print(line, is_quantised(layer) ? fmt::format("{:.3f}%", 100 * layer.error) : "-",
               in_bytes(layer.bytes_before), in_bytes(layer.bytes_after), to_string(layer.shape),
               detail::printable(layer.name), detail::printable(note));
  }
  const QuantisedLayer& worst =
      *std::ranges::max_element(report.layers, {}, &QuantisedLayer::error);
  fmt::print("{} of {} layers quantised; the largest error is {:.3f}%, in {}\n",
             std::ranges::count_if(report.layers, is_quantised), report.layers.size(),
             100 * worst.error, detail::printable(worst.name));
  fmt::print("{} became {}\n", in_bytes(report.file_bytes_before),
             in_bytes(report.file_bytes_after));
}

void print_as_json(const QuantiseReport& report) {
  Json layers = Json::array();
  for (const QuantisedLayer& layer : report.layers) {
    layers.push_back({{"name", layer.name},
                      {"shape", std::vector(layer.shape.begin(), layer.shape.end())},
                      {"error", layer.error},
                      {"bytes_before", layer.bytes_before},
                      {"bytes_after", layer.bytes_after},
                      {"shares_with", layer.shares_with},
                      {"left_because", layer.left_because}});
  }
  print_json({{"layers", layers},
              {"file_bytes_before", report.file_bytes_before},
              {"file_bytes_after", report.file_bytes_after}});
}

/// A copy of the model under the name of a quantised one would mislead.
void check_any_quantised(const std::vector<QuantisedLayer>& layers) {
  require(!layers.empty(),
          "it has no floating-point weights that are large enough to quantise; see --min-matrix, "
          "or --bits 16 for convolutions");
  require(std::ranges::any_of(layers, is_quantised), "none of its ", layers.size(),
          " layers was quantised; the first, ", layers[0].name,
          ", was left: ", layers[0].left_because);
}

QuantiseReport quantise_and_save(const Arguments& arguments) {
  QuantiseReport report;
  Progress bar;
  QuantiseOptions options = arguments.quantising;
  options.report = [&](const QuantisedLayer& layer, double progress) {
    report.layers.push_back(layer);
    bar.show("quantising", progress);
  };
  const Graph graph = quantised_keeping_defaults(load_model(arguments), options);
  detail::about_file(arguments.model, [&] { check_any_quantised(report.layers); });
  report.file_bytes_before = bytes_on_disk(arguments);

  save_model(graph, arguments);
  Arguments saved;
  saved.model = arguments.out;
  report.file_bytes_after = bytes_on_disk(saved);
  return report;
}

}  // namespace

int quantise(const Arguments& arguments) {
  check_model_extension(arguments.out);
  require(
      arguments.force || !is_in_place(arguments), arguments.out.string(),
      ": it is the input, and quantising cannot be undone; choose another name, or use --force");
  (arguments.json ? print_as_json : print_as_table)(quantise_and_save(arguments));
  return 0;
}

}  // namespace tenon::cli
