#include "cli/page/page.hpp"

#include <fmt/core.h>

#include <tenon/pass/passes.hpp>

#include "cli/profile.hpp"
#include "io/drawing.hpp"
#include "runtime/interface.hpp"

namespace tenon::cli {
namespace {

using detail::markup_text;

constexpr std::string_view page_head = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }
body { max-width: 72rem; margin: auto; padding: 0 1rem 2rem; overflow-wrap: anywhere }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .15rem .8rem .15rem 0; text-align: left; border-bottom: 1px solid #8884 }
th, .number { white-space: nowrap }
.number { text-align: right }
.pair { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(24rem, 100%), 1fr)); gap: 0 1.5rem }
.pair > * { min-width: 0 }
.window { max-height: 32rem; overflow: auto; border: 1px solid #8886; padding: .4rem; margin-bottom: 1rem }
.arena { width: 100%; height: 18rem; border: 1px solid #8886; box-sizing: border-box }
.arena rect { fill: #4a7fd4; fill-opacity: .55; stroke: Canvas; stroke-width: .5 }
.arena rect:hover { fill-opacity: 1 }
</style>
)";

std::string ports_table(std::string_view heading, const std::vector<NamedType>& ports) {
  std::string html = fmt::format("<section><h2>{}</h2><table>\n", heading);
  for (const auto& [name, type] : ports)
    html += fmt::format("<tr><td>{}<td>{}\n", markup_text(name), markup_text(to_string(type)));
  return html + "</table></section>\n";
}

std::string graph_section(std::string_view heading, const Graph& graph) {
  const auto is_computed = [&](NodeId id) { return !graph[id].is_leaf(); };
  return fmt::format(R"(<section><h2>{}</h2><p>{} nodes<div class="window">{}</div></section>)",
                     heading, std::ranges::count_if(graph.order(), is_computed),
                     detail::to_svg(graph));
}

std::string memory_section(const Graph& optimised) {
  const Graph inferred = infer(optimised);
  if (const int unknown = inferred.analysis<Inferred>().unknown; unknown > 0)
    return fmt::format("<p>{} shapes are not known. Give <code>--shape</code>.\n", unknown);
  const Graph planned = plan_memory(inferred);
  const auto& plan = planned.analysis<MemoryPlan>();
  return fmt::format(
      "<p>An arena of {} bytes, of which at most {} are live. Time runs to the right, and "
      "addresses upwards. Point at a tensor for its name.</p>{}\n",
      plan.arena_bytes, plan.live_bytes, memory_chart(planned));
}

std::string profile_tables(const Json& report) {
  const auto total = report["median_ms"].get<double>();
  const auto time_cells = [&](const Json& time) {
    return fmt::format(R"(<td class="number">{:.4f}<td><meter value="{:.4f}"></meter>)",
                       time.get<double>(), time.get<double>() / total);
  };
  std::string html = fmt::format(
      "<p>A run takes {:.4g} ms on {}. The peaks are {:.0f} GFLOP/s and {:.1f} GB/s.\n"
      R"(<div class="window"><table>)"
      "<tr><th>Operator<th>Steps<th>ms<th>Of the run\n",
      total, markup_text(report["backend"].get<std::string>()), report["peak_gflops"].get<double>(),
      report["peak_gb_per_s"].get<double>());
  for (const Json& each : report["operators"]) {
    html += fmt::format("<tr><td>{}<td class=\"number\">{}{}\n",
                        markup_text(each["operator"].get<std::string>()), each["steps"].get<int>(),
                        time_cells(each["total_ms"]));
  }
  html += R"(</table></div><div class="window"><table>)"
          "<tr><th>Step<th>ms<th>Of the run<th>Compute<th>Memory\n";
  for (const Json& each : report["profile"]) {
    html += fmt::format("<tr><td>{}{}<td class=\"number\">{:.0f}%<td class=\"number\">{:.0f}%\n",
                        markup_text(each["step"].get<std::string>()), time_cells(each["median_ms"]),
                        100 * each["compute_share"].get<double>(),
                        100 * each["memory_share"].get<double>());
  }
  return html + "</table></div>\n";
}

std::string profile_section(Arguments arguments) {
  arguments.profile = true;
  try {
    return profile_tables(timing_report(arguments));
  } catch (const Error& error) {
    return fmt::format("<p>It did not run: {}<p>Give files of inputs, or <code>--shape</code>.\n",
                       markup_text(error.what()));
  }
}

}  // namespace

std::string page_of(const Graph& loaded, const Graph& optimised, const Arguments& arguments) {
  const std::string name = markup_text(arguments.model.filename().string());
  return fmt::format(
      "{0}<title>{1}</title>\n<h1>{1}</h1>\n<div class=\"pair\">{2}{3}{4}{5}</div>\n"
      "<h2>Memory plan</h2>{6}<h2>Profile</h2>{7}</html>\n",
      page_head, name, ports_table("Inputs", detail::input_types(optimised)),
      ports_table("Outputs", detail::output_types(optimised)), graph_section("As loaded", loaded),
      graph_section("After the passes", optimised), memory_section(optimised),
      profile_section(arguments));
}

}  // namespace tenon::cli
