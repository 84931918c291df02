/// Replaces each layer of floating-point weights by its quantised form:
///
///     %y = MatMul(%x, %w)          =>   %y = MatMulNBits(%x, %codes, %scales)
///     %e = Gather(%table, %ids)    =>   %e = GatherBlockQuantised(%codes, %ids, %scales)
///
/// or, in f16:
///
///     %y = MatMul(%x, %w)          =>   %y = MatMul(%x, Cast(%halves))
///     %e = Gather(%table, %ids)    =>   %e = Cast(Gather(%halves, %ids))

#include <bit>
#include <cmath>
#include <deque>
#include <set>

#include <tenon/graph/rebuild.hpp>
#include <tenon/ops/linear.hpp>
#include <tenon/ops/movement.hpp>
#include <tenon/ops/quantisation.hpp>
#include <tenon/runtime/quantise.hpp>

#include "graph/replay.hpp"
#include "graph/subgraphs.hpp"
#include "op/attributes.hpp"
#include "ops/control/control.hpp"
#include "pass/nested.hpp"
#include "portable/cores.hpp"
#include "runtime/quantising/layers.hpp"
#include "runtime/stages.hpp"

namespace tenon {
namespace detail {
namespace {

void check_options(const QuantiseOptions& options) {
  require(options.bits == 4 || options.bits == 8 || options.bits == 16,
          "bits must be 4, 8 or 16, got ", options.bits);
  require(options.block_size >= 16 && options.block_size <= 256 &&
              std::has_single_bit<unsigned>(options.block_size),
          "the block size must be a power of two from 16 to 256, got ", options.block_size);
  require(options.accuracy_level >= 0 && options.accuracy_level <= 4,
          "the accuracy level must be from 0 to 4, got ", options.accuracy_level);
  require(options.bits != 16 || (!options.zero_points && options.accuracy_level == 0),
          "f16 has no zero points and no accuracy level");
  require(std::min(options.min_matrix_size, options.min_table_size) >= least_compact_size,
          "the least size of a matrix or a table must be ", least_compact_size, " or more");
  require(options.threads >= 0 && options.threads <= 1024, "threads must be from 0 to 1024, got ",
          options.threads);
}

/// Calls `visit(graph, id, layer)` for each layer, in branches and loops too.
template <class Visit>
void for_each_layer(const Graph& graph, const QuantiseOptions& options, const Visit& visit) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (const auto layer = weight_layer_at(graph, id, options)) visit(graph, id, *layer);
    if (!is_control_flow(graph[id].op)) continue;
    for (const auto& [name, nested] : subgraphs(graph[id].op))
      for_each_layer(*nested, options, visit);
  }
}

/// A pattern that matches nothing is likely to be misspelt.
void check_patterns(const Graph& graph, const QuantiseOptions& options) {
  std::vector<std::string> unused = options.skip;
  unused.insert(unused.end(), options.only.begin(), options.only.end());
  for_each_layer(graph, options, [&](const Graph& holder, NodeId id, const WeightLayer& layer) {
    std::erase_if(unused, [&](const auto& each) { return is_named_by(each, holder, id, layer); });
  });
  require(unused.empty(), "no layer with weights to quantise is named ",
          join(unused, " or ", in_quotes));
}

/// Folding copies the constants that a branch or a loop is given into its subgraphs. This stops
/// giving them, since they would keep the weights from before quantising alive.
std::vector<AnyValue> copy_without_unread_constants(Graph& target, Node node,
                                                    std::vector<AnyValue> inputs) {
  const auto* loop = node.op.as<ops::Loop>();
  const int first = loop != nullptr ? loop_controls + loop->carried : 1;
  // The inputs of a subgraph are the last ones of its node, so positions count from the end.
  std::vector<bool> is_dropped(inputs.size());
  for (std::size_t back = 0; back + first < inputs.size(); ++back) {
    const AnyValue& input = inputs[inputs.size() - 1 - back];
    is_dropped[back] = input && input.node().op.is<Constant>();
  }
  for (const auto& [name, nested] : subgraphs(node.op)) {
    const std::vector<int> uses = use_counts(*nested);
    const std::vector<NodeId>& own = nested->inputs();
    for (std::size_t back = 0; back < std::min(own.size(), inputs.size()); ++back) {
      if (uses[nested->entry_index({own[own.size() - 1 - back]})] > 0) is_dropped[back] = false;
    }
  }
  node.op = map_subgraphs(node.op, [&](const Subgraph& nested) {
    Graph copy = blank_like(*nested);
    std::vector<AnyValue> kept;
    for (std::size_t back = nested->inputs().size(); const NodeId id : nested->inputs()) {
      kept.push_back(is_dropped[--back] ? AnyValue()
                                        : copy.value({copy.copy_node((*nested)[id], {})}));
    }
    const auto copy_node = [&](NodeId id, const std::vector<AnyValue>& operands) {
      return copy.values(copy.copy_node((*nested)[id], operands));
    };
    finish_like(copy, *nested, replay(*nested, copy, kept, copy_node));
    return copy;
  });
  std::vector<AnyValue> arguments;
  for (std::size_t back = inputs.size(); const AnyValue& input : inputs) {
    if (!is_dropped[--back]) arguments.push_back(input);
  }
  node.inputs.resize(arguments.size());
  return target.values(target.copy_node(node, arguments));
}

/// A matrix, and what it was rounded to.
struct RoundedMatrix {
  WeightMatrix original;
  /// The type that its readers compute in.
  DType dtype;
  /// The first of those readers, and the name of its constant.
  std::string layer;
  std::string name;
  RoundedWeights rounded;

