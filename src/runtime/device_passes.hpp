#pragma once

#include <tenon/graph/graph.hpp>

#include "engine/engines.hpp"
#include "engine/shortcuts.hpp"

namespace tenon::detail {

struct NodeOperands;

/// Prepares a built-in operator that is a kernel on the CPU. It sets `waits` if the host may wait
/// for the device in that step.
using BuiltinKernel = Step (*)(const Op&, const NodeOperands&, const Engines&, Scratch&,
                               bool& waits);

/// The passes that only a GPU needs. `compile` reaches them through the back end, so a program that
/// never names `cuda()` links none.
struct DevicePasses {
  /// Null for an operator that has none.
  BuiltinKernel (*kernel_of)(const Op&);
  /// Keeps the weights of products in their own size.
  Graph (*with_narrow_weights)(Graph);
  /// The operators that are one kernel, and their calls. See `named_calls.hpp`.
  bool (*stays_whole)(const Op&, const Ports&);
  std::optional<Shortcut> (*named_call)(const Op&, const Lowering&);
  /// Joins reductions and their neighbours into loop programs.
  Graph (*form_loops)(Graph);
  /// Gives products, convolutions, pooling and attention their half types back.
  Graph (*narrow_halves)(Graph);
};

}  // namespace tenon::detail
