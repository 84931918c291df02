#pragma once

/// What several commands do first.

#include <tenon/runtime/model.hpp>

#include "cli/commands.hpp"

namespace tenon::cli {

CompileOptions compile_options(const Arguments& arguments);

/// The model, with any `--shape` applied.
Graph load_model(const Arguments& arguments);

/// Whether the text has the form of `--shape`.
bool is_shape_setting(const std::string& text);
/// The inputs with such settings applied.
std::vector<NamedType> with_shapes(const std::vector<NamedType>& inputs,
                                   const std::vector<std::string>& settings);

/// Gives the inputs' open sizes, other than `axis`, those of the tensors, or 1 where there is none.
void fix_other_sizes(Graph& graph, const std::vector<Tensor>& inputs, std::string_view axis);

}  // namespace tenon::cli
