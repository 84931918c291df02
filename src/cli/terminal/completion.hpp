#pragma once

/// Shell completion. A shell's script only passes the words so far to `tenon complete`, which asks
/// the parser. So the scripts name no option, and never go stale.

#include <CLI/CLI.hpp>

namespace tenon::cli {

/// Adds `completion SHELL`, which prints a script, and the hidden command that the script calls.
void add_completion(CLI::App& app);

}  // namespace tenon::cli
