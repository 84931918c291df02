/// The result of attention with formulas.

#include "cpu/flex_attention/scores.hpp"
#include "cpu/host_kernels.hpp"

namespace tenon::detail {
namespace kernels::simd::flex {
namespace {

class Forward {
 public:
  Forward(const FlexAttentionCall& call, const Target& target, Scratch& scratch)
      : scores_(call, 1, target, scratch), sums_(1 + call.y.shape[3], scores_, scratch) {}

  void operator()(const Frame& frame) const {
    scores_.survey(frame);
    const Ints& shape = scores_.call().y.shape;
    scores_.workers().parallel_for(
        shape[0] * shape[1] * scores_.blocks(),
        [&](std::int64_t task, int worker) { attend(scores_.block(frame, worker, task)); });
  }

 private:
  void attend(const QueryBlock& block) const {
    const FlexAttentionCall& call = scores_.call();
    // The first row has the denominators, and the others the weighted values.
    float* totals =
        sums_.over(block, scores_.compute(block), [&](const KeyTile& tile, float* sums) {
          scores_.exponentiate(block, tile, sums);
          scores_.multiply(scores_.rows_for(block, tile, call.values).transposed(),
                           tile.scores.numbers, block.pitch, {sums + block.pitch, block.pitch},
                           true);
        });
    invert_totals(block, totals);
    BlockScores::unpack_columns(block, totals + block.pitch, totals, call.y);
  }

  BlockScores scores_;
  TileSums sums_;
};

[[gnu::cold]] Step prepare_flex(const FlexAttentionCall& call, const Target& target,
                                Scratch& scratch) {
  if (call.gradients.empty()) return Forward(call, target, scratch);
  return prepare_gradient(call, target, scratch);
}

}  // namespace
}  // namespace kernels::simd::flex

constinit const HostKernels<FlexAttentionCall> FlexAttentionCall::host_kernels{
    nullptr, kernels::simd::flex::prepare_flex};

}  // namespace tenon::detail
