/// Launches the three passes of `headers/attention_gradient.cuh`.

#include "cuda/attention/shortcuts.hpp"
#include "cuda/attention/tiling.hpp"
#include "cuda/generated/source.hpp"
#include "cuda/steps.hpp"

namespace tenon::detail::kernels::cuda {
namespace {

/// The gradient of an operand of the score, as a view with an element for each score.
Operand by_scores(Operand sums, std::int64_t queries, std::int64_t keys) {
  const bool is_by_distance = sums.shape[3] != 1 && sums.shape[3] != keys;
  for (const int axis : {2, 3}) {
    if (sums.shape[axis] == 1) sums.strides[axis] = 0;
  }
  if (is_by_distance) {
    sums.address.offset += (queries - 1) * size_of(sums.dtype);
    sums.strides[2] = -1;
  }
  return sums;
}

}  // namespace

Step prepare_gradient(const FlexAttentionCall& call, Resources& resources, Scratch& scratch) {
  const Ints& queries = call.queries.shape;
  const Ints& keys = call.keys.shape;
  const bool has_scores = product(queries.slice(0, 3)) > 0 && keys[2] > 0;
  const std::span<const Operand> all = call.gradients;
  const std::span<const Operand> of_sequences = all.first(has_scores ? 3 : 0);

  // The kernels add to the other gradients, in f32.
  RecycledVector<Step> steps;
  RecycledVector<Step> roundings;
  std::vector<Operand> sums;
  for (const Operand& gradient : all.subspan(of_sequences.size())) {
    if (gradient.size() == 0) continue;
    Operand& own = sums.emplace_back(gradient);
    if (gradient.dtype != DType::f32) {
      own = {scratch.allocate(gradient.size() * size_of(DType::f32)), DType::f32, gradient.shape};
      const Formula unchanged{{{.primitive = Primitive::load}}, {0}};
      roundings.push_back(prepare(MapCall{unchanged, {own}, {gradient}}, resources, scratch));
    }
    steps.push_back(prepare_zeros(own));
  }

  const AttentionTiling tiling = AttentionTiling::for_gradient(call, resources);
  const PrintedFormulas formulas(call, false, resources);
  const Address moments = scratch.allocate(product(queries.slice(0, 3)) * 16);
  const auto pass = [&](std::string_view name, const Ints& rows) {
    const std::int64_t blocks_in_head = ceil_div(rows[2], tiling.rows());
    const std::int64_t blocks = rows[0] * rows[1] * blocks_in_head;
    Arguments arguments;
    add_sequences(arguments, call, resources);
    arguments.add(blocks);
    arguments.add(Divisor(blocks_in_head));
    arguments.add(moments);
    for (const Operand& gradient : of_sequences) add_heads(arguments, gradient, resources);
    for (const Operand& each : sums)
      add_heads(arguments, by_scores(each, queries[2], keys[2]), resources);
    // The element that is unused.
    add_heads(arguments, of_sequences[0], resources);
    formulas.add_to(arguments);
    const std::string type = concat("AttentionGradient<", tiling.type(), ", Formulas, ",
                                    sums.size(), ", GradientPass::", name, ">");
    return Launch({"attention_gradient", "attention_gradient.cuh", tiling.threads,
                   formulas.text() + running(type)},
                  std::move(arguments), blocks, resources, tiling.shared_bytes);
  };
  if (has_scores) {
    steps.insert(steps.end(),
                 {pass("moments", queries), pass("queries", queries), pass("keys", keys)});
  }
  steps.insert(steps.end(), roundings.begin(), roundings.end());
  return in_sequence(std::move(steps));
}

}  // namespace tenon::detail::kernels::cuda
