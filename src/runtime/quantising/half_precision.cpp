#include <tenon/ops/linear.hpp>
#include <tenon/ops/normalisation.hpp>
#include <tenon/runtime/half_precision.hpp>

#include "pass/halves/to_halves.hpp"
#include "runtime/stages.hpp"

namespace tenon {

Graph passes::HalfPrecision::operator()(Graph graph) const {
  // A batch norm can only be folded into weights that have not been rounded yet.
  const auto stays_whole = [](const Op& op, const Ports&) {
    return !op.is<ops::BatchNorm>() && !op.is<ops::Gemm>() && !op.is<ops::Dense>();
  };
  const auto folded = [&](Graph each) {
    return detail::fold_with(detail::evaluator_on(cpu({.threads = 1})), std::move(each),
                             stays_whole, detail::LoopPrograms::keep, detail::CompactWeights::keep);
  };
  graph = folded(simplify(folded(infer(std::move(graph)))));
  return infer(detail::to_halves(graph, options));
}

}  // namespace tenon
