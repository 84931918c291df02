/// Gives products with narrow weights their own kernel, and packs 4-bit tables two to a byte.

#include <map>

#include <tenon/graph/rebuild.hpp>
#include <tenon/ops/linear.hpp>
#include <tenon/ops/operators.hpp>
#include <tenon/ops/quantisation.hpp>

#include "graph/replay.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/low_precision/narrow_weights.hpp"

namespace tenon {
namespace detail {
namespace {

using Products = std::map<NodeId, NarrowWeights>;

AnyValue converted(const AnyValue& x, DType dtype) {
  return x.dtype() == dtype ? x : x.graph().value({x.graph().add_node(implicit_cast(dtype), {x})});
}

/// The input that a product adds to its sums, or -1.
int addend_of(const Node& node) {
  const auto* gemm = node.op.as<ops::Gemm>();
  const int port = gemm != nullptr                  ? (gemm->beta != 0 ? 2 : -1)
                   : node.op.is<ops::MatMulNBits>() ? 5
                                                    : -1;
  return port >= 0 && port < node.port_count() && node.inputs[port] ? port : -1;
}

AnyValue add_narrow_product(const Node& node, const NarrowMatMul& product, const AnyValue& weights,
                            const std::vector<AnyValue>& inputs) {
  Graph& g = weights.graph();
  AnyValue y = g.add(product, converted(inputs[0], DType::f32), weights).named(node.name);
  const auto* gemm = node.op.as<ops::Gemm>();
  if (gemm != nullptr && gemm->alpha != 1) y = y * gemm->alpha;
  if (const int port = addend_of(node); port >= 0) {
    const AnyValue term = converted(inputs[port], DType::f32);
    y = y + (gemm == nullptr   ? AnyValue(g.add(ops::Reshape{{-1}}, term))
             : gemm->beta == 1 ? term
                               : term * gemm->beta);
  }
  y = converted(y, inputs[0].dtype());
  g.refine(y.entry(), node.outputs[0]);
  return y;
}

/// Which nodes are still read once the products no longer read their weights.
std::vector<bool> still_needed(const Graph& graph, const Products& products) {
  std::vector<bool> is_needed(graph.size());
  for (const Graph::Output& output : graph.outputs()) is_needed[output.entry.node] = true;
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph[id];
    is_needed[id] = is_needed[id] || !node.is_constant || graph.is_pinned(id);
    for (int i = 0; is_needed[id] && i < std::ssize(node.inputs); ++i) {
      if (node.inputs[i] && (!products.contains(id) || i == 0 || i == addend_of(node)))
        is_needed[node.inputs[i].node] = true;
    }
  }
  return is_needed;
}

Graph with_narrow_products(Graph graph) {
  Products products;
  for (NodeId id = 0; id < graph.size(); ++id) {
    std::optional<NarrowWeights> found =
        graph.is_pinned(id) ? std::nullopt : narrow_weights_of(graph, id);
    if (found) products.emplace(id, *std::move(found));
  }
  if (products.empty()) return graph;

  // The packed matrices have no elements at first. By the time that they get them, nothing else
  // holds the weights, so each is freed as soon as it is packed.
  const std::vector<bool> is_needed = still_needed(graph, products);
  std::map<std::vector<std::int64_t>, AnyValue> matrices;
  std::map<NodeId, std::function<Tensor()>> packers;
  graph = rebuild(graph, [&](Graph& target, NodeId id, const std::vector<AnyValue>& inputs) {
    if (!is_needed[id]) return std::vector<AnyValue>(graph[id].outputs.size());
    auto found = products.extract(id);
    if (!found) return target.values(target.copy_node(graph[id], inputs));
    auto& [product, pack, identity] = found.mapped();
    const NodeId first = target.size();
    AnyValue& matrix = matrices[identity];
    if (!matrix) {
      const Ints size{checked_multiply(product.layout().panels, product.layout().panel_bytes)};
      const Node hollow{Constant{Tensor::borrow(DType::u8, size, nullptr)},
                        graph[graph[id].inputs[1].node].name,
                        {},
                        {{DType::u8, size}}};
      matrix = target.value({target.copy_node(hollow, {})});
      packers.emplace(matrix.entry().node, std::move(pack));
    }
    const AnyValue y = add_narrow_product(graph[id], product, matrix, inputs);
    for (NodeId added = first; added < target.size(); ++added)
      target.place(added, graph[id].device);
    return std::vector{y};
  });
  return rebuild(graph, [&](Graph& target, NodeId id, const std::vector<AnyValue>& inputs) {
    Node node = graph[id];
    if (const auto packer = packers.extract(id)) node.op = Constant{packer.mapped()()};
    return target.values(target.copy_node(node, inputs));
  });
}

/// Two to a byte along the last axis, each plus `shift`.
Tensor in_pairs(const Tensor& codes, int shift) {
  const Tensor whole = codes.cast(DType::i8);
  const std::int64_t length = codes.shape().back();
  Ints shape = codes.shape();
  shape.back() = ceil_div(length, 2);
  Tensor pairs(DType::u8, shape);
  const std::int8_t* from = whole.values<std::int8_t>().data();
  const std::span<std::uint8_t> to = pairs.values<std::uint8_t>();
  for (std::int64_t row = 0; row < pairs.size(); row += shape.back()) {
    for (std::int64_t i = 0; i < length; ++i) to[row + i / 2] |= (*from++ + shift) << (i % 2 * 4);
  }
  return pairs;
}

/// A tensor of 4-bit integers takes a byte for each.
bool has_loose_table(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const auto* op = node.op.as<ops::GatherBlockQuantised>();
  const Tensor* codes = op != nullptr ? constant_at(graph, node.inputs[0]) : nullptr;
  if (codes == nullptr || codes->dtype() == DType::u8 || codes->shape().size() < 2 ||
      codes->size() == 0)
    return false;
  const Shape shape = codes->shape();
  const bool has_zeros = node.port_count() > 3 && node.inputs[3];
  return shape.axis(op->block_axis) == shape.rank() - 1 &&
         shape.axis(op->gather_axis) != shape.rank() - 1 && codes->shape().back() % 2 == 0 &&
         graph.type(node.inputs[2]).is_static() &&
         (!has_zeros || constant_at(graph, node.inputs[3]) != nullptr);
}

Graph with_packed_tables(Graph graph) {
  if (!any_node(graph, [&](NodeId id) { return has_loose_table(graph, id); })) return graph;
  return rebuild(graph, [&](Graph& target, NodeId id, std::vector<AnyValue> inputs) {
    Node node = graph[id];
    if (!has_loose_table(graph, id)) return target.values(target.copy_node(node, inputs));
    inputs.resize(4);
    node.inputs.resize(4);
    node.op = node.op.with("bits", 4);
    const int shift = inputs[0].dtype() == DType::i4 ? 8 : 0;
    inputs[0] = target.constant(in_pairs(*constant_at(graph, node.inputs[0]), shift));
    if (const Tensor* zeros = constant_at(graph, node.inputs[3]); zeros != nullptr || shift == 0) {
      inputs[3] = target.constant(in_pairs(
          zeros != nullptr ? *zeros : Tensor(DType::i8, inputs[2].shape().sizes()), shift));
    }
    return target.values(target.copy_node(node, inputs));
  });
}

}  // namespace
}  // namespace detail

Graph ops::MatMul::with_narrow_weights(Graph graph) {
  return detail::with_narrow_products(std::move(graph));
}
Graph ops::Gemm::with_narrow_weights(Graph graph) {
  return detail::with_narrow_products(std::move(graph));
}
Graph ops::MatMulNBits::with_narrow_weights(Graph graph) {
  return detail::with_narrow_products(std::move(graph));
}
Graph ops::GatherBlockQuantised::with_narrow_weights(Graph graph) {
  return detail::with_packed_tables(std::move(graph));
}

}  // namespace tenon
