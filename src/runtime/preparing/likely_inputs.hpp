#pragma once

/// Sizes to make a plan for before any inputs have come.

#include <tenon/runtime/compile.hpp>

namespace tenon::detail {

/// The first axis is a batch, unless its name says that it counts the steps of a sequence.
bool starts_with_batch(const Shape& shape);

/// Tensors without elements that will probably share a plan with the first real inputs: one sample,
/// whose other open sizes are their bounds, or else nothing special. Returns nothing where inputs
/// differ in their open sizes, since only real ones can tell how those are related.
std::optional<std::vector<Tensor>> likely_inputs(const std::vector<NamedType>& inputs,
                                                 const std::map<std::string, std::int64_t>& bounds);

}  // namespace tenon::detail
