#pragma once

/// Runs one program on a random graph's inputs, and then on inputs of other sizes.

#include <tenon/runtime/backend.hpp>

#include "draft.hpp"

namespace tenon::test {

/// The graph with only the ranks of its inputs known.
Graph with_open_sizes(const Graph& source);

/// Over all the cases so far.
struct Resizings {
  /// The runs at other sizes that the oracle has judged.
  std::int64_t judged = 0;
  /// Those among them that needed no plan beyond the first.
  std::int64_t on_first_plan = 0;
};

/// Picks one size of the inputs, and changes it wherever they have it: to more, to 1 and to 0.
/// Throws if the oracle rejects a result.
void check_other_sizes(const Case& subject, std::uint64_t seed, const Backend& backend,
                       Resizings& tally);

}  // namespace tenon::test
