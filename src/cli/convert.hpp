#pragma once

/// What the commands that read MODEL and write OUT share.

#include <tenon/graph/graph.hpp>

#include "cli/commands.hpp"

namespace tenon::cli {

/// The files, other than the model's own, that its weights are read from.
std::vector<std::filesystem::path> weights_of(const Arguments& arguments);

/// Whether OUT is MODEL, under whatever name.
bool is_in_place(const Arguments& arguments);

/// Throws unless it is that of a format for models.
void check_model_extension(const std::filesystem::path& out);

/// Writes OUT. Unless that is MODEL, the weights of MODEL stay as they are.
void save_model(const Graph& graph, const Arguments& arguments);

}  // namespace tenon::cli
