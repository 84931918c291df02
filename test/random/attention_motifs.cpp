/// The operators of transformers that a back end takes whole, and rotary embedding spelled out.

#include <tenon/ops/builtins.hpp>

#include "motifs.hpp"

namespace tenon::test {

void whole_attention(Draft& d) {
  const std::int64_t batch = d.between(1, 2);
  const std::int64_t key_heads = d.between(1, 2);
  const std::int64_t heads = key_heads * d.between(1, 2);
  const std::int64_t queries = d.size();
  const std::int64_t added = d.size();
  const std::int64_t past = d.chance(30) ? d.between(1, 5) : 0;
  const std::int64_t size = d.between(1, 9);
  const DType dtype = d.chance(85) ? DType::f32 : DType::f16;
  const auto sequence = [&](std::int64_t count, std::int64_t steps) {
    return d.operand(
        dtype, d.chance(50) ? Ints{batch, count, steps, size} : Ints{batch, steps, count * size});
  };
  Draft::Values inputs{sequence(heads, queries), sequence(key_heads, added),
                       sequence(key_heads, added)};
  inputs.resize(7);
  if (d.chance(50)) {
    const Ints scores{batch, heads, queries, d.chance(80) ? past + added : d.between(1, added)};
    inputs[3] = d.input(d.chance(50) ? dtype : DType::boolean, d.broadcasting(scores));
  }
  for (int i = 4; i < 6 && past > 0; ++i)
    inputs[i] = d.input(dtype, {batch, key_heads, past, size});
  if (d.chance(30)) inputs[6] = d.input(DType::i64, {batch});
  using enum ops::Attention::Zeroed;
  const ops::Attention op{.heads = heads,
                          .key_heads = key_heads,
                          .behind = d.chance(70) ? -1 : 2,
                          .ahead = d.between(-1, 1),
                          .zeroed = d.one_of<ops::Attention::Zeroed>({blind, blind, nan})};
  // The draft would make outputs of all four results, and the scores are rarely read.
  const Draft::Values results = d.graph().values(d.graph().add_node(op, inputs));
  for (int i = 0; i < 4; ++i) {
    if (i == 0 || d.chance(15)) d.add(ops::Identity{}, {results[i]});
  }
}

void spelled_rotation(Draft& d) {
  using namespace ops;
  const std::int64_t steps = d.size();
  const std::int64_t half = d.between(1, 9);
  AnyValue x = d.operand(DType::f32, {d.between(1, 2), steps, d.between(1, 3), 2 * half});
  const bool is_by_heads = d.chance(70);
  if (is_by_heads) x = d.add(Transpose{{0, 2, 1, 3}}, {x});
  const Ints rows = is_by_heads ? Ints{steps, half} : Ints{steps, 1, half};
  const AnyValue first = d.operand(DType::f32, rows);
  const AnyValue angles =
      d.add(Concat{-1}, {first, d.chance(85) ? first : d.operand(DType::f32, rows)});
  const AnyValue second = d.add(Neg{}, {d.add(Slice{{half}, {2 * half}, {3}}, {x})});
  const AnyValue turned = d.add(Concat{3}, {second, d.add(Slice{{0}, {half}, {-1}}, {x})});
  d.add(Add{}, {d.add(Mul{}, {x, d.add(Cos{}, {angles})}),
                d.add(Mul{}, {d.add(Sin{}, {angles}), turned})});
}

}  // namespace tenon::test
