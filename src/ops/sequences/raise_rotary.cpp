/// Raises rotary embedding, as the Transformers library spells it:
///
///     %turned = Concat(Neg(second half of %x), first half of %x)
///     %y = Add(Mul(%x, %cosines), Mul(%turned, %sines))
///
/// Those tables are as wide as x. It is a rotation only if each repeats its first half.

#include <tenon/ops/arithmetic.hpp>
#include <tenon/ops/attention.hpp>
#include <tenon/ops/movement.hpp>

#include "ops/elementwise/formula.hpp"
#include "ops/movement/movement.hpp"
#include "ops/reductions/raising.hpp"
#include "ops/sequences/heads.hpp"

namespace tenon::detail::raising {
namespace {

bool rows_repeat_their_halves(const Tensor& table) {
  const std::int64_t half = table.shape().back() / 2 * size_of(table.dtype());
  for (const std::byte* row = table.data(); row != table.data() + table.byte_size();
       row += 2 * half) {
    if (!std::equal(row, row + half, row + half)) return false;
  }
  return true;
}

/// Whether the second half of each row of a table, which is `width` wide, is sure to equal the
/// first. It follows the table back through at most `steps` nodes, to a constant or a Concat.
bool repeats_its_half(const AnyValue& table, std::int64_t width, int steps = 10) {
  if (!table || steps == 0) return false;
  const Shape& shape = table.shape();
  if (shape.rank() == 0 || shape[-1].is(1)) return true;
  if (!shape[-1].is(width)) return false;
  const Node& node = table.node();
  const auto input_repeats = [&](std::int64_t i) {
    return repeats_its_half(source_of(table, static_cast<int>(i)), width, steps - 1);
  };
  if (const auto* constant = node.op.as<Constant>()) {
    return rows_repeat_their_halves(constant->value);
  }
  if (const auto* joined = node.op.as<ops::Concat>()) {
    return is_last_axis(shape, joined->axis) && node.inputs.size() == 2 &&
           node.inputs[0] == node.inputs[1];
  }
  if (node.op.record().trace != nullptr && node.inputs.size() <= 3 && !node.has_effects()) {
    return std::ranges::all_of(iota(static_cast<int>(node.inputs.size())), input_repeats);
  }
  if (node.inputs.empty()) return false;
  // The remaining operators only move whole rows. A Slice may reverse them, which does no harm.
  const AnyValue source = source_of(table);
  if (!source || source.shape().rank() == 0 || !source.shape()[-1].is(width)) return false;
  const auto* gather = node.op.as<ops::Gather>();
  const auto* swap = node.op.as<ops::Transpose>();
  const bool moves_rows =
      is_view(table) || is_broadcast(table) || node.op.record().tag == &type_tag<ops::Slice> ||
      (swap != nullptr && is_last_axis(shape, swap->permutation(shape.rank())[shape.rank() - 1])) ||
      (gather != nullptr && !is_last_axis(source.shape(), gather->axis));
  return moves_rows && input_repeats(0);
}

/// Whether the Slice of this name takes `half` elements of each row of x, from `start`.
bool takes_half(const Match& m, std::string_view name, std::int64_t start, std::int64_t half) {
  const auto& slice = m.op<ops::Slice>(name);
  const Shape& x = m["x"].shape();
  if (m[name].node().op.deferred_count() > 0 || slice.axes.size() != 1 ||
      !is_last_axis(x, slice.axes[0])) {
    return false;
  }
  const SlicedAxis taken = sliced_axis(slice, 0, 2 * half);
  return taken.start == start && taken.count == half && taken.step == 1;
}

/// A table's shape, with the four axes of x.
Shape table_shape(const AnyValue& table) {
  return Shape(Ints::filled(4 - table.shape().rank(), 1)) + table.shape();
}

bool is_rotation(const Match& m) {
  const Shape& x = m["x"].shape();
  if (x.rank() != 4 || m["x"].dtype() != DType::f32 || m.root().shape().rank() != 4) return false;
  const std::int64_t half = x[3].size() / 2;
  const auto is_table = [&](const AnyValue& table) {
    return table_shape(table)[3].is(2 * half) && repeats_its_half(table, 2 * half);
  };
  const Shape table = table_shape(m["cosines"]);
  return half > 0 && x[3].is(2 * half) && m["turned"].node().inputs.size() == 2 &&
         is_last_axis(x, m.op<ops::Concat>("turned").axis) && takes_half(m, "first", 0, half) &&
         takes_half(m, "second", half, half) && is_table(m["cosines"]) && is_table(m["sines"]) &&
         (table[1].is(1) || table[2].is(1)) && agree(table_shape(m["sines"]), table) &&
         agree(m.root().shape(), x);
}

AnyValue as_rotary_embedding(const Match& m) {
  const Shape table = table_shape(m["cosines"]);
  const auto first_half = [&](const AnyValue& whole) {
    const Shape rows{table[0], table[table[1].is(1) ? 2 : 1], table[3]};
    return part_of(reshape(whole, rows), 2, 0, table[3].size() / 2);
  };
  const auto rotated = [&](const AnyValue& x, std::int64_t heads) {
    return replacement(m, ops::RotaryEmbedding{heads},
                       {x, first_half(m["cosines"]), first_half(m["sines"])});
  };
  /// For x as [batch, steps, heads, size].
  const auto by_steps = [&](const AnyValue& x) {
    const Shape shape = x.shape();
    return reshape(rotated(reshape(x, shape.merged({1, 2})), shape[2].size()), shape);
  };
  const AnyValue x = m["x"];
  if (!table[1].is(1)) return by_steps(x);
  // Moving the transpose after the rotation brings it to where attention can take it in.
  const auto* swap = x.node().op.as<ops::Transpose>();
  if (swap != nullptr && swap->perm == heads_and_steps_swapped && source_of(x) &&
      x.shape()[1].known() && x.shape()[1].size() > 0) {
    return transpose(by_steps(source_of(x)), heads_and_steps_swapped);
  }
  return rotated(x, 0);
}

}  // namespace

std::vector<Rule> rotary_rules() {
  const Pattern turned = of<ops::Concat>(of<ops::Neg>(of<ops::Slice>("x").named("second")),
                                         of<ops::Slice>("x").named("first"));
  return {
      {"rotary-embedding",
       of<ops::Add>(of<ops::Mul>("x", "cosines"), of<ops::Mul>(turned.named("turned"), "sines")),
       is_rotation, as_rotary_embedding}};
}

}  // namespace tenon::detail::raising
