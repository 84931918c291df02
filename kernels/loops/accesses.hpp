#pragma once

/// What the back ends ask about the way that statements touch arrays.

#include "loops/program.hpp"

namespace tenon::detail::loops {

/// The reads and the places of a stage.
Ids accesses_of(const Program& program, const Stage& stage);

/// True if different positions of the axis never touch the same element of the array.
bool separates(const Program& program, const Ids& accesses, Id axis, int array);

/// A scan's statements, cut wherever one needs what an earlier one writes in the same step. Those
/// of any other stage are one run.
std::vector<std::vector<Statement>> independent_runs(const Program& program, const Stage& stage);

/// Whether a statement must add to a copy of its array that has 64 bits. Nothing adds in a narrow
/// type, and a long sum in single precision would lose digits, though one that its stage also
/// `reads` has to stay where it is. `volume` counts or guesses the positions of some axes.
bool needs_wide_sums(const Program& program, const Statement& statement, const std::set<int>& reads,
                     const std::function<double(const Ids&)>& volume);

}  // namespace tenon::detail::loops
