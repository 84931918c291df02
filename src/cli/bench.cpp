#include <algorithm>
#include <chrono>

#include "cli/json.hpp"
#include "cli/setup.hpp"
#include "op/attributes.hpp"
#include "runtime/runner.hpp"

namespace tenon::cli {
namespace {

template <class Work>
double milliseconds(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

Tensor random_input(const NamedType& input, std::uint64_t seed) {
  const auto& [name, type] = input;
  require(type.dtype && type.shape.has_rank(), "input ", detail::in_quotes(name), " is ", type,
          ", so give it a file or a --shape");
  Ints sizes;
  for (const Dim& dim : type.shape) sizes.push_back(dim.known() ? dim.size() : 1);
  if (!type.shape.is_static()) {
    fmt::print(stderr, "input {} is {}; using {}, which --shape changes\n", detail::in_quotes(name),
               to_string(type.shape), to_string(sizes));
  }
  return Tensor::random(type.element(), sizes, seed);
}

/// The median time of each step. Where a run has several programs, steps of one name are added.
Json profile(detail::Runner& model, const std::vector<Tensor>& inputs, int runs, bool is_cut) {
  using Times = std::vector<Context::StepTime>;
  std::vector<Times> samples(runs);
  for (Times& sample : samples) {
    model.run(inputs, [&](Context& context, const std::vector<Tensor>& given) {
      for (const Context::StepTime& time : context.profile(given)) {
        const auto same =
            is_cut ? std::ranges::find(sample, time.step, &Context::StepTime::step) : sample.end();
        if (same == sample.end()) {
          sample.push_back(time);
        } else {
          same->seconds += time.seconds;
        }
      }
    });
  }
  Json steps = Json::array();
  for (std::size_t i = 0; i < samples[0].size(); ++i) {
    std::vector<double> times;
    for (const Times& sample : samples) {
      if (i < sample.size()) times.push_back(sample[i].seconds * 1e3);
    }
    steps.push_back({{"step", samples[0][i].step}, {"median_ms", median(times)}});
  }
  return steps;
}

void print_report(const Json& report) {
  const auto total = report["median_ms"].get<double>();
  for (const Json& step : report.value("profile", Json::array())) {
    const auto time = step["median_ms"].get<double>();
    fmt::print("{:9.3f} ms {:5.1f}%  {}\n", time, 100 * time / total,
               step["step"].get<std::string>());
  }
  fmt::print("median {:.3f} ms, fastest {:.3f} ms, of {} runs on {}\n", total,
             report["min_ms"].get<double>(), report["runs"].get<int>(),
             report["backend"].get<std::string>());
  fmt::print("loaded in {:.1f} ms, with an arena of {} bytes\n", report["load_ms"].get<double>(),
             report["arena_bytes"].get<std::int64_t>());
}

}  // namespace

int bench(const Arguments& arguments) {
  const CompileOptions options = compile_options(arguments);
  std::unique_ptr<detail::Runner> model;
  double load_ms = milliseconds([&] {
    model = std::make_unique<detail::Runner>(load_model(arguments), options,
                                             Model::default_max_programs);
  });
  std::vector<Tensor> inputs = given_inputs(arguments, model->inputs());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i]) inputs[i] = random_input(model->inputs()[i], i);
  }
  std::optional<Program> whole;
  load_ms += milliseconds([&] { whole = model->program(inputs); });

  // Where sizes depend on data, this first run compiles the later segments.
  std::int64_t arena_bytes = 0;
  const auto note_arena = [&](Context& each, const std::vector<Tensor>& /*inputs*/) {
    arena_bytes = std::max(arena_bytes, each.program().arena_bytes());
  };
  std::optional<Context> context;
  std::vector<Tensor> outputs;
  if (whole) {
    outputs = context.emplace(*whole).run(inputs);
    note_arena(*context, inputs);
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
              {"arena_bytes", arena_bytes},
              {"backend", to_string(options.backend)}};
  if (arguments.profile) report["profile"] = profile(*model, inputs, std::min(runs, 100), !context);
  if (arguments.json) {
    print_json(report);
  } else {
    print_report(report);
  }
  return 0;
}

}  // namespace tenon::cli
