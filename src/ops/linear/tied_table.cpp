#include "ops/linear/tied_table.hpp"

#include <cstring>

#include <tenon/ops/indexing.hpp>
#include <tenon/ops/structural.hpp>

#include "ops/elementwise/formula.hpp"

namespace tenon::detail {

const Tensor* table_looked_up(const Graph& graph, NodeId id) {
  const auto* gather = graph[id].op.as<ops::Gather>();
  if (gather == nullptr || gather->axis != 0) return nullptr;
  const auto* table = graph[graph[id].inputs[0].node].op.as<Constant>();
  const bool suits = table != nullptr && table->value.shape().size() == 2 &&
                     table->value.byte_size() >= least_tied_bytes;
  return suits ? &table->value : nullptr;
}

bool are_tied(const Tensor& table, const Operand& matrix) {
  const std::int64_t rows = table.shape()[0];
  const std::int64_t depth = table.shape()[1];
  if (matrix.dtype != table.dtype() || matrix.shape != Ints{depth, rows}) return false;
  const std::byte* elements = matrix.address.constant.get() + matrix.address.offset;
  if (matrix.strides[0] == 1)
    return elements == table.data() || std::memcmp(elements, table.data(), table.byte_size()) == 0;
  const auto are_equal = [&]<class Bits>(const Bits* by_row) {
    // So few rows of the table stay in the cache while the matrix passes by.
    constexpr std::int64_t band = 64;
    const auto* by_column = reinterpret_cast<const Bits*>(elements);
    Bits differences = 0;
    for (std::int64_t top = 0; top < rows && differences == 0; top += band) {
      const std::int64_t end = std::min(top + band, rows);
      for (std::int64_t k = 0; k < depth; ++k) {
        for (std::int64_t j = top; j < end; ++j)
          differences |= by_row[j * depth + k] ^ by_column[k * rows + j];
      }
    }
    return differences == 0;
  };
  return size_of(table.dtype()) == 2
             ? are_equal(reinterpret_cast<const std::uint16_t*>(table.data()))
             : are_equal(reinterpret_cast<const std::uint32_t*>(table.data()));
}

AnyValue rows_from_panels(const AnyValue& panels, std::span<const std::int64_t> edges,
                          const Ints& table, const AnyValue& indices) {
  const std::int64_t rows = table[0];
  const std::int64_t depth = table[1];
  // Row j of the table starts at `starts[j]`, and its elements are `strides[j]` apart.
  const Tensor starts(DType::i64, {rows, 1});
  const Tensor strides(DType::i64, {rows, 1});
  for (std::int64_t j = 0, panel = 0; j < rows; ++j) {
    if (j == edges[panel + 1]) ++panel;
    starts.values<std::int64_t>()[j] = edges[panel] * depth + j - edges[panel];
    strides.values<std::int64_t>()[j] = edges[panel + 1] - edges[panel];
  }
  const Tensor steps(DType::i64, {depth});
  for (std::int64_t k = 0; k < depth; ++k) steps.values<std::int64_t>()[k] = k;

  Graph& g = panels.graph();
  const auto look_up = [&](const AnyValue& from, const AnyValue& at) {
    return g.value({g.add_node(ops::Gather{}, {from, at})});
  };
  const auto position = [](const Traced& start, const Traced& stride, const Traced& step) {
    return start + stride * step;
  };
  const AnyValue first = look_up(g.constant(starts), indices);
  const AnyValue apart = look_up(g.constant(strides), indices);
  return look_up(panels, formula(position, first, apart, g.constant(steps)));
}

}  // namespace tenon::detail
