#include "runtime/quantising/layers.hpp"

#include <cmath>

#include <fnmatch.h>

#include <tenon/ops/convolution.hpp>
#include <tenon/ops/linear.hpp>
#include <tenon/ops/movement.hpp>

#include "ops/elementwise/formula.hpp"

namespace tenon::detail {
namespace {

using Kind = WeightLayer::Kind;

/// Folding leaves the widening of half weights, and so what follows it.
std::optional<WeightLayer> weights_behind(const Graph& graph, const Node& reader, Kind kind,
                                          int port, bool reads_rows) {
  bool is_transposed = !reads_rows;
  for (Entry entry = reader.inputs[port];; entry = graph[entry.node].inputs[0]) {
    const Node& node = graph[entry.node];
    const TensorType& type = graph.type(entry);
    if (!type.dtype || !is_float(*type.dtype) || !type.is_static()) return std::nullopt;
    if (const auto* constant = node.op.as<Constant>())
      return WeightLayer{kind, port, entry.node, {constant->value, is_transposed}, reads_rows};
    const bool widens = node.op.is<ops::Cast>() || is_implicit_cast(graph, node);
    if (const auto* op = node.op.as<ops::Transpose>(); op != nullptr && type.shape.rank() == 2) {
      is_transposed = is_transposed != (op->permutation(2).axes(2) == Ints{1, 0});
    } else if (!node.op.is<ops::Identity>() && (!widens || is_half(type))) {
      return std::nullopt;
    }
  }
}

std::optional<WeightLayer> weights_of(const Graph& graph, const Node& node, int bits) {
  if (const auto* op = node.op.as<ops::MatMul>()) {
    const auto right = weights_behind(graph, node, Kind::product, 1, op->transpose_b);
    return right ? right : weights_behind(graph, node, Kind::product, 0, !op->transpose_a);
  }
  if (const auto* op = node.op.as<ops::Gather>(); op != nullptr && node.op.deferred_count() == 0) {
    const auto table = weights_behind(graph, node, Kind::table, 0, true);
    const bool picks_rows =
        table && table->matrix.stored.shape().size() == 2 && (op->axis == 0 || op->axis == -2);
    return picks_rows ? table : std::nullopt;
  }
  if (bits == 16 && (node.op.is<ops::Conv>() || node.op.is<ops::ConvTranspose>()))
    return weights_behind(graph, node, Kind::convolution, 1, true);
  return std::nullopt;
}

/// Whether each column is a sine wave, as in the tables of a rotary embedding. Their values are
/// exact rather than learned, and 4 bits would blur the positions that they encode.
bool is_sinusoidal(const WeightMatrix& table) {
  if (table.rows() < 8) return false;
  const std::int64_t length = table.row_length();
  std::vector<float> x(4 * length);
  table.read(table.rows() / 2, 4, x.data());
  // In a wave, (x[n - 1] + x[n + 1]) / x[n] is the same for every n.
  float worst = 0;
  float peak = 0;
  for (std::int64_t i = 0; i < length; ++i) {
    const auto at = [&](int n) { return x[n * length + i]; };
    worst = std::max(worst, std::abs((at(0) + at(2)) * at(2) - (at(1) + at(3)) * at(1)));
    peak = std::max(peak, std::abs(at(1)));
  }
  return worst < 0.05F * peak * peak;
}

std::string reason_against_blocks(const Graph& graph, const Node& node, const WeightLayer& layer,
                                  const QuantiseOptions& options) {
  const WeightMatrix& matrix = layer.matrix;
  if (matrix.stored.shape().size() != 2) return "not a single matrix";
  const std::int64_t padded = round_up(matrix.row_length(), options.block_size);
  if (padded * options.bits >= matrix.row_length() * bit_width(matrix.stored.dtype()))
    return "too thin for a block";
  if (layer.kind == Kind::table) return is_sinusoidal(matrix) ? "a table of sines" : "";
  const bool needs_rank = layer.port == 0 || node.op.as<ops::MatMul>()->transpose_a;
  const bool has_rank = graph.type(node.inputs[1 - layer.port]).shape.has_rank();
  return needs_rank && !has_rank ? "the rank of its input is not known" : "";
}

}  // namespace

std::optional<WeightLayer> weight_layer_at(const Graph& graph, NodeId id,
                                           const QuantiseOptions& options) {
  const std::optional<WeightLayer> layer = weights_of(graph, graph[id], options.bits);
  if (!layer) return std::nullopt;
  const Tensor& weights = layer->matrix.stored;
  const std::int64_t least =
      layer->kind == Kind::table ? options.min_table_size : options.min_matrix_size;
  return weights.size() >= least && weights.shape().size() >= 2 ? layer : std::nullopt;
}

bool is_named_by(const std::string& pattern, const Graph& graph, NodeId id,
                 const WeightLayer& layer) {
  return std::ranges::any_of(std::array{id, layer.constant}, [&](NodeId each) {
    const std::string& name = graph[each].name;
    return name == pattern || ::fnmatch(pattern.c_str(), name.c_str(), FNM_LEADING_DIR) == 0;
  });
}

std::string reason_to_leave(const Graph& graph, NodeId id, const WeightLayer& layer,
                            const QuantiseOptions& options) {
  const auto names_it = [&](const std::string& pattern) {
    return is_named_by(pattern, graph, id, layer);
  };
  if (std::ranges::any_of(options.skip, names_it) ||
      (!options.only.empty() && std::ranges::none_of(options.only, names_it))) {
    return "skipped";
  }
  const Node& node = graph[id];
  const DType stored = layer.matrix.stored.dtype();
  if (graph.is_pinned(id)) return "it has a control edge";
  if (stored == DType::f64 || graph.type(node.inputs[layer.port]).dtype == DType::f64)
    return "in f64";
  if (options.bits == 16) return stored == DType::f32 ? "" : "already in 16 bits";
  return reason_against_blocks(graph, node, layer, options);
}

}  // namespace tenon::detail