  /// Adds one of the tensors of `rounded`, which may be missing.
  AnyValue add(Graph& graph, const Tensor& tensor, std::string_view suffix) const {
    if (!tensor) return {};
    const AnyValue constant = graph.constant(tensor);
    graph.rename(constant.entry().node, concat(name, suffix));
    return constant;
  }
};

AnyValue with_last_axes_swapped(const AnyValue& x) {
  Ints order = iota(x.shape().rank());
  if (order.size() < 2) return x;
  std::swap(order.back(), order[order.size() - 2]);
  return x.graph().add(ops::Transpose{order}, x);
}

AnyValue add_half_layer(Graph& g, const Node& node, const WeightLayer& layer,
                        const RoundedMatrix& matrix, std::vector<AnyValue> inputs) {
  const auto as_read = [&](const AnyValue& weights) {
    const bool is_as_read = matrix.original.is_transposed != layer.reads_rows;
    return is_as_read ? weights : with_last_axes_swapped(weights);
  };
  const AnyValue halves = matrix.add(g, matrix.rounded.values, "_f16");
  if (layer.kind == WeightLayer::Kind::table) {
    return g.add<float>(ops::Cast{},
                        g.value({g.add_node(node.op, {as_read(halves), inputs[1]}, node.name)}));
  }
  inputs[layer.port] = as_read(g.add<float>(ops::Cast{}, halves));
  return g.value({g.copy_node(node, inputs)});
}

AnyValue add_block_layer(Graph& g, const Node& node, const WeightLayer& layer,
                         const RoundedMatrix& matrix, const std::vector<AnyValue>& inputs,
                         const QuantiseOptions& options) {
  const std::int64_t rows = layer.matrix.rows();
  const std::int64_t length = layer.matrix.row_length();
  const AnyValue codes = matrix.add(g, matrix.rounded.values, "_codes");
  const AnyValue scales = matrix.add(g, matrix.rounded.scales, "_scales");
  const AnyValue zeros = matrix.add(g, matrix.rounded.zero_points, "_zero_points");
  if (layer.kind == WeightLayer::Kind::table) {
    // The codes have a product's shape, so that an output layer which is tied to them can share.
    const ops::GatherBlockQuantised op{0, 1, options.block_size, options.bits};
    const AnyValue table = g.add(ops::Reshape{{rows, -1}}, codes);
    const AnyValue y = g.value({g.add_node(op, {table, inputs[1], scales, zeros}, node.name)});
    return length % options.block_size == 0 ? y
                                            : AnyValue(g.add(ops::Slice{{0}, {length}, {-1}}, y));
  }
  // With the weights on the left, w x is the transpose of x' w'.
  const ops::MatMul& product = *node.op.as<ops::MatMul>();
  const bool is_on_left = layer.port == 0;
  AnyValue x = inputs[1 - layer.port];
  if (is_on_left ? !product.transpose_b : product.transpose_a) x = with_last_axes_swapped(x);
  const ops::MatMulNBits op{length, rows, options.bits, options.block_size, options.accuracy_level};
  const AnyValue y = g.value({g.add_node(op, {x, codes, scales, zeros}, node.name)});
  return is_on_left ? with_last_axes_swapped(y) : y;
}

class Quantiser {
 public:
  Quantiser(const QuantiseOptions& options, std::int64_t weight_count)
      : options_(options),
        workers_(options.threads > 0 ? options.threads : available_cores()),
        weight_count_(weight_count) {}

  Graph run(const Graph& source) {
    return prune(rebuild(source, [&](Graph& target, NodeId id, const auto& inputs) {
      return translate(source, id, target, inputs);
    }));
  }

