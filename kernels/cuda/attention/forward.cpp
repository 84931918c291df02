/// Both kinds of attention are one kernel, `headers/attention.cuh`. The mask of an AttentionCall
/// becomes a formula, and a FlexAttentionCall has no window.

#include "cuda/attention/shortcuts.hpp"
#include "cuda/attention/tiling.hpp"
#include "cuda/generated/source.hpp"

namespace tenon::detail::kernels::cuda {
namespace {

/// What an AttentionCall has besides its formulas.
struct KeyLimits {
  std::optional<Operand> lengths{};
  std::optional<Operand> starts{};
  std::int64_t behind = -1;
  std::int64_t ahead = -1;
  ZeroedRows zeroed = ZeroedRows::blind;

  void add_to(Arguments& arguments, Resources& resources) const {
    for (const std::optional<Operand>* numbers : {&lengths, &starts}) {
      *numbers ? arguments.add(resources.resident(**numbers)) : arguments.add(0);
      arguments.add(*numbers ? (*numbers)->strides[0] : 0);
    }
    constexpr std::int64_t far = std::int64_t{1} << 61;
    for (const std::int64_t reach : {behind, ahead})
      arguments.add(reach < 0 ? 2 * far : std::min(reach, far));
    arguments.add(static_cast<std::int64_t>(zeroed));
  }
};

/// Into how many parts the keys are split, if the queries make only this many `blocks`.
std::int64_t count_parts(std::int64_t blocks, std::int64_t tiles) {
  // Two for each multiprocessor of a large GPU.
  constexpr std::int64_t enough_blocks = 256;
  constexpr std::int64_t most_parts = 32;
  // Fewer take less time than the launch that joins the parts.
  constexpr std::int64_t least_tiles = 4;
  if (tiles < least_tiles) return 1;
  return std::clamp<std::int64_t>(enough_blocks / blocks, 1, std::min(tiles, most_parts));
}

Step attention_step(const FlexAttentionCall& call, const KeyLimits& limits,
                    const PrintedFormulas& formulas, Resources& resources, Scratch& scratch) {
  const Ints& y = call.y.shape;
  if (call.y.size() == 0) return [](const Frame&) {};
  const AttentionTiling tiling = AttentionTiling::for_result(call, resources);
  const int in_log2{tiling.uses_tensor_cores && !call.score};
  const std::int64_t key_heads = call.keys.shape[1];
  const std::int64_t blocks_in_head = ceil_div(y[1] / key_heads * y[2], tiling.rows());
  const std::int64_t blocks = y[0] * key_heads * blocks_in_head;
  const std::int64_t parts = count_parts(blocks, ceil_div(call.keys.shape[2], tiling.columns));
  const Address partial =
      scratch.allocate(parts > 1 ? parts * call.y.size() / y[3] * (y[3] + 2) * 4 : 0);

  Arguments arguments;
  add_sequences(arguments, call, resources);
  arguments.add(blocks * parts);
  for (const std::int64_t each : {blocks_in_head, parts}) arguments.add(Divisor(each));
  arguments.add(partial);
  limits.add_to(arguments, resources);
  formulas.add_to(arguments);
  const std::string type = concat("Attention<", tiling.type(), ", Formulas, ", in_log2, ">");
  const Launch attend(
      {"attention", "attention.cuh", tiling.threads, formulas.text() + running(type)},
      std::move(arguments), blocks * parts, resources, tiling.shared_bytes);

  // It is compiled even if these sizes do not need it, so that no others have to wait for it.
  constexpr int threads = 128;
  Arguments joined;
  add_heads(joined, call.y, resources);
  joined.add(call.y.size());
  for (const std::int64_t each : {y[3], y[2], y[1], parts}) joined.add(Divisor(each));
  joined.add(partial);
  joined.add(static_cast<std::int64_t>(limits.zeroed));
  const Launch join({"join_parts", "attention.cuh", threads,
                     running(concat("JoinParts<", tiling.dtype, ", ", in_log2, ">"))},
                    std::move(joined), ceil_div(call.y.size(), threads), resources);
  return parts > 1 ? in_sequence({attend, join}) : Step(attend);
}

}  // namespace

Step prepare(const AttentionCall& call, Resources& resources, Scratch& scratch) {
  FlexAttentionCall flex{call.queries, call.keys, call.values, call.y, call.scale};
  if (const std::optional<Operand>& mask = call.mask) {
    flex.keys = sliced(call.keys, 2, 0, mask->shape[3]);
    flex.values = sliced(call.values, 2, 0, mask->shape[3]);
    const Operand products{{.buffer = FlexAttentionCall::products}, DType::f32, mask->shape};
    const Instruction first{.primitive = Primitive::load};
    const Instruction second{.primitive = Primitive::load, .arguments = {1}};
    const Instruction sum{.primitive = Primitive::add, .arguments = {0, 1}};
    if (mask->dtype == DType::boolean) {
      flex.mask = MapCall{{{first}, {0}}, {*mask}, {products}};
    } else {
      flex.score = MapCall{{{first, second, sum}, {2}}, {products, *mask}, {products}};
    }
  }
  // With no keys at all there are no weights that could be NaN, and an empty sum is 0.
  const ZeroedRows zeroed = call.keys.shape[2] == 0 ? ZeroedRows::blind : call.zeroed;
  return attention_step(flex, {call.lengths, call.starts, call.behind, call.ahead, zeroed},
                        PrintedFormulas(flex, true, resources), resources, scratch);
}

Step prepare(const FlexAttentionCall& call, Resources& resources, Scratch& scratch) {
  if (!call.gradients.empty()) return prepare_gradient(call, resources, scratch);
  return attention_step(call, {}, PrintedFormulas(call, false, resources), resources, scratch);
}

}  // namespace tenon::detail::kernels::cuda
