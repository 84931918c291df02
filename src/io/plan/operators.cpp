/// The operators that a saved plan can name. A new private operator that reaches plans must be
/// listed here.

#include "io/plan/operators.hpp"

#include <tenon/io/plan_file.hpp>
#include <tenon/ops/builtins.hpp>

#include "ops/integer/packed_operators.hpp"
#include "ops/low_precision/narrow_product.hpp"
#include "ops/movement/open_sizes.hpp"
#include "ops/sequences/linear_attention_kernel.hpp"
#include "ops/sequences/planned_attention.hpp"
#include "ops/windows/packed_filters.hpp"
#include "runtime/decoding/steps.hpp"
#include "runtime/target.hpp"

namespace tenon {
namespace detail {
namespace {

constexpr Records forms_of_any_plan = running_records<View, Broadcast, Sizes, ReadSizes>;

/// In a plan it has no graphs left to look at, and the runtime runs it itself.
template <class D>
constexpr OpRecord control_record{.sig = running_record<D>.sig,
                                  .tag = running_record<D>.tag,
                                  .is_builtin = true,
                                  .attributes = running_record<D>.attributes,
                                  .create = running_record<D>.create};

std::vector<const OpRecord*> all_planned_forms() {
  // With its whole record, attention that no kernel takes can still be expanded.
  std::vector<const OpRecord*> all{&record_table<PlannedAttention>};
  const auto add = [&](Records more) { all.insert(all.end(), more.begin(), more.end()); };
  add(forms_of_any_plan);
  const auto add_forms = [&](const auto*... ops) { (add(planned_forms(ops)), ...); };
  add_forms(static_cast<ops::Attention*>(nullptr), static_cast<ops::Conv*>(nullptr),
            static_cast<ops::ConvTranspose*>(nullptr), static_cast<ops::MatMul*>(nullptr),
            static_cast<ops::MatMulInteger*>(nullptr), static_cast<ops::MatMulNBits*>(nullptr),
            static_cast<ops::LinearAttention*>(nullptr));
  return all;
}

}  // namespace

Records planned_forms(const ops::Attention* /*op*/) {
  return running_records<PlannedAttention, ReadSteps, WriteSteps>;
}
Records planned_forms(const ops::Conv* /*op*/) {
  return running_records<WithPackedFilters<ops::Conv>>;
}
Records planned_forms(const ops::ConvTranspose* /*op*/) {
  return running_records<WithPackedFilters<ops::ConvTranspose>>;
}
Records planned_forms(const ops::LinearAttention* /*op*/) {
  return running_records<LinearAttentionKernel>;
}
Records planned_forms(const ops::MatMul* /*op*/) { return running_records<PackedMatMul>; }
Records planned_forms(const ops::MatMulInteger* /*op*/) {
  return running_records<PackedMatMulInteger, PackedConvInteger, DynamicQuantiser>;
}
Records planned_forms(const ops::MatMulNBits* /*op*/) { return running_records<NarrowMatMul>; }

bool saved::is_planned_form(const OpRecord& record) {
  return std::ranges::count(all_planned_forms(), record.tag, &OpRecord::tag) > 0;
}

}  // namespace detail

PlanOperators::PlanOperators(Registry registry) : planned(detail::all_planned_forms()) {
  for (const Registry& each : {registry, Registry(builtins)}) {
    for (const Op& op : each.all_with_shadowed()) named.push_back(&op.record());
  }
  target_on = [registry = std::move(registry)](const Backend& backend, bool optimise) {
    return std::make_shared<const detail::Target>(std::vector{backend}, registry, optimise);
  };
}

void PlanOperators::structural_only(PlanOperators& chosen) {
  using namespace ops;
  using detail::control_record;
  chosen.named = {&control_record<If>, &control_record<Loop>, &control_record<Tiled>};
  chosen.add(detail::running_records<Input, Constant, Identity, Cast, Reshape, Expand, Transpose,
                                     Formula, Fused>,
             {detail::forms_of_any_plan});
  chosen.target_on = [](const Backend& backend, bool optimise) {
    return std::make_shared<const detail::Target>(std::vector{backend}, Registry(), optimise,
                                                  nullptr);
  };
}

void PlanOperators::add(detail::Records records,
                        std::initializer_list<detail::Records> planned_forms) {
  named.insert(named.end(), records.begin(), records.end());
  for (const detail::Records forms : planned_forms)
    planned.insert(planned.end(), forms.begin(), forms.end());
}

}  // namespace tenon
