#pragma once

#include <tenon/graph/graph.hpp>

#include "engine/shortcuts.hpp"

namespace tenon::detail {

/// The passes that only a GPU needs. `compile` reaches them through the back end, so a program that
/// never names `cuda()` links none.
struct DevicePasses {
  /// Keeps the weights of products in their own size.
  Graph (*with_narrow_weights)(Graph);
  /// The operators that are one kernel, and their calls. See `named_calls.hpp`.
  bool (*stays_whole)(const Op&, const Ports&);
  std::optional<Shortcut> (*named_call)(const Op&, const Lowering&);
  /// Joins reductions and their neighbours into loop programs.
  Graph (*form_loops)(Graph);
};

}  // namespace tenon::detail
