#pragma once

#include <tenon/graph/graph.hpp>

namespace tenon::detail {

/// The passes that only a GPU needs. `compile` reaches them through the back end, so a program that
/// never names `cuda()` links none.
struct DevicePasses {
  /// Joins reductions and their neighbours into loop programs.
  Graph (*form_loops)(Graph);
  /// Gives products, convolutions, pooling and attention their half types back.
  Graph (*narrow_halves)(Graph);
};

}  // namespace tenon::detail
