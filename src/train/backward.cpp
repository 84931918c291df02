#include <tenon/graph/backward.hpp>
#include <tenon/ops/movement.hpp>

#include "ops/windows/conv_gradient.hpp"

namespace tenon {
namespace {

template <class D>
std::vector<AnyValue> call_gradient(const void* descriptor, const Backward& node) {
  return detail::self<D>(descriptor).gradient(node);
}

constexpr auto core_gradient_rules = []<class... Ds>(detail::OperatorList<Ds...> /*operators*/) {
  return std::array{&call_gradient<Ds>..., &detail::gradient_of_conv,
                    &detail::gradient_of_conv_transpose};
}(detail::CoreOperators{});

}  // namespace

Backward::Backward(std::vector<Input> inputs, std::vector<Output> outputs)
    : inputs_(std::move(inputs)),
      outputs_(std::move(outputs)),
      core_rules_(core_gradient_rules.data()) {}

std::vector<AnyValue> detail::core_gradient(int position, const void* descriptor,
                                            const Backward& node) {
  return node.core_rules()[position](descriptor, node);
}

}  // namespace tenon
