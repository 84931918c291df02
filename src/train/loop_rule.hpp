#pragma once

#include <tenon/ops/control.hpp>

namespace tenon::detail {

/// The gradients of a loop's inputs, in the form of `input_gradients`. With `saves_memory` it keeps
/// about the square root of the steps, as it does anyway once they are large.
std::vector<AnyValue> loop_gradients(const ops::Loop& loop, const Backward& node,
                                     bool saves_memory);

}  // namespace tenon::detail
