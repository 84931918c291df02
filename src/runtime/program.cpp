#include <algorithm>

#include "op/attributes.hpp"
#include "runtime/binding/bind.hpp"
#include "runtime/plans.hpp"

namespace tenon {
namespace {

/// `TensorType::admits`, without building a type, which would allocate.
bool fits(const TensorType& type, const Tensor& tensor) {
  const auto admits = [](const Dim& dim, std::int64_t size) {
    return !dim.known() || dim.size() == size;
  };
  return tensor && type.dtype.value_or(tensor.dtype()) == tensor.dtype() &&
         (!type.shape.has_rank() || std::ranges::equal(type.shape, tensor.shape(), admits));
}

std::string names_of(const std::vector<NamedType>& types) {
  return detail::join(types, ", ",
                      [](const NamedType& each) { return detail::in_quotes(each.name); });
}

std::string note_on(const detail::PlanInstruction& instruction) {
  const detail::Binding* binding = instruction.binding.get();
  if (binding != nullptr && binding->expansion) return " as its parts";
  if (binding == nullptr || binding->calls.empty()) return "";
  return " by " + detail::join(binding->calls, ", ");
}

}  // namespace

namespace detail {

void check_count(std::string_view role, const std::vector<NamedType>& expected, std::size_t count) {
  if (count == expected.size()) return;
  fail("expected ", expected.size(), " ", role, expected.size() == 1 ? "" : "s", " (",
       names_of(expected), "), got ", count);
}

void check_tensors(std::string_view role, const std::vector<NamedType>& expected,
                   std::span<const Tensor> tensors) {
  check_count(role, expected, tensors.size());
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].is_read_only() && role == "output") fail("output ", i, " is read-only");
    if (fits(expected[i].type, tensors[i])) continue;
    fail(role, " ", in_quotes(expected[i].name), " must be ", expected[i].type, ", got ",
         tensors[i] ? to_string(tensors[i].type()) : "no tensor");
  }
}

std::vector<Tensor> in_order(const std::vector<NamedType>& inputs, const NamedTensors& tensors) {
  for (const auto& [name, tensor] : tensors) {
    if (std::ranges::count(inputs, name, &NamedType::name) > 0) continue;
    fail("there is no input named ", in_quotes(name), "; there are ", names_of(inputs));
  }
  std::vector<Tensor> ordered;
  for (const NamedType& input : inputs) {
    const auto found = tensors.find(input.name);
    if (found == tensors.end()) fail("input ", in_quotes(input.name), " is missing");
    ordered.push_back(found->second);
  }
  return ordered;
}

NamedTensors by_name(const std::vector<NamedType>& outputs, const std::vector<Tensor>& tensors) {
  NamedTensors named;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const bool is_new = named.emplace(outputs[i].name, tensors[i]).second;
    if (!is_new)
      fail("two outputs are named ", in_quotes(outputs[i].name), ", so take them in order");
  }
  return named;
}

}  // namespace detail

const std::vector<NamedType>& Program::inputs() const { return plans_->inputs(); }
const std::vector<NamedType>& Program::outputs() const { return plans_->outputs(); }
const std::vector<NamedType>& Program::variables() const { return plans_->variables(); }
int Program::plan_count() const { return plans_->compiled(); }

std::vector<std::string> Program::fallbacks() const {
  const auto plans = plans_->kept();
  return plans.empty() ? std::vector<std::string>() : plans.front()->fallbacks;
}

std::int64_t Program::arena_bytes() const {
  std::int64_t total = 0;
  if (!plans_->only()) return total;
  for (const detail::Plan::Memory& memory : plans_->only()->memories) total += memory.bytes();
  return total;
}

std::string to_string(const Program& program) {
  std::vector<std::shared_ptr<const detail::Plan>> plans = program.plans().kept();
  if (const detail::SavedPlans* saved = program.plans().saved()) {
    plans.resize(saved->count());
    for (std::size_t i = 0; i < plans.size(); ++i) plans[i] = saved->at(i);
  }
  return detail::join(plans, "\n", [](const auto& plan) { return to_string(*plan, note_on); });
}

}  // namespace tenon
