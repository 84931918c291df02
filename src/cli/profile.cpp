#include "cli/profile.hpp"

#include <map>

#include <tenon/kit/benchmark.hpp>
#include <tenon/ops/structural.hpp>

#include "cli/statistics.hpp"
#include "io/draft.hpp"
#include "io/file.hpp"

namespace tenon::cli {
namespace {

/// The slowest first. A step's name starts with its operator, or with those fused into it.
Json totals_by_operator(const Json& steps) {
  std::map<std::string, std::pair<int, double>> totals;
  for (const Json& step : steps) {
    const auto name = step["step"].get<std::string>();
    auto& [count, time] = totals[name.substr(0, name.find(" \""))];
    ++count;
    time += step["median_ms"].get<double>();
  }
  std::multimap<double, Json, std::greater<>> by_time;
  for (const auto& [name, total] : totals) {
    by_time.emplace(total.second,
                    Json{{"operator", name}, {"steps", total.first}, {"total_ms", total.second}});
  }
  Json list = Json::array();
  for (const auto& [time, total] : by_time) list.push_back(total);
  return list;
}

}  // namespace

void add_profile(Json& report, Context& context, const std::vector<Tensor>& inputs,
                 const Backend& backend) {
  using Step = Context::StepTime;
  std::vector<std::vector<Step>> samples(std::min(report["runs"].get<int>(), 100));
  for (std::vector<Step>& sample : samples) sample = context.profile(inputs);
  const BenchmarkResult limits = benchmark_operator(
      ops::Identity{}, {.inputs = {{16 << 20}}, .backend = backend, .seconds = 0.3});
  report["peak_gflops"] = limits.peak_flops_per_second / 1e9;
  report["peak_gb_per_s"] = limits.peak_bytes_per_second / 1e9;

  Json& steps = report["profile"] = Json::array();
  for (std::size_t i = 0; i < samples[0].size(); ++i) {
    std::vector<double> times;
    for (const std::vector<Step>& sample : samples) {
      if (i < sample.size()) times.push_back(sample[i].seconds);
    }
    const double seconds = std::max(median(times), 1e-9);
    const Step& step = samples[0][i];
    steps.push_back({{"step", step.step},
                     {"median_ms", seconds * 1e3},
                     {"compute_share", step.flops / seconds / limits.peak_flops_per_second},
                     {"memory_share",
                      static_cast<double>(step.bytes) / seconds / limits.peak_bytes_per_second}});
  }
  report["operators"] = totals_by_operator(steps);
}

void print_profile(const Json& report) {
  fmt::print("{:>12} {:>6} {:>7} {:>7}  of a peak of {:.0f} GFLOP/s and {:.1f} GB/s\n", "time",
             "run", "compute", "memory", report["peak_gflops"].get<double>(),
             report["peak_gb_per_s"].get<double>());
  for (const Json& step : report["profile"]) {
    const auto time = step["median_ms"].get<double>();
    fmt::print("{:9.4f} ms {:5.1f}% {:6.0f}% {:6.0f}%  {}\n", time,
               100 * time / report["median_ms"].get<double>(),
               100 * step["compute_share"].get<double>(), 100 * step["memory_share"].get<double>(),
               step["step"].get<std::string>());
  }
  fmt::print("\n{:>12} {:>6} {:>7}  totals by operator\n", "time", "run", "steps");
  for (const Json& total : report["operators"]) {
    const auto time = total["total_ms"].get<double>();
    fmt::print("{:9.4f} ms {:5.1f}% {:7}  {}\n", time,
               100 * time / report["median_ms"].get<double>(), total["steps"].get<int>(),
               total["operator"].get<std::string>());
  }
}

void write_trace(const std::filesystem::path& file, const Json& report) {
  Json events = Json::array();
  double start = 0;
  for (const Json& step : report["profile"]) {
    const double microseconds = step["median_ms"].get<double>() * 1e3;
    events.push_back({{"name", step["step"]},
                      {"ph", "X"},
                      {"ts", start},
                      {"dur", microseconds},
                      {"pid", 1},
                      {"tid", 1},
                      {"args", step}});
    start += microseconds;
  }
  detail::about_file(file, [&] { detail::write_file(file, json_text({{"traceEvents", events}})); });
}

}  // namespace tenon::cli
