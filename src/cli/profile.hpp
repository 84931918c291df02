#pragma once

#include "cli/json.hpp"
#include "runtime/runner.hpp"

namespace tenon::cli {

/// Adds to a report of `bench` each step's median time and its share of the back end's peak.
/// If a run has several programs, steps of one name are added up. Each operator gets a total.
void add_profile(Json& report, detail::Runner& model, const std::vector<Tensor>& inputs,
                 const Backend& backend, bool is_cut);

void print_profile(const Json& report);

/// The steps, one after another, in the JSON that Perfetto and Chrome read.
void write_trace(const std::filesystem::path& file, const Json& report);

}  // namespace tenon::cli
