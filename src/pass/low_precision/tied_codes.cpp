#include "pass/low_precision/tied_codes.hpp"

#include <cstring>

#include <tenon/ops/movement.hpp>
#include <tenon/ops/quantisation.hpp>
#include <tenon/ops/structural.hpp>

#include "ops/elementwise/formula.hpp"
#include "ops/linear/tied_table.hpp"
#include "pass/low_precision/narrow_weights.hpp"

namespace tenon::detail {
namespace {

/// The constant that has an entry's elements. Nothing has been folded yet, and a table is usually a
/// Reshape of the product's codes.
const Tensor* elements_of(const Graph& graph, Entry entry) {
  while (graph[entry.node].op.is<ops::Reshape>() || graph[entry.node].op.is<ops::Identity>())
    entry = graph[entry.node].inputs[0];
  return constant_at(graph, entry);
}

bool have_same_elements(const Graph& graph, Entry first, Entry second) {
  const Tensor* a = elements_of(graph, first);
  const Tensor* b = elements_of(graph, second);
  return a != nullptr && b != nullptr && a->dtype() == b->dtype() && a->size() == b->size() &&
         (a->data() == b->data() || std::memcmp(a->data(), b->data(), a->byte_size()) == 0);
}

/// A constant of i64 with `value(i)` at each position.
template <class Function>
AnyValue tabulated(Graph& g, const Ints& shape, const Function& value) {
  const Tensor table = Tensor::uninitialised(DType::i64, shape);
  for (std::int64_t i = 0; std::int64_t& each : table.values<std::int64_t>()) each = value(i++);
  return g.constant(table);
}

}  // namespace

bool have_same_codes(const Graph& graph, const Node& lookup, const Node& product,
                     const NarrowLayout& layout) {
  const auto* op = lookup.op.as<ops::GatherBlockQuantised>();
  if (op == nullptr || !product.op.is<ops::MatMulNBits>()) return false;
  const auto is_shared = [&](int own, int products, std::int64_t row_length) {
    const Entry entry = lookup.inputs[own];
    return graph.type(entry).shape == Shape{layout.columns, row_length} &&
           have_same_elements(graph, entry, product.inputs[products]);
  };
  const std::int64_t row_bytes = layout.blocks * layout.block_size * layout.bits / 8;
  const bool has_zeros = lookup.port_count() > 3 && lookup.inputs[3];
  return (op->gather_axis == 0 || op->gather_axis == -2) && std::abs(op->block_axis) == 1 &&
         op->bits == layout.bits && op->block_size == layout.block_size &&
         layout.columns * row_bytes >= least_tied_bytes &&
         has_zeros == (layout.kind != NarrowLayout::Kind::symmetric) &&
         (!has_zeros || is_shared(3, 3, ceil_div(layout.blocks * layout.bits, 8))) &&
         is_shared(2, 2, layout.blocks) && is_shared(0, 1, row_bytes);
}

AnyValue rows_from_codes(const Tensor& packed, const NarrowLayout& layout,
                         const AnyValue& indices) {
  constexpr std::int64_t width = NarrowLayout::panel_width;
  constexpr std::int64_t word = 4;
  Graph& g = indices.graph();
  const auto look_up = [&](const AnyValue& from, const AnyValue& at, std::int64_t axis = 0) {
    return g.value({g.add_node(ops::Gather{axis}, {from, at})});
  };
  // Where each row starts in its panel, for elements of `size` bytes in lanes of `lane` bytes.
  const AnyValue rows = look_up(tabulated(g, {layout.columns, 1}, std::identity()), indices);
  const auto starts = [&](std::int64_t lane, std::int64_t size) {
    const auto start = [&](const Traced& j) {
      return j / width * (layout.panel_bytes / size) + j % width * (lane / size);
    };
    return formula(start, rows);
  };
  const auto read = [&](const AnyValue& from, const AnyValue& first, std::int64_t count,
                        const auto& offset) {
    const auto sum = [](const Traced& a, const Traced& b) { return a + b; };
    return look_up(from, formula(sum, first, tabulated(g, {count}, offset)));
  };
  const std::int64_t length = layout.blocks * layout.block_size;
  const std::int64_t codes_per_word = 8 * word / layout.bits;
  const auto block_of = [&](std::int64_t k) { return k / layout.block_size; };
  const auto for_each_code = [&](const AnyValue& by_block) {
    return look_up(by_block, tabulated(g, {length}, block_of), -1);
  };

  const AnyValue bytes = g.constant(packed);
  const AnyValue holders = read(bytes, starts(word, 1), length, [&](std::int64_t k) {
    return block_of(k) * layout.block_bytes + NarrowLayout::scale_bytes +
           k % layout.block_size / codes_per_word * width * word + k % word;
  });
  const AnyValue divisors = tabulated(
      g, {length}, [&](std::int64_t k) { return 1 << (k % codes_per_word / word * layout.bits); });
  const auto code_of = [&](const Traced& byte, const Traced& divisor) {
    return byte / divisor % (1 << layout.bits);
  };
  const AnyValue codes =
      cast(layout.bits == 8 ? holders : formula(code_of, holders, cast(divisors, DType::u8)),
           DType::f32);

  const AnyValue floats = g.constant(
      Tensor::borrow(DType::f32, {layout.bytes / word}, packed.data(), packed.storage()));
  const AnyValue scales =
      for_each_code(read(floats, starts(word, word), layout.blocks,
                         [&](std::int64_t block) { return block * layout.block_bytes / word; }));
  const auto zero_of = [&](std::int64_t block) {
    return layout.blocks * layout.block_bytes + block * layout.zero_bytes;
  };
  const AnyValue zeros =
      layout.kind == NarrowLayout::Kind::symmetric
          ? AnyValue(g.constant(Tensor::full(DType::f32, {}, 1 << (layout.bits - 1))))
          : cast(for_each_code(read(bytes, starts(1, 1), layout.blocks, zero_of)), DType::f32);
  const auto weight = [](const Traced& code, const Traced& zero, const Traced& scale) {
    return (code - zero) * scale;
  };
  return formula(weight, codes, zeros, scales);
}

}  // namespace tenon::detail
