#include <algorithm>
#include <chrono>
#include <map>

#include <tenon/ops/movement.hpp>
#include <tenon/runtime/stream.hpp>

#include "cli/inputs.hpp"
#include "cli/profile.hpp"
#include "cli/setup.hpp"
#include "cli/statistics.hpp"
#include "op/attributes.hpp"
#include "runtime/interface.hpp"

namespace tenon::cli {
namespace {

template <class Work>
double milliseconds(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

using SizesByName = std::map<std::string_view, std::int64_t>;

Tensor random_input(const NamedType& input, const SizesByName& named, std::uint64_t seed) {
  const auto& [name, type] = input;
  require(type.dtype && type.shape.has_rank(), "input ", detail::in_quotes(name), " is ", type,
          ", so give it a file or a --shape");
  Ints sizes;
  for (const Dim& dim : type.shape) {
    const auto found = named.find(dim.name());
    sizes.push_back(dim.known() ? dim.size() : found != named.end() ? found->second : 1);
  }
  if (!type.shape.is_static()) {
    fmt::print(stderr, "input {} is {}; using {}, which --shape changes\n", detail::in_quotes(name),
               to_string(type.shape), to_string(sizes));
  }
  return Tensor::random(type.element(), sizes, seed);
}

/// Fills the gaps. An open size is that of its namesake in another input, or else 1.
void add_random_inputs(std::vector<Tensor>& tensors, const std::vector<NamedType>& inputs) {
  SizesByName named;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Shape& shape = inputs[i].type.shape;
    for (int axis = 0; shape.has_rank() && axis < shape.rank(); ++axis) {
      if (shape[axis].name().empty() || (!tensors[i] && !shape[axis].known())) continue;
      named.emplace(shape[axis].name(), tensors[i] ? tensors[i].shape()[axis] : shape[axis].size());
    }
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!tensors[i]) tensors[i] = random_input(inputs[i], named, i);
  }
}

/// The graph for one block. The inputs that were given become their first blocks.
Graph one_block(Graph graph, std::vector<Tensor>& inputs, const Arguments& arguments) {
  fix_other_sizes(graph, inputs, arguments.stream);
  graph = in_blocks(arguments.stream, arguments.block)(std::move(graph));
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i]) continue;
    const Ints block = graph.type({graph.inputs()[i]}).shape.sizes();
    Graph cut;
    cut.output("",
               cut.add(ops::Slice{Ints::filled(block.size(), 0), block}, cut.constant(inputs[i])));
    inputs[i] = Model(cut).run({})[0];
  }
  return graph;
}

void print_report(const Json& report) {
  const auto total = report["median_ms"].get<double>();
  if (report.contains("profile")) print_profile(report);
  fmt::print("median {:.4g} ms, fastest {:.4g} ms, of {} runs on {}\n", total,
             report["min_ms"].get<double>(), report["runs"].get<int>(),
             report["backend"].get<std::string>());
  fmt::print("loaded in {:.1f} ms, with an arena of {} bytes\n", report["load_ms"].get<double>(),
             report["arena_bytes"].get<std::int64_t>());
}

}  // namespace

int bench(const Arguments& arguments) {
  const CompileOptions options = compile_options(arguments);
  std::unique_ptr<detail::Runner> model;
  Graph graph;
  double load_ms = milliseconds([&] { graph = load_model(arguments); });
  std::vector<GivenInput> given = read_inputs(arguments, graph);
  std::vector<Tensor> inputs = fit_inputs(std::move(given), detail::input_types(graph));
  load_ms += milliseconds([&] {
    if (!arguments.stream.empty()) graph = one_block(std::move(graph), inputs, arguments);
    model =
        std::make_unique<detail::Runner>(std::move(graph), options, Model::default_max_programs);
  });
  add_random_inputs(inputs, model->inputs());
  std::optional<Program> whole;
  load_ms += milliseconds([&] { whole = model->program(inputs); });

  // Where sizes depend on data, this first run compiles the later segments.
  std::int64_t arena_bytes = 0;
  const auto note_arena = [&](Context& each, const std::vector<Tensor>& /*inputs*/) {
    arena_bytes = std::max(arena_bytes, each.program().arena_bytes());
  };
  std::optional<Context> context;
  std::vector<Tensor> outputs;
  double first_run_ms = 0;
  if (whole) {
    first_run_ms = milliseconds([&] { outputs = context.emplace(*whole).run(inputs); });
    arena_bytes = whole->arena_bytes();
  } else {
    load_ms += milliseconds([&] { model->run(inputs, note_arena); });
  }
  const auto time_one = [&] {
    if (context) return milliseconds([&] { context->run(inputs, outputs); });
    return milliseconds([&] { model->run(inputs); });
  };
  // A GPU records the second run, and replays it from then on.
  if (arguments.device == "cuda") time_one();
  const double estimate = time_one();
  const int runs =
      arguments.runs > 0 ? arguments.runs : static_cast<int>(std::clamp(1e3 / estimate, 3.0, 1e4));
  std::vector<double> times(runs);
  std::ranges::generate(times, time_one);

  Json report{{"median_ms", median(times)},
              {"min_ms", std::ranges::min(times)},
              {"runs", runs},
              {"load_ms", load_ms},
              {"first_run_ms", first_run_ms},
              {"arena_bytes", arena_bytes},
              {"backend", to_string(options.backend)}};
  if (arguments.profile || !arguments.trace.empty()) {
    add_profile(report, *model, inputs, options.backend, !context);
  }
  if (!arguments.trace.empty()) write_trace(arguments.trace, report);
  if (arguments.json) {
    print_json(report);
  } else {
    print_report(report);
  }
  return 0;
}

}  // namespace tenon::cli
