#include <algorithm>
#include <map>
#include <numeric>
#include <random>

#include <tenon/ops/movement.hpp>
#include <tenon/runtime/stream.hpp>

#include "cli/inputs.hpp"
#include "cli/profile.hpp"
#include "cli/saved/plan.hpp"
#include "cli/setup.hpp"
#include "cli/statistics.hpp"
#include "cli/terminal/progress.hpp"
#include "cli/timing.hpp"
#include "op/attributes.hpp"
#include "runtime/interface.hpp"
#include "runtime/plans.hpp"

namespace tenon::cli {
namespace {

using SizesByName = std::map<std::string_view, std::int64_t>;

Datum random_words(const Ints& shape, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<std::string> words(Shape(shape).element_count());
  for (std::string& word : words) {
    for (std::uint64_t left = 3 + random() % 6; left > 0; --left)
      word += static_cast<char>('a' + random() % 26);
  }
  return Datum::strings(shape, std::move(words));
}

Datum random_input(const NamedDatumType& input, const SizesByName& named, std::uint64_t seed,
                   bool explains) {
  const std::string& name = input.name;
  const TensorType& type = input.type.tensor;
  const bool is_strings = input.type.kind == DatumType::Kind::strings;
  require((type.dtype || is_strings) && type.shape.has_rank(), "input ", detail::in_quotes(name),
          " is ", input.type, ", so give it a file",
          input.type.parts.empty() ? " or a --shape" : "");
  Ints sizes;
  for (const Dim& dim : type.shape) {
    const auto found = named.find(dim.name());
    sizes.push_back(dim.known() ? dim.size() : found != named.end() ? found->second : 1);
  }
  if (explains && !type.shape.is_static()) {
    fmt::print(stderr, "input {} is {}; using {}, which --shape changes\n", detail::in_quotes(name),
               to_string(type.shape), to_string(sizes));
  }
  return is_strings ? random_words(sizes, seed) : Tensor::random(type.element(), sizes, seed);
}

/// Fills the gaps. An open size is that in `named`, or of its namesake in another input, or else 1.
std::vector<Tensor> with_random_inputs(std::vector<Tensor> tensors,
                                       const std::vector<NamedType>& inputs,
                                       SizesByName named = {}) {
  const bool explains = named.empty();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Shape& shape = inputs[i].type.shape;
    for (int axis = 0; shape.has_rank() && axis < shape.rank(); ++axis) {
      if (shape[axis].name().empty() || (!tensors[i] && !shape[axis].known())) continue;
      named.emplace(shape[axis].name(), tensors[i] ? tensors[i].shape()[axis] : shape[axis].size());
    }
  }
  fill_missing(tensors, inputs, [&](const NamedDatumType& input, std::size_t position) {
    return random_input(input, named, position, explains);
  });
  return tensors;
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

/// The sizes of a sweep in a seeded shuffle, after one that is not among them.
std::vector<std::int64_t> swept_sizes(const Sweep& sweep) {
  std::vector<std::int64_t> sizes{sweep.from > 2 ? sweep.from - 1 : sweep.to + 1};
  if (sweep.step > 1 && sweep.from < sweep.to && sweep.from > 0) sizes[0] = sweep.from + 1;
  for (std::int64_t i = 0; i <= (sweep.to - sweep.from) / sweep.step; ++i) {
    sizes.push_back(sweep.from + i * sweep.step);
  }
  // `std::shuffle` differs between standard libraries.
  std::mt19937_64 random(sizes.size());
  for (std::size_t i = sizes.size() - 1; i > 1; --i) std::swap(sizes[i], sizes[1 + random() % i]);
  return sizes;
}

/// The ways to time a model. Each fills in `first_run_ms` and `times`.
class Timer {
 public:
  Timer(const Arguments& arguments, const Model& model) : arguments_(arguments), model_(model) {}

  /// Runs the same inputs again and again. Returns how long it took to make their plan.
  double repeat(const std::vector<Tensor>& inputs) {
    const double planning_ms =
        milliseconds([&] { program_for(inputs).plans().for_inputs(inputs); });
    std::vector<Tensor> outputs;
    first_run_ms = milliseconds([&] { outputs = context_for(inputs).run(inputs); });
    Context& own = *context;
    // The outputs can be used again unless their sizes depend on data.
    const auto is_ahead = [](const detail::NamedPlace& each) { return each.place.is_sized_ahead; };
    const bool reuses = std::ranges::all_of(own.program().plans().kept().at(0)->outputs, is_ahead);
    const auto run = [&] {
      return milliseconds([&] { reuses ? own.run(inputs, outputs) : void(own.run(inputs)); });
    };
    // A GPU records the second run, and replays it from then on.
    if (arguments_.device == "cuda") run();
    const double estimate = run();
    times.resize(arguments_.runs > 0 ? arguments_.runs
                                     : static_cast<int>(std::clamp(1e3 / estimate, 3.0, 1e4)));
    Progress progress;
    for (std::size_t i = 0; i < times.size(); ++i) {
      progress.show("timing", i, times.size());
      times[i] = run();
    }
    return planning_ms;
  }

