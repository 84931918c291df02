/// Gives products with narrow weights their own kernel, and packs 4-bit tables two to a byte.

#include <map>

#include <tenon/graph/rebuild.hpp>
#include <tenon/ops/linear.hpp>
#include <tenon/ops/operators.hpp>
#include <tenon/ops/quantisation.hpp>
#include <tenon/pass/passes.hpp>

#include "core/heap_trimmer.hpp"
#include "graph/replay.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/linear/tied_table.hpp"
#include "pass/low_precision/narrow_weights.hpp"
#include "pass/low_precision/tied_codes.hpp"
#include "pass/nested.hpp"

namespace tenon {
namespace detail {
namespace {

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

struct PackedMatrix {
  std::int64_t offset;
  std::int64_t bytes;
  decltype(NarrowWeights::pack) pack;
  AnyValue value{};
};

bool has_same_halves(const Graph& graph, const Tensor& table, const NarrowWeights& weights) {
  // With an odd depth, there are gaps between the panels.
  if (weights.product.bits != 16 || table.shape()[1] % 2 != 0) return false;
  const Operand given =
      constant_operand(*constant_at(graph, {static_cast<NodeId>(weights.identity[0])}));
  const bool is_transposed = weights.identity[1] != 0;
  return are_tied(table, is_transposed ? transposed(given, Permutation({1, 0})) : given);
}

/// For each lookup in a table of halves or of codes, a product whose matrix is its transpose.
std::map<NodeId, NodeId> tied_lookups(const Graph& graph,
                                      const std::map<NodeId, NarrowWeights>& products) {
  std::map<NodeId, NodeId> tied;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Tensor* table = table_looked_up(graph, id);
    if ((table == nullptr && !graph[id].op.is<ops::GatherBlockQuantised>()) || graph.is_pinned(id))
      continue;
    for (const auto& [product, weights] : products) {
      if (table != nullptr
              ? has_same_halves(graph, *table, weights)
              : have_same_codes(graph, graph[id], graph[product], weights.product.layout()))
        tied.emplace(id, product);
    }
  }
  return tied;
}

/// What a tied lookup gave, in `dtype`, from the bytes of the packed matrix.
AnyValue tied_rows(const Tensor& packed, const NarrowLayout& layout, const AnyValue& indices,
                   DType dtype) {
  if (layout.bits < 16) return converted(rows_from_codes(packed, layout, indices), dtype);
  const Tensor halves = Tensor::borrow(dtype, {layout.bytes / 2}, packed.data(), packed.storage());
  std::vector<std::int64_t> edges;
  for (std::int64_t i = 0; i <= layout.panels; ++i) edges.push_back(i * NarrowLayout::panel_width);
  return rows_from_panels(indices.graph().constant(halves), edges, {layout.columns, layout.depth},
                          indices);
}

Graph with_narrow_products(Graph graph, bool multiplies_halves = false) {
  std::map<NodeId, NarrowWeights> products;
  for (NodeId id = 0; id < graph.size(); ++id) {
    std::optional<NarrowWeights> found =
        graph.is_pinned(id) ? std::nullopt : narrow_weights_of(graph, id);
    if (!found) continue;
    const bool is_all_halves =
        found->product.bits == 16 && is_half(graph.type(graph[id].inputs[0]));
    if (!multiplies_halves || !is_all_halves) products.emplace(id, *std::move(found));
  }
  if (products.empty()) return graph;
  // A GPU would copy the matrix once more for the lookup.
  const auto lookups =
      multiplies_halves ? std::map<NodeId, NodeId>() : tied_lookups(graph, products);

  // All matrices share one allocation, which is large enough for huge pages. They are filled once
  // nothing else holds the weights, so that each is freed as soon as it is packed.
  std::map<std::vector<std::int64_t>, PackedMatrix> matrices;
  std::int64_t bytes = 0;
  for (auto& [id, weights] : products) {
    if (matrices
            .try_emplace(weights.identity, PackedMatrix{bytes, weights.product.layout().bytes,
                                                        std::exchange(weights.pack, nullptr)})
            .second)
      bytes = checked_add(bytes, weights.product.layout().bytes);
  }
  const auto memory = std::make_shared<Tensor>(Tensor::uninitialised(DType::u8, {bytes}));
  std::uint8_t* const first_byte = memory->values<std::uint8_t>().data();
  const auto bytes_of = [&](const PackedMatrix& matrix) {
    return Tensor::borrow(DType::u8, {matrix.bytes}, first_byte + matrix.offset, memory);
  };
  graph = prune(rebuild(graph, [&](Graph& target, NodeId id, const std::vector<AnyValue>& inputs) {
    if (const auto lookup = lookups.find(id); lookup != lookups.end()) {
      const NarrowWeights& weights = products.at(lookup->second);
      return std::vector{tied_rows(bytes_of(matrices.at(weights.identity)),
                                   weights.product.layout(), inputs[1],
                                   graph.type({id}).element())};
    }
    const auto found = products.find(id);
    if (found == products.end()) return target.values(target.copy_node(graph[id], inputs));
    const NarrowMatMul& product = found->second.product;
    PackedMatrix& matrix = matrices.at(found->second.identity);
    const NodeId first = target.size();
    if (!matrix.value) matrix.value = target.constant(bytes_of(matrix));
    const AnyValue y = add_narrow_product(graph[id], product, matrix.value, inputs);
    for (NodeId added = first; added < target.size(); ++added)
      target.place(added, graph[id].device);
    return std::vector{y};
  }));
  HeapTrimmer heap;
  for (auto& [identity, matrix] : matrices) {
    std::exchange(matrix.pack, nullptr)(first_byte + matrix.offset);
    heap.has_freed(matrix.bytes);
  }
  return graph;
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

Graph with_narrow_weights_for_gpu(Graph graph) {
  graph = transform_untyped_subgraphs(std::move(graph), with_narrow_weights_for_gpu);
  return with_packed_tables(with_narrow_products(std::move(graph), true));
}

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
