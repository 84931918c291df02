#pragma once

#include <span>

#include <tenon/op/traced.hpp>

#include "engine/calls.hpp"

namespace tenon::detail {

/// Operand `index` as a traced value. A single constant becomes a literal.
Traced trace_operand(int index, const Operand& operand);

/// The call that stores `result` at every index of `output`, broadcasting the inputs. Input 0 stays
/// the call's input 0 if it is read at all.
MapCall map_call(const Traced& result, std::span<const Operand> inputs, const Operand& output);

}  // namespace tenon::detail
