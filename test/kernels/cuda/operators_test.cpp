/// Every operator of the registry, against the portable kernels.

#include <tenon/ops/builtins.hpp>
#include <tenon/train/gradient.hpp>

#include "gpu.hpp"
#include "support/examples.hpp"

namespace tenon::test {
namespace {

using Assignment = List<DType, Signature::max_types>;

/// Every way to give the type variables their types.
std::vector<Assignment> assignments(const Signature& sig) {
  std::vector<Assignment> all(1);
  for (const TypeVariable& variable : sig.types) {
    std::vector<Assignment> longer;
    for (const Assignment& start : all) {
      for (const DType dtype : variable.allowed.members())
        longer.push_back(start + Assignment{dtype});
    }
    all = longer;
  }
  return all;
}

TEST_CASE("every formula equals the portable kernels in every combination of types") {
  int checked = 0;
  for (const Op& op : Registry(builtins).all()) {
    if (op.record().trace == nullptr) continue;
    for (const Assignment& types : assignments(op.sig())) {
      const auto type_of = [&](const Port& port) {
        return port.variable >= 0 ? types[port.variable] : port.allowed.members()[0];
      };
      Graph g;
      Tensors inputs;
      std::vector<AnyValue> values;
      for (const Port& port : op.sig().inputs) {
        inputs.push_back(samples(type_of(port), inputs.size()));
        values.push_back(g.input(std::string(port.name), inputs.back().type()));
      }
      const DType result = type_of(op.sig().outputs[0]);
      const Op typed = op.sig().free_types().empty() ? op : op.with_types({result});
      g.output("y", g.value({g.add_node(typed, values)}));
      INFO(to_string(g));
      check_close(run_on_gpu(g, inputs), run_reference(g, inputs), tolerance_of(result));
      ++checked;
    }
  }
  CHECK(checked > 500);
}

TEST_CASE("every other operator equals the portable kernels in every type that it takes") {
  for (const Example& example : examples()) {
    for (const DType dtype : example.op.sig().input(0).allowed.members()) {
      const auto* resize = example.op.as<ops::Resize>();
      const bool interpolates = resize != nullptr && resize->mode != ops::Resize::Mode::nearest;
      if (interpolates && !is_float(dtype)) continue;
      const Graph g = graph_of(example, dtype);
      INFO(to_string(g));
      const Tensors inputs = random_inputs(g);
      const Tensors expected = run_reference(g, inputs);
      // Sums may be taken in another order, and a half type may then round the other way.
      const double rounding = detail::real_type(dtype) == DType::f64 ? 1e-12 : 1e-5;
      const double tolerance = std::max(tolerance_of(dtype), rounding);
      check_close(run_on_gpu(g, inputs), expected, tolerance);
      if (dtype != DType::f32) continue;
      check_close(run_on_gpu(g, inputs, {gpu_without_cudnn(), false}), expected, tolerance);
    }
  }
}

TEST_CASE("the gradient of every operator equals the portable kernels'") {
  int checked = 0;
  for (const Example& example : examples()) {
    if (!example.op.sig().input(0).allowed.contains(DType::f32)) continue;
    const Graph forward = graph_of(example);
    if (!is_float(forward.type(forward.outputs()[0].entry).element())) continue;
    Graph g = forward;
    std::vector<AnyValue> xs;
    for (const NodeId id : g.inputs()) xs.push_back(g.value({id}));
    const AnyValue y = g.value(g.outputs()[0].entry);
    const GradientOptions options{.heads = {g.input("head", y.type())}, .allow_unused = true};
    for (const AnyValue& each : gradients({y}, xs, options)) g.output("", each);
    INFO(to_string(forward));
    const Tensors inputs = random_inputs(g);
    const Tensors expected = run_reference(g, inputs);
    check_close(run_on_gpu(g, inputs), expected);
    check_close(run_on_gpu(g, inputs, {gpu_without_cudnn()}), expected);
    ++checked;
  }
  CHECK(checked > 50);
}

}  // namespace
}  // namespace tenon::test
