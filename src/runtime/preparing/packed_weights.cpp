#include "runtime/preparing/packed_weights.hpp"

#include <algorithm>
#include <map>

#include <tenon/graph/rebuild.hpp>
#include <tenon/ops/linear.hpp>

#include "core/heap_trimmer.hpp"
#include "graph/infer.hpp"
#include "graph/replay.hpp"
#include "op/body.hpp"
#include "op/lowering.hpp"
#include "ops/linear/tied_table.hpp"
#include "ops/sequences/recurrent_layer.hpp"
#include "ops/windows/packed_filters.hpp"

namespace tenon::detail {
namespace {

/// A product might not want a smaller matrix on its right.
constexpr std::int64_t least_side = 64;

bool has_last_channels(const Op& op) {
  if (const auto* conv = op.as<ops::Conv>()) return conv->channels == ops::Channels::last;
  const auto* transpose = op.as<ops::ConvTranspose>();
  return transpose != nullptr && transpose->channels == ops::Channels::last;
}

class WeightPacker {
 public:
  WeightPacker(Graph& spent, const CpuShortcuts& shortcuts)
      : graph_(spent), shortcuts_(shortcuts), uses_(use_counts(spent)) {}

  Graph run() {
    for (NodeId id = 0; id < graph_.size(); ++id) find_matrix(id);
    for (NodeId id = 0; id < graph_.size(); ++id) find_tied_table(id);
    // Tables go first, since their room is then free for the packed forms.
    for (const auto& [table, matrix] : tables_) {
      if (table != matrix) release(table);
    }
    for (auto& [id, matrix] : matrices_) {
      // A lookup that could not be tied needs the plain form after all.
      if (is_looked_up(id) && !tables_.contains(id)) continue;
      packed_[id] = shortcuts_.packed(matrix);
      matrix.address.constant.reset();
      release(id);
    }
    for (NodeId id = 0; id < graph_.size(); ++id) {
      pack_filters(id);
      find_recurrent_weights(id);
    }
    if (packed_.empty()) return std::move(graph_);
    return rebuild(graph_, [&](Graph& target, NodeId id, const std::vector<AnyValue>& inputs) {
      return translate(target, id, inputs);
    });
  }

 private:
  void release(NodeId id) {
    take_constant(graph_, id);
    heap_.has_freed(graph_.type({id}).byte_size());
  }

  /// Null unless it is a constant of f32 that only nodes read.
  const Tensor* weights_at(NodeId id) const {
    const auto* constant = graph_[id].op.as<Constant>();
    const bool suits = constant != nullptr && constant->value.dtype() == DType::f32 &&
                       std::ssize(graph_.readers({id})) == uses_[graph_.entry_index({id})];
    return suits ? &constant->value : nullptr;
  }
  /// The same for one that a single node reads.
  const Tensor* own_weights(Entry entry) const {
    return uses_[graph_.entry_index(entry)] == 1 ? weights_at(entry.node) : nullptr;
  }
  bool is_lookup(const Graph::Reader& reader) const {
    return reader.input == 0 && table_looked_up(graph_, reader.node) != nullptr;
  }
  bool is_looked_up(NodeId id) const {
    return std::ranges::any_of(graph_.readers({id}),
                               [&](const auto& each) { return is_lookup(each); });
  }
  bool runs_on_engines(const Node& node) const {
    return body_of(node.op, graph_.registry()) == Body::engine &&
           graph_.type(node.inputs[0]).shape.has_rank();
  }

  /// Notes a constant that products all read in one orientation, and nothing else but lookups.
  void find_matrix(NodeId id) {
    const Tensor* weights = weights_at(id);
    if (weights == nullptr || weights->shape().size() != 2 ||
        std::ranges::min(weights->shape()) < least_side) {
      return;
    }
    std::optional<bool> transposes;
    for (const Graph::Reader& reader : graph_.readers({id})) {
      if (is_lookup(reader)) continue;
      const auto* product = graph_[reader.node].op.as<ops::MatMul>();
      if (product == nullptr || reader.input != 1 || product->transpose_a ||
          transposes == !product->transpose_b || !runs_on_engines(graph_[reader.node])) {
        return;
      }
      transposes = product->transpose_b;
    }
    if (!transposes) return;
    const Operand matrix = constant_operand(*weights);
    matrices_.emplace(id, *transposes ? transposed(matrix, Permutation({1, 0})) : matrix);
  }

  void find_tied_table(NodeId id) {
    const Tensor* table = weights_at(id);
    if (table == nullptr || !is_looked_up(id)) return;
    const bool is_matrix = matrices_.contains(id);
    const auto looks_up = [&](const Graph::Reader& each) { return is_lookup(each); };
    if (!is_matrix && !std::ranges::all_of(graph_.readers({id}), looks_up)) return;
    for (const auto& [other, matrix] : matrices_) {
      if ((is_matrix ? other == id : !is_looked_up(other)) && are_tied(*table, matrix))
        return void(tables_.emplace(id, other));
    }
  }

