#pragma once

/// Rewrites of a loop program. They change no more than the order of sums. Sizes that are open must
/// leave no loop empty.

#include "loops/program.hpp"

namespace tenon::detail::loops {

/// An axis this short is written out, as a 3-D vector's is.
inline constexpr double longest_unrolled = 4;

/// What the rewrites decide about the memory of an array.
struct Lifetime {
  /// Statements set every element, so it need not start as zeros.
  bool is_covered = false;
  /// Only one or two steps of this scan's state exist at a time. They take turns along its first
  /// axis.
  bool is_ring = false;
};

enum class Processor : std::uint8_t { cpu, gpu };

/// Returns the lifetime of each array.
std::vector<Lifetime> optimise(Program& program, Processor processor);

/// It also shortens the arrays that become rings.
std::vector<Lifetime> lifetimes_of(Program& program);

/// Turns additions at shifted positions into sums of shifted reads, where it can. So the adjoint of
/// a stencil is a stencil:
///
///     for i:  dx[i - 1] += g[i]     =>     for i:  dx[i] = g[i + 1] + g[i - 1]
///             dx[i + 1] += g[i]
void gather_additions(Program& program);

}  // namespace tenon::detail::loops