  void sweep(const Sweep& range, const std::vector<Tensor>& given,
             const std::vector<NamedType>& types) {
    const auto is_swept = [&](const Dim& dim) { return !dim.known() && dim.name() == range.name; };
    bool is_found = false;
    for (std::size_t i = 0; i < types.size(); ++i) {
      const bool has_it = std::ranges::any_of(types[i].type.shape, is_swept);
      require(!has_it || !given[i], "--sweep changes the shape of input ",
              detail::in_quotes(types[i].name), ", so that cannot come from a file");
      is_found = is_found || has_it;
    }
    require(is_found, "--sweep: no input has an open dimension named ",
            detail::in_quotes(range.name));
    const std::vector<std::int64_t> sizes = swept_sizes(range);
    for (Progress progress; const std::int64_t size : sizes) {
      progress.show("timing", times.size(), sizes.size());
      times.push_back(time(with_random_inputs(given, types, {{range.name, size}})));
    }
    first_run_ms = times[0];
    times.erase(times.begin());
  }

  /// Runs each archive of inputs once.
  void each() {
    Arguments one = arguments_;
    for (Progress progress; const std::string& file : arguments_.each) {
      progress.show("timing", times.size(), arguments_.each.size());
      one.inputs = arguments_.inputs;
      one.inputs.push_back(file);
      times.push_back(time(read_inputs(one, model_.inputs())));
    }
    first_run_ms = times[0];
  }

  double first_run_ms = 0;
  std::vector<double> times;
  std::unique_ptr<Context> context;

 private:
  /// A variable whose sizes follow the inputs' needs a program for just those.
  bool has_open_variables() const {
    const auto is_open = [](const NamedType& each) { return !each.type.is_static(); };
    return std::ranges::any_of(model_.program().variables(), is_open);
  }
  Program program_for(const std::vector<Tensor>& inputs) const {
    model_.program().plans().check(inputs);
    return has_open_variables() ? model_.program(inputs) : model_.program();
  }
  Context& context_for(const std::vector<Tensor>& inputs) {
    if (!context || has_open_variables()) context = std::make_unique<Context>(program_for(inputs));
    return *context;
  }
  double time(const std::vector<Tensor>& inputs) {
    return milliseconds([&] { context_for(inputs).run(inputs); });
  }

  const Arguments& arguments_;
  const Model& model_;
};

struct Loaded {
  Model model;
  /// Those that no file gives are null.
  std::vector<Tensor> inputs;
  double load_ms;
};

Loaded load_from_graph(const Arguments& arguments, const CompileOptions& options) {
  Graph graph;
  double load_ms = milliseconds([&] { graph = load_model(arguments); });
  std::vector<GivenInput> given = read_inputs(arguments, graph);
  std::vector<Tensor> inputs = fit_inputs(std::move(given), detail::input_types(graph));
  std::unique_ptr<const Model> model;
  load_ms += milliseconds([&] {
    if (!arguments.stream.empty()) graph = one_block(std::move(graph), inputs, arguments);
    model = std::make_unique<const Model>(std::move(graph), options);
  });
  return {*model, std::move(inputs), load_ms};
}

Loaded load_from_plan(const Arguments& arguments, const CompileOptions& options) {
  std::unique_ptr<const Model> model;
  const double load_ms = milliseconds([&] {
    model = std::make_unique<const Model>(load_saved_program(arguments, options.backend));
  });
  return {*model, read_inputs(arguments, with_shapes(model->inputs(), arguments.shapes)), load_ms};
}

void print_report(const Json& report) {
  if (report.contains("profile")) print_profile(report);
  fmt::print("median {:.4g} ms, fastest {:.4g} ms, of {} runs on {}\n",
             report["median_ms"].get<double>(), report["min_ms"].get<double>(),
             report["runs"].get<int>(), report["backend"].get<std::string>());
  fmt::print("{:.4g} ms in all, on {} plan(s)\n", report["total_ms"].get<double>(),
             report["plans"].get<int>());
  fmt::print("loaded in {:.1f} ms, with an arena of {} bytes\n", report["load_ms"].get<double>(),
             report["arena_bytes"].get<std::int64_t>());
}

}  // namespace

Json timing_report(const Arguments& arguments) {
  const CompileOptions options = compile_options(arguments);
  auto [model, inputs, load_ms] =
      (is_plan(arguments.model) ? load_from_plan : load_from_graph)(arguments, options);
  const std::vector<NamedType> types =
      is_plan(arguments.model) ? with_shapes(model.inputs(), arguments.shapes) : model.inputs();

  Timer timer(arguments, model);
  if (arguments.sweep) {
    timer.sweep(*arguments.sweep, inputs, types);
  } else if (!arguments.each.empty()) {
    timer.each();
  } else {
    inputs = with_random_inputs(std::move(inputs), types);
    load_ms += timer.repeat(inputs);
  }

  const std::vector<double>& times = timer.times;
  Context& context = *timer.context;
  const bool is_fixed = context.program().plans().has_fixed_inputs();
  Json report{
      {"median_ms", median(times)},
      {"min_ms", std::ranges::min(times)},
      {"total_ms", std::accumulate(times.begin(), times.end(), 0.0)},
      {"runs", times.size()},
      {"load_ms", load_ms},
      {"first_run_ms", timer.first_run_ms},
      {"plans", model.program().plan_count()},
      {"arena_bytes", is_fixed ? context.program().arena_bytes() : context.allocated_bytes()},
      {"peak_bytes", peak_resident_bytes()},
      {"backend", to_string(options.backend)}};
  if (arguments.profile || !arguments.trace.empty())
    add_profile(report, context, inputs, options.backend);
  return report;
}

int bench(const Arguments& arguments) {
  const Json report = timing_report(arguments);
  if (!arguments.trace.empty()) write_trace(arguments.trace, report);
  if (arguments.json) {
    print_json(report);
  } else {
    print_report(report);
  }
  return 0;
}

}  // namespace tenon::cli