  /// Kernels choose the form of filters by the image, so these are packed for a usual one.
  void pack_filters(NodeId id) try {
    constexpr std::int64_t least_size = 16 << 10;
    constexpr std::int64_t usual_side = 64;
    const Node& node = graph_[id];
    if (!has_last_channels(node.op) || !runs_on_engines(node)) return;
    const Entry source = node.inputs[1];
    const Tensor* filters = own_weights(source);
    if (filters == nullptr || filters->size() < least_size) return;
    Operand x{{.buffer = 1}};
    for (const Dim& dim : graph_.type(node.inputs[0]).shape)
      x.shape.push_back(dim.known() ? dim.size() : x.shape.empty() ? 1 : usual_side);
    x.strides = dense_strides(x.shape);
    RecycledVector<std::optional<TensorType>> types{TensorType{x.dtype, x.shape}, filters->type()};
    const Ints y =
        infer_types(node.op, {std::move(types), {{}}}, graph_.registry()).output(0).sizes();

    RecycledVector<Call> calls;
    Scratch unused(0);
    Lowering({}, {}, unused, calls)
        .lower(node.op, {x, constant_operand(*filters)}, {{{.buffer = 2}, x.dtype, y}});
    const Tensor token =
        calls.size() == 1 ? shortcuts_.packed_filters(calls[0], *filters) : Tensor();
    if (!token) return;
    packed_[source.node] = token;
    calls.clear();
    release(source.node);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it takes no such image.
  }

  void find_recurrent_weights(NodeId id) {
    const Node& node = graph_[id];
    if (!node.op.is<ops::Recurrent>()) return;
    const Tensor* input = own_weights(node.inputs[1]);
    const Tensor* state = own_weights(node.inputs[2]);
    if (input == nullptr || state == nullptr || input->size() == 0 ||
        state->shape()[2] < least_side)
      return;
    packed_[node.inputs[1].node] = packed_[node.inputs[2].node] = {};
  }

  /// Moves a layer's weights to the end of its inputs, as one packed matrix for each of its
  /// products. Returns its numbers of features and of units.
  Ints pack_recurrent(Graph& target, const Node& node, std::vector<AnyValue>& inputs) {
    const ops::Recurrent& layer = *node.op.as<ops::Recurrent>();
    const Tensor& input = *weights_at(node.inputs[1].node);
    const Tensor& state = *weights_at(node.inputs[2].node);
    const Ints sides{input.shape()[2], state.shape()[2]};
    const std::int64_t rows = state.shape()[1];
    const std::int64_t after_reset = resets_first(layer) ? sides[1] : 0;
    inputs.erase(inputs.begin() + 1, inputs.begin() + 3);
    inputs.resize(ops::Recurrent::sig.inputs.size() - 2);
    const auto pack = [&](const Tensor& weights, std::int64_t first, std::int64_t count) {
      const std::int64_t depth = weights.shape()[2];
      const Address start{0, first * depth * size_of(DType::f32), weights.storage()};
      inputs.push_back(
          target.constant(shortcuts_.packed({start, DType::f32, {depth, count}, {1, depth}})));
    };
    for (std::int64_t first = 0; first < direction_count(layer) * rows; first += rows) {
      pack(input, first, rows);
      pack(state, first, rows - after_reset);
      if (after_reset > 0) pack(state, first + rows - after_reset, after_reset);
    }
    release(node.inputs[1].node);
    release(node.inputs[2].node);
    return sides;
  }

  /// Constants get their nodes from their first readers, since a table may precede its matrix.
  std::vector<AnyValue> translate(Graph& target, NodeId id, std::vector<AnyValue> inputs) {
    if (packed_.contains(id) || tables_.contains(id)) return {};
    Node node = graph_[id];
    const auto table = node.inputs.empty() ? tables_.end() : tables_.find(node.inputs[0].node);
    if (table != tables_.end()) {
      const Graph::Scope scope(target, node.name);
      const NodeId matrix = table->second;
      const AnyValue rows = rows_from_panels(target.constant(packed_.at(matrix)),
                                             shortcuts_.panel_edges(matrices_.at(matrix)),
                                             graph_.type(node.inputs[0]).shape.sizes(), inputs[1]);
      target.refine(rows.entry(), node.outputs[0]);
      return {rows};
    }
    if (node.inputs.size() > 1 && packed_.contains(node.inputs[1].node)) {
      const Entry weights = node.inputs[1];
      const auto matrix = matrices_.find(weights.node);
      const bool is_product = matrix != matrices_.end();
      Ints sides = is_product ? matrix->second.shape : graph_.type(weights).shape.sizes();
      if (const Tensor& packed = packed_.at(weights.node)) {
        inputs[1] = target.constant(packed);
      } else {
        sides = pack_recurrent(target, node, inputs);
      }
      const Op plain = node.op;
      node.op = plain.record().for_packed_weights(sides);
      if (!is_product) {
        for (const std::string_view name : plain.attribute_names())
          node.op = node.op.with(name, plain.attribute(name));
      }
    }
    return target.values(target.copy_node(node, inputs));
  }

  Graph& graph_;
  const CpuShortcuts& shortcuts_;
  std::vector<int> uses_;
  HeapTrimmer heap_;
  // These are by the node of a constant.
  /// The right sides of products, with their rows along the depth.
  std::map<NodeId, Operand> matrices_;
  /// The matrix that each table is tied to, which may be the same constant.
  std::map<NodeId, NodeId> tables_;
  /// It is null for the weights of a recurrent layer, which become several matrices.
  std::map<NodeId, Tensor> packed_;
};

}  // namespace

Graph with_packed_weights(Graph graph, const CpuShortcuts& shortcuts) {
  return WeightPacker(graph, shortcuts).run();
}

std::int64_t packed_filter_bytes(const Op& op) {
  const bool is_packed =
      op.is<WithPackedFilters<ops::Conv>>() || op.is<WithPackedFilters<ops::ConvTranspose>>();
  if (!is_packed) return 0;
  return product(Ints::from(std::get<std::vector<std::int64_t>>(op.attribute("filters")))) *
         size_of(DType::f32);
}

}  // namespace tenon::detail
