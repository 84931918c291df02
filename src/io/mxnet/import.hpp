#pragma once

#include <filesystem>

#include <tenon/io/array_file.hpp>

#include "io/input_file.hpp"
#include "io/symbol/symbol.hpp"

namespace tenon::detail::mxnet {

/// `symbol` was read from `file`. An empty `params` means the checkpoint beside that, if any.
Graph import_model(SymbolGraph symbol, const InputFile& file, const std::filesystem::path& params,
                   const Registry& registry);
Graph import_model(SymbolGraph symbol, const std::vector<NamedTensor>& arrays,
                   const Registry& registry);

}  // namespace tenon::detail::mxnet
