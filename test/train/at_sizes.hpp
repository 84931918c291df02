#pragma once

#include <random>

#include <tenon/tenon.hpp>

#include "kit/differences.hpp"
#include "support/support.hpp"

namespace tenon::test {

inline Tensor seeded(const Ints& shape, DType dtype = DType::f64) {
  Tensor tensor(DType::f64, shape);
  std::mt19937 random(static_cast<unsigned>(tensor.size() * 8 + shape.size()));
  for (double& value : tensor.values<double>())
    value = std::uniform_real_distribution(-1., 1.)(random);
  return tensor.cast(dtype);
}

inline Graph with_types_of(Graph g, const Tensors& inputs) {
  for (std::size_t i = 0; i < inputs.size(); ++i) g.refine({g.inputs()[i]}, inputs[i].type());
  return infer(std::move(g));
}

/// Checks that one plan, in which the backward graph is expanded, gives the gradients for all these
/// inputs. It must agree with a plan for their fixed sizes, and that with finite differences. Only
/// a first axis of size 1, which is taken for a batch of one, may have a plan of its own.
inline void check_gradients_in_one_plan(const Graph& g, const std::vector<Tensors>& runs,
                                        double tolerance = 1e-12) {
  const Program program = compile(gradient()(g));
  Context context(program);
  const auto is_batch_of_one = [](const Tensor& x) {
    return x.shape().size() > 1 && x.shape()[0] == 1;
  };
  bool has_batch_of_one = false;
  for (const Tensors& inputs : runs) {
    has_batch_of_one = has_batch_of_one || std::ranges::any_of(inputs, is_batch_of_one);
    const Graph fixed = with_types_of(g, inputs);
    check_close(context.run(inputs), run(gradient()(fixed), inputs), tolerance);
    CHECK_NOTHROW(detail::kit::require_differences(fold(fixed), inputs));
  }
  const std::string plans = to_string(program);
  CHECK_MESSAGE(program.plan_count() == (has_batch_of_one ? 2 : 1), plans);
  CHECK(plans.find(" Gradient \"") == std::string::npos);
}

}  // namespace tenon::test
