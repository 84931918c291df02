#include "graph/infer.hpp"
#include "ops/movement/open_sizes.hpp"
#include "ops/movement/size_functions.hpp"

namespace tenon::detail {

RecycledVector<TensorType> NumericRule::operator()(std::span<const std::int64_t> numbers) const {
  const auto take = [&](std::int64_t count) {
    require(count <= std::ssize(numbers), "a shape rule has too few arguments");
    const std::span<const std::int64_t> taken = numbers.first(count);
    numbers = numbers.subspan(count);
    return taken;
  };
  RecycledVector<std::optional<TensorType>> ports(inputs.begin(),
                                                  inputs.end() - op.deferred_count());
  for (std::optional<TensorType>& port : ports) {
    if (port && !port->is_static()) port->shape = Ints::from(take(port->shape.rank()));
  }
  RecycledVector<Tensor> attributes;
  for (const std::optional<TensorType>& type : std::span(inputs).subspan(ports.size())) {
    if (!type) continue;
    attributes.push_back(
        Sizes::tensor_of(type->element(), type->shape.sizes(), take(type->shape.element_count())));
  }
  return infer_types(op.resolved(attributes), {std::move(ports), outputs}, registry).take_outputs();
}

std::int64_t RuleResult::operator()(std::span<const std::int64_t> numbers) const {
  const Shape shape = (*rule)(numbers)[output].shape;
  require(shape.rank() == rank, "the rank has changed");
  return axis < 0 ? rank : shape[axis].size();
}

}  // namespace tenon::detail
