/// The laws on what `jvp` and `vmap` make of an operator.

#include <cmath>

#include <tenon/train/transforms.hpp>

#include "graph/replay.hpp"
#include "kit/differences.hpp"
#include "kit/laws.hpp"

namespace tenon::detail::kit {
namespace {

/// Other values that are likely to suit the same port: smaller reals, and the same integers in
/// another order.
Tensor variant_of(const Tensor& x) {
  if (is_continuous(x.dtype())) {
    std::vector<c128> values = x.to_vector<c128>();
    for (c128& value : values) value *= 0.75;
    return Tensor::of(x.shape(), values).cast(x.dtype());
  }
  Tensor other = x.clone();
  std::rotate(other.data(),
              other.data() + std::min<std::int64_t>(x.byte_size(), size_of(x.dtype())),
              other.data() + x.byte_size());
  return other;
}

Tensor stacked(const Tensor& first, const Tensor& second) {
  const Tensor both = Tensor::uninitialised(first.dtype(), Ints{2} + first.shape());
  std::copy_n(first.data(), first.byte_size(), both.data());
  std::copy_n(second.data(), second.byte_size(), both.data() + first.byte_size());
  return both;
}

/// Maps input `port`, or all of them for -1, over a batch of two.
bool check_mapped(const Trial& trial, int port) {
  Tensors others = trial.invocation.inputs;
  Tensors batches = others;
  passes::Vmap request{.size = 2};
  for (int i = 0; i < std::ssize(others); ++i) {
    if (port >= 0 && i != port) continue;
    others[i] = variant_of(others[i]);
    batches[i] = stacked(batches[i], others[i]);
    request.inputs.push_back(trial.graph[trial.graph.inputs()[i]].name);
  }
  Tensors expected;
  try {
    expected = run(trial.graph, others, reference_options());
  } catch (const Error&) {
    return false;
  }
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (expected[i].type() != trial.expected[i].type()) return false;
    expected[i] = stacked(trial.expected[i], expected[i]);
  }
  within([&] { return concat("mapped over ", join(request.inputs, " and ")); },
         [&] {
           require_close(run(request(trial.graph), batches, {trial.fixture.cpus.back()}), expected,
                         trial.tolerance);
         });
  return true;
}

}  // namespace

/// For any u and v, <v, J u> = <J^T v, u>. The `gradient` law vouches for the right side.
bool check_jvp(const Trial& trial) {
  if (!can_differentiate(trial) || trial.typing != trial.typing.widened()) return false;
  Graph g = blank_like(trial.graph);
  std::vector<AnyValue> inputs;
  for (const NodeId id : trial.graph.inputs()) {
    inputs.push_back(g.value({g.copy_node(trial.graph[id], {})}));
  }
  Tensors factors;
  const auto choose = [&](std::vector<AnyValue> values) {
    std::erase_if(values, [](const AnyValue& value) { return !is_continuous(value.dtype()); });
    std::vector<AnyValue> directions;
    for (const AnyValue& value : values) {
      factors.push_back(Tensor::random(value.dtype(), value.shape().sizes(), 300 + factors.size()));
      directions.push_back(g.constant(factors.back()));
    }
    return std::pair(values, directions);
  };
  const auto [ys, heads] = choose(inline_graph(g, trial.graph, inputs));
  const auto [xs, tangents] = choose(inputs);
  std::vector<AnyValue> backwards;
  try {
    backwards = gradients(ys, xs, {.heads = heads, .allow_unused = true});
  } catch (const Unsupported&) {
    return false;
  }
  for (const AnyValue& each : jvp(ys, xs, tangents)) g.output("", each);
  for (const AnyValue& each : backwards) g.output("", each);

  const Tensors found = run(g, trial.invocation.inputs, {trial.fixture.cpus.back()});
  std::array<double, 2> sides{};
  double scale = 1;
  for (std::size_t i = 0; i < found.size(); ++i) {
    require(found[i].type() == factors[i].type(), "a derivative of ", factors[i].type(), " is ",
            found[i].type());
    sides.at(i < ys.size() ? 0 : 1) += dot(found[i], factors[i]);
    scale += std::sqrt(dot(found[i], found[i]) * dot(factors[i], factors[i]));
  }
  if (!std::isfinite(sides[1])) return false;
  require(std::abs(sides[0] - sides[1]) <= trial.tolerance.relative * scale,
          "jvp gives a slope of ", sides[0], ", but the gradient gives ", sides[1]);
  return true;
}

bool check_vmap(const Trial& trial) {
  const int count = static_cast<int>(trial.invocation.inputs.size());
  if (!trial.is_thorough || count == 0 || trial.graph[trial.node()].has_effects()) return false;
  bool applies = false;
  for (int port = count > 1 ? -1 : 0; port < count; ++port) applies |= check_mapped(trial, port);
  return applies;
}

}  // namespace tenon::detail::kit
