#include "kit/invocation.hpp"

#include <cmath>

namespace tenon::detail::kit {
namespace {

Tensor random_tensor(DType dtype, const Ints& shape, std::uint64_t seed,
                     Distribution distribution) {
  if (distribution == Distribution::bits)
    return Tensor::random(DType::boolean, shape, seed).cast(dtype);
  if (distribution == Distribution::normal || !is_float(dtype))
    return Tensor::random(dtype, shape, seed);
  const Tensor wide = Tensor::random(DType::f64, shape, seed);
  for (double& x : wide.values<double>()) {
    x = distribution == Distribution::positive ? 0.5 + std::abs(x) : 0.3 + 0.2 * std::tanh(x);
  }
  return wide.cast(dtype);
}

Tensor converted(const Tensor& tensor, DType dtype) {
  return tensor.dtype() == dtype ? tensor : tensor.cast(dtype);
}

}  // namespace

Graph Invocation::graph(const Wrapper& before, const Wrapper& after) const {
  Graph g(registry);
  std::vector<AnyValue> arguments;
  std::vector<AnyValue> variables;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const AnyValue input = g.input(op.input_name(i), inputs[i].type());
    if (op.sig().input(i).access == Port::Access::mutated) {
      arguments.push_back(variables.emplace_back(g.variable(concat("written_", i), inputs[i])));
    } else {
      arguments.push_back(before ? before(input, i) : input);
    }
  }
  const std::vector<AnyValue> results = g.values(g.add_node(op, arguments));
  for (int i = 0; i < std::ssize(results); ++i) {
    g.output(op.output_name(i), after ? after(results[i], i) : results[i]);
  }
  for (const AnyValue& variable : variables) g.output(variable.node().name, variable);
  return g;
}

Invocation Invocation::retyped(const Typing& typing) const {
  Invocation other{typing.applied(op), registry, {}};
  for (int i = 0; i < std::ssize(inputs); ++i) {
    other.inputs.push_back(converted(inputs[i], typing.input(i)));
  }
  return other;
}

std::string to_string(const Invocation& invocation) {
  const auto& chosen = invocation.op.chosen_types();
  return concat("(",
                join(invocation.inputs, ", ", [](const Tensor& input) { return input.type(); }),
                ")", chosen.empty() ? "" : " -> ", join(chosen, ", "));
}

Invocation make_invocation(const Op& op, const Registry& registry, const Typing& typing,
                           const Sample& sample, Distribution distribution) {
  Invocation invocation{typing.applied(op), registry, {}};
  for (int i = 0; i < std::ssize(sample); ++i) {
    const auto& [shape, values] = sample[i];
    const DType dtype = typing.input(i);
    invocation.inputs.push_back(values ? converted(values, dtype)
                                       : random_tensor(dtype, shape, i, distribution));
  }
  return invocation;
}

RedZoneRun run_with_red_zones(const Graph& graph, const Tensors& inputs, std::byte filling) {
  Context context(compile(graph, reference_options()));
  RedZoneRun result;
  const auto margin_of = [](const TensorType& type) {
    return round_up(type.byte_size() + 1024, alignment);
  };
  for (const auto& [name, type] : context.program().outputs()) {
    const Tensor buffer =
        Tensor::uninitialised(DType::u8, {2 * margin_of(type) + type.byte_size()});
    std::fill_n(buffer.data(), buffer.byte_size(), filling);
    result.outputs.push_back(Tensor::borrow(type.element(), type.shape.sizes(),
                                            buffer.data() + margin_of(type), buffer.storage()));
  }
  context.run(inputs, result.outputs);
  for (const Tensor& output : result.outputs) {
    const std::int64_t margin = margin_of(output.type());
    const auto is_intact = [&](const std::byte* first) {
      return std::count(first, first + margin, filling) == margin;
    };
    result.overran.push_back(!is_intact(output.data() - margin) ||
                             !is_intact(output.data() + output.byte_size()));
  }
  return result;
}

}  // namespace tenon::detail::kit
