#pragma once

/// The rewrites that make the stages of a loop program ready to print.

#include "print/kernel.hpp"

namespace tenon::detail::kernels::print {

/// Returns the lifetime of each array. Each ring gets two steps.
std::vector<loops::Lifetime> optimise_for_printing(loops::Program& program);

/// Threads that add to one element would need atomics, so one of them sums the terms instead. The
/// `kept` axes and the `time` stay the statement's.
///
///     for i, j:  y[j] += f(i, j)     =>     for j:  y[j] += sum(i, f(i, j))
void sum_in_place(loops::Program& p, loops::Statement& statement, const Ids& kept, Id time);

/// Makes long sums, and those of narrow types, add to new arrays of 64 bits. Returns the stage that
/// adds these to the real ones.
loops::Stage widen_sums(loops::Program& p, std::vector<loops::Lifetime>& lifetimes,
                        loops::Stage& stage);

/// Groups statements that do not depend on each other, so that those with the same axes share their
/// loops.
std::vector<loops::Stage> groups_of(const loops::Stage& stage);

}  // namespace tenon::detail::kernels::print