 private:
  std::vector<AnyValue> translate(const Graph& source, NodeId id, Graph& target,
                                  const std::vector<AnyValue>& inputs) {
    Node node = source[id];
    if (is_control_flow(node.op)) {
      node.op = map_subgraphs(node.op, [&](const Subgraph& nested) { return run(*nested); });
      if (node.op.is<ops::If>() || node.op.is<ops::Loop>())
        return copy_without_unread_constants(target, node, inputs);
    }
    const std::optional<WeightLayer> layer = weight_layer_at(source, id, options_);
    const RoundedMatrix* matrix = layer ? round_and_report(source, id, *layer) : nullptr;
    if (!layer || matrix == nullptr) return target.values(target.copy_node(node, inputs));

    const NodeId first = target.size();
    const AnyValue y = options_.bits == 16
                           ? add_half_layer(target, node, *layer, *matrix, inputs)
                           : add_block_layer(target, node, *layer, *matrix, inputs, options_);
    target.refine(y.entry(), node.outputs[0]);
    for (NodeId added = first; added < target.size(); ++added) target.place(added, node.device);
    return {y};
  }

  /// Null if the layer stays as it is.
  const RoundedMatrix* round_and_report(const Graph& graph, NodeId id, const WeightLayer& layer) {
    const Tensor& stored = layer.matrix.stored;
    QuantisedLayer entry{.name = graph[id].name,
                         .shape = graph.type(graph[id].inputs[layer.port]).shape.sizes(),
                         .left_because = reason_to_leave(graph, id, layer, options_)};
    const RoundedMatrix* matrix = entry.left_because.empty() ? &rounded(graph, id, layer) : nullptr;
    if (matrix != nullptr && !std::isfinite(matrix->rounded.error)) {
      entry.left_because = options_.bits == 16 ? "a weight is beyond the range of f16"
                                               : "a weight is not finite, or nearly so";
      matrix = nullptr;
    }
    if (counted_before_.insert(stored.data()).second) entry.bytes_before = stored.byte_size();
    const std::byte* after = matrix != nullptr ? matrix->rounded.values.data() : stored.data();
    const bool is_new = counted_after_.insert(after).second;
    if (is_new) entry.bytes_after = matrix ? matrix->rounded.byte_size() : stored.byte_size();
    if (matrix != nullptr) entry.error = matrix->rounded.error;
    if (matrix != nullptr && !is_new) entry.shares_with = matrix->layer;

    weights_done_ += stored.size();
    const double progress = static_cast<double>(weights_done_) / static_cast<double>(weight_count_);
    if (options_.report) options_.report(entry, progress);
    return matrix;
  }

  /// Exporters write tied weights twice, once transposed, so matrices are compared by value.
  const RoundedMatrix& rounded(const Graph& graph, NodeId id, const WeightLayer& layer) {
    const DType dtype = graph.type(graph[id].inputs[layer.port]).element();
    for (const RoundedMatrix& known : matrices_) {
      if (known.dtype == dtype && have_same_rows(known.original, layer.matrix)) return known;
    }
    matrices_.push_back({layer.matrix, dtype, graph[id].name, graph[layer.constant].name,
                         options_.bits == 16
                             ? round_to_halves(layer.matrix.stored, workers_)
                             : round_to_blocks(layer.matrix, dtype, options_, workers_)});
    return matrices_.back();
  }

  const QuantiseOptions& options_;
  kernels::Workers workers_;
  std::deque<RoundedMatrix> matrices_;
  std::int64_t weight_count_;
  std::int64_t weights_done_ = 0;
  std::set<const std::byte*> counted_before_;
  std::set<const std::byte*> counted_after_;
};

}  // namespace
}  // namespace detail

Graph passes::QuantiseWeights::operator()(Graph graph) const {
  detail::check_options(options);
  // Folding finds the weights that are computed, and spells every kind of layer as a MatMul.
  const auto stays_whole = [](const Op& op, const Ports&) {
    return !op.is<ops::Gemm>() && !op.is<ops::Dense>();
  };
  graph = detail::fold_with(detail::evaluator_on(cpu({.threads = 1})), infer(std::move(graph)),
                            stays_whole, detail::LoopPrograms::keep, detail::CompactWeights::keep);
  detail::check_patterns(graph, options);
  std::int64_t weight_count = 0;
  detail::for_each_layer(graph, options, [&](const Graph&, NodeId, const auto& layer) {
    weight_count += layer.matrix.stored.size();
  });
  return infer(detail::Quantiser(options, weight_count).run(graph));
}

}  // namespace tenon
