/// Non-maximum suppression. `headers/suppression.cuh` has the method.

#include "cuda/operators/step_list.hpp"

namespace tenon::detail::kernels::cuda {

void add_steps(const SuppressionCall& call, StepList& steps) {
  constexpr int threads = 512;
  steps.clear(call.workspace);
  if (call.kept.size() == 0) return steps.clear(call.count);
  const std::int64_t classes = call.scores.shape[1];
  const std::int64_t lists = call.scores.shape[0] * classes;
  const std::int64_t room = call.kept.shape[0] / lists;

  const Operand sorted = steps.temporary(DType::i64, call.scores.shape);
  add_steps(SortCall{call.scores, sorted, true}, steps);
  const Operand boxes = steps.temporary(call.boxes.dtype, {lists, room, 4});
  const Operand numbers = steps.temporary(DType::i64, {lists, room});
  const Operand counts = steps.temporary(DType::i64, {lists});
  steps.launch({"keep_best", "suppression.cuh",
                concat("suppression::KeepBest<", call.boxes.dtype, ">"), threads},
               lists * threads, call.boxes, call.scores, sorted, lists, classes,
               call.scores.shape[2], room, call.max_overlap, call.score_threshold, call.centred,
               boxes, numbers, counts);
  const Operand totals = steps.running_sums(counts);
  steps.launch({"join_lists", "suppression.cuh", "suppression::JoinLists"}, lists * room, lists,
               Divisor(classes), Divisor(room), numbers, totals, call.kept, call.count);
}

}  // namespace tenon::detail::kernels::cuda
