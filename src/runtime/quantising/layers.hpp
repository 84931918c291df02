#pragma once

/// Finds the nodes of a folded graph that have weights to quantise.

#include "runtime/quantising/rounding.hpp"

namespace tenon::detail {

struct WeightLayer {
  enum class Kind : std::uint8_t { product, table, convolution };

  Kind kind;
  /// The input of the node that gives the weights.
  int port;
  /// The constant behind any casts and transposes of that input.
  NodeId constant;
  WeightMatrix matrix;
  /// Whether the node reads the matrix with its rows as the first axis.
  bool reads_rows;
};

/// Nothing unless the node has weights of at least the options' size.
std::optional<WeightLayer> weight_layer_at(const Graph& graph, NodeId id,
                                           const QuantiseOptions& options);

/// Whether the pattern matches the name of the node, or that of its weights.
bool is_named_by(const std::string& pattern, const Graph& graph, NodeId id,
                 const WeightLayer& layer);

/// Why the layer must stay as it is, or an empty text.
std::string reason_to_leave(const Graph& graph, NodeId id, const WeightLayer& layer,
                            const QuantiseOptions& options);

}  // namespace tenon::detail
