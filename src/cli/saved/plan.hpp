#pragma once

/// Saved plans on the command line.

#include <tenon/runtime/model.hpp>

#include "cli/commands.hpp"

namespace tenon::cli {

bool is_plan(const std::filesystem::path& file);

/// `convert MODEL OUT.plan`
void convert_to_plan(const Arguments& arguments);

// These two refuse the options that only saving could have applied.
Program load_saved_program(const Arguments& arguments, const Backend& backend);
Generator load_saved_generator(const Arguments& arguments, const Backend& backend);

}  // namespace tenon::cli
