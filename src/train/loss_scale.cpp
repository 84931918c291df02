#include "train/loss_scale.hpp"

#include <tenon/ops/operators.hpp>
#include <tenon/ops/reduction.hpp>
#include <tenon/ops/structural.hpp>
#include <tenon/train/training.hpp>

#include "ops/elementwise/formula.hpp"

namespace tenon::detail {
namespace {

// These are the choices of PyTorch's GradScaler.
constexpr float first_loss_scale = 65536;
constexpr std::int64_t steps_until_growth = 2000;
// Bounds keep the scale from sticking at 0 or at infinity.
constexpr double least_loss_scale = 0x1p-24;
constexpr double largest_loss_scale = 0x1p64;

/// NaN if any gradient is not finite, and otherwise 0.
AnyValue overflow_of(const std::vector<AnyValue>& gradients) {
  AnyValue total;
  for (const AnyValue& gradient : gradients) {
    const AnyValue zeros = formula([](const Traced& g) { return g - g; }, gradient);
    const AnyValue sum =
        cast(gradient.graph().add(ops::ReduceSum{.keep_dims = false}, zeros), DType::f32);
    total = total ? total + sum : sum;
  }
  return total;
}

}  // namespace

AnyValue add_loss_scale(Graph& graph) {
  return graph.variable(std::string(loss_scale_variable), Tensor::scalar(first_loss_scale));
}

AnyValue unscale(std::vector<AnyValue>& gradients, const AnyValue& scale) {
  Graph& g = scale.graph();
  // `data_parallel` averages what is written to a variable, so all processes skip together.
  const AnyValue overflow = g.variable("optimiser/overflow", Tensor::scalar(0.0F));
  g.add(ops::Assign{}, overflow, overflow_of(gradients));
  const AnyValue skip = cast(overflow, DType::boolean);

  const AnyValue inverse = formula([](const Traced& s) { return 1 / s; }, scale);
  for (AnyValue& gradient : gradients) gradient = gradient * cast(inverse, gradient.dtype());

  const AnyValue good = g.variable("optimiser/good_steps", Tensor::scalar(0.0F));
  const auto next_scale = [](const Traced& s, const Traced& bad, const Traced& steps) {
    const Traced grown = math::where(steps + 1 >= steps_until_growth, s * 2, s);
    return math::min(math::max(math::where(is_nan(bad), s / 2, grown), Traced(least_loss_scale)),
                     Traced(largest_loss_scale));
  };
  const auto next_count = [](const Traced& steps, const Traced& bad) {
    return math::where(is_nan(bad) || steps + 1 >= steps_until_growth, steps * 0, steps + 1);
  };
  g.add(ops::Assign{}, scale, formula(next_scale, scale, overflow, good));
  g.add(ops::Assign{}, good, formula(next_count, good, overflow));
  return skip;
}

}  // namespace tenon::detail
