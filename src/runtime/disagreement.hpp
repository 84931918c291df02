#pragma once

#include <tenon/runtime/program.hpp>

namespace tenon::detail {

/// Rethrows the error that is being handled. If the inputs give different sizes to one named
/// dimension, it says so first, since that is a likelier cause than the node which failed.
///
/// Such inputs are not refused outright, because exporters reuse a name for unrelated dimensions.
[[noreturn]] void rethrow_blaming(const std::vector<NamedType>& inputs, const Error& error);

}  // namespace tenon::detail
