#pragma once

#include <filesystem>

#include <tenon/runtime/compile.hpp>

#include "cli/commands.hpp"
#include "cli/json.hpp"

namespace tenon::cli {

/// Times the model, and returns what `bench --json` prints.
Json timing_report(const Arguments& arguments);

/// Adds to such a report each step's median time and its share of the back end's peak.
/// Each operator gets a total.
void add_profile(Json& report, Context& context, const std::vector<Tensor>& inputs,
                 const Backend& backend);

void print_profile(const Json& report);

/// The steps, one after another, in the JSON that Perfetto and Chrome read.
void write_trace(const std::filesystem::path& file, const Json& report);

}  // namespace tenon::cli
