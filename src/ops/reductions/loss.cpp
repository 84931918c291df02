#include <tenon/ops/loss.hpp>
#include <tenon/ops/movement.hpp>
#include <tenon/ops/normalisation.hpp>
#include <tenon/ops/operators.hpp>

#include "ops/elementwise/formula.hpp"
#include "ops/movement/movement.hpp"

namespace tenon {

template detail::Records detail::records(decltype(ops::loss)&);

namespace ops {

AnyValue SoftmaxCrossEntropy::compose(AnyValue logits, AnyValue labels) const {
  Graph& g = logits.graph();
  const AnyValue by_class = detail::move_axis(g.add(LogSoftmax{}, logits), -1, 0);
  // Pick would count a label of -1 from the end.
  return -g.add(Pick{}, by_class, detail::checked_up_to(labels, by_class.shape()[0].size() - 1));
}

std::vector<AnyValue> SigmoidCrossEntropy::gradient(const Backward& node) const {
  const AnyValue miss = node.graph().add(Sigmoid{}, node.input(0)) - node.input(1);
  return {node.gradient() * miss, -(node.gradient() * node.input(0))};
}

}  // namespace ops
}  // namespace tenon
