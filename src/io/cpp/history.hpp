#pragma once

/// Prints a `History` node, which keeps the past of a stream's signal in a ring.

#include <tenon/ops/streaming.hpp>

#include "ahead/code.hpp"

namespace tenon::detail::cpp {

struct HistoryCall {
  ops::History op;
  Operand memory;
  Operand x;
  Operand position;
  Operand window;
};

void print_history(kernels::ahead::Code& code, const HistoryCall& history);

/// Prints it together with the calls of the only node that reads its window, if they are one
/// convolution whose taps are at least a block apart. That then reads the ring itself, which saves
/// the copy. Otherwise it prints nothing, and returns false.
bool print_history_in_place(kernels::ahead::Code& code, const HistoryCall& history,
                            std::span<const Call> reader, Scratch& scratch);

}  // namespace tenon::detail::cpp
