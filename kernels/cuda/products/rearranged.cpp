#include "cuda/products/rearranged.hpp"

#include "cpu/engines.hpp"
#include "cuda/steps.hpp"

namespace tenon::detail::kernels::cuda {

Step Rearranged::then(Step step) && {
  steps.push_back(std::move(step));
  return in_sequence(std::move(steps));
}

Rearranged rearranged(const Operand& view, const Ints& shape, Resources& resources,
                      Scratch& scratch) {
  if (view.shape == shape && view.is_dense()) return {view};
  const auto copy_to = [&](const Address& address) {
    return CopyCall{view, {address, view.dtype, view.shape, dense_strides(shape)}};
  };
  if (view.address.constant) {
    Memo::Key key{view.address.offset, static_cast<int>(view.dtype)};
    for (const Ints& each : {view.shape, view.strides, shape})
      key.insert(key.end(), each.begin(), each.end());
    const auto copy = [&] {
      const auto tensor = std::make_shared<const Tensor>(view.dtype, shape);
      Scratch none(0);
      cpu_engines(Isa::portable, 1)->prepare(copy_to({.constant = tensor->storage()}), none)({});
      return tensor;
    };
    const auto tensor = resources.memo().find<Tensor>(key, copy, view.address.constant);
    return {{{.constant = tensor->storage()}, view.dtype, shape}};
  }
  Rearranged result{{scratch.allocate(product(shape) * size_of(view.dtype)), view.dtype, shape}};
  if (view.shape != shape) result.steps.push_back(prepare_zeros(result.operand));
  result.steps.push_back(prepare(copy_to(result.operand.address), resources, scratch));
  return result;
}

}  // namespace tenon::detail::kernels::cuda
