#pragma once

#include <tenon/runtime/program.hpp>

namespace tenon::detail {

/// Rethrows the error that is being handled, after the sizes that `tensors` give the inputs' open
/// dimensions. If they give different sizes to one name, it says that instead, since that is a
/// likelier cause than the node which failed. There may be no tensors.
///
/// Such inputs are not refused outright, because exporters reuse a name for unrelated dimensions.
[[noreturn]] void rethrow_blaming(const std::vector<NamedType>& inputs,
                                  std::span<const Tensor> tensors, const Error& error);

}  // namespace tenon::detail
