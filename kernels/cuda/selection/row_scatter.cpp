/// Scatters in which the order of the updates matters.

#include "cuda/operators/step_list.hpp"

namespace tenon::detail::kernels::cuda {

void add_steps(const RowScatterCall& call, StepList& steps) {
  constexpr std::string_view header = "row_scatter.cuh";
  const std::int64_t count = call.rows.size();
  const std::int64_t size = call.y.shape[0];
  const Divisor length(call.y.shape[1]);
  const std::tuple targets(call.rows, count, size, Faults{});
  if (count == 0) return steps.copy(call.x, call.y);

  if (call.combine.empty()) {
    const Operand lasts = steps.temporary(DType::u64, {size});
    steps.clear(lasts);
    steps.launch({"find_last_updates", header, "row_scatter::FindLastUpdates"}, count, targets,
                 lasts);
    steps.launch(
        {"take_last_updates", header, concat("row_scatter::TakeLastUpdates<", call.y.dtype, ">")},
        call.y.size(), call.y.size(), length, lasts, call.x, call.updates, call.y);
    return;
  }

  const Operand rows = steps.temporary(DType::i64, {count});
  const Operand sorted = steps.temporary(DType::i64, {count});
  steps.launch({"resolve_rows", header, "row_scatter::ResolveRows"}, count, targets, rows);
  add_steps(SortCall{rows, sorted, false}, steps);
  steps.copy(call.x, call.y);
  steps.launch({"combine_updates", header,
                concat("row_scatter::CombineUpdates<", call.y.dtype, ", op::", call.combine, ">")},
               call.updates.size(), count, size, length, rows, sorted, call.updates, call.y);
}

}  // namespace tenon::detail::kernels::cuda
