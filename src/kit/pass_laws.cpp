/// The laws that put the node among others, where passes rely on what it declares.

#include <tenon/ops/arithmetic.hpp>
#include <tenon/ops/movement.hpp>
#include <tenon/ops/structural.hpp>

#include "kit/laws.hpp"
#include "op/axes.hpp"

namespace tenon::detail::kit {
namespace {

/// Copies a value, by a formula that takes every type and that no rule removes.
AnyValue copied(AnyValue value, int /*port*/) {
  return value.graph().add(ops::StopGradient{}, value);
}

AnyValue negated(AnyValue value, int port) {
  return is_continuous(value.dtype()) ? value.graph().add(ops::Neg{}, value) : copied(value, port);
}

/// Adds the same operator on swapped inputs. If it is declared commutative, the optimiser will
/// merge the two.
Graph with_swapped_twin(const Trial& trial) {
  Graph g = trial.graph;
  const std::vector<Entry>& inputs = g[trial.node()].inputs;
  g.output("swapped",
           g.value({g.add_node(trial.invocation.op, {g.value(inputs[1]), g.value(inputs[0])})}));
  return g;
}

/// Runs `graph` without optimising it further.
Tensors run_unchanged(const Graph& graph, const Trial& trial) {
  return Context((infer | plan_memory | lower(trial.fixture.cpus.back()))(graph))
      .run(trial.invocation.inputs);
}

void check_stored_as(const Trial& trial, const Ints& axes) {
  const int rank = axes.size();
  // The input is transposed and then transposed back. The copy in between keeps the two from
  // cancelling, so the layout pass offers the second to the operator.
  const auto round_trip = [&](AnyValue x, int /*port*/) {
    if (x.shape().rank() != rank) return x;
    Graph& g = x.graph();
    const AnyValue stored = g.add(ops::Identity{}, g.add(ops::Transpose{axes}, x));
    return g.add(ops::Transpose{Permutation(axes).inverse().axes(rank)}, stored);
  };
  within([&] { return concat("stored transposed by ", axes); },
         [&] {
           trial.require_expected(
               run_unchanged(optimise_layout(trial.invocation.graph(round_trip)), trial));
         });
}

/// Returns a wrapper that slices each port to its last position along the axis with this label.
Invocation::Wrapper last_position(const std::vector<Ints>& ports, int label) {
  return [&ports, label](AnyValue value, int port) {
    if (!ports[port].contains(label)) return value;
    return value.graph().add(ops::Slice{{-1}, {INT64_MAX}, {ports[port].find(label)}}, value);
  };
}

}  // namespace

bool check_fusion(const Trial& trial) {
  const Invocation& invocation = trial.invocation;
  const auto compare = [&](const char* situation, const Graph& graph) {
    within([&] { return situation; },
           [&] {
             require_close(run(graph, invocation.inputs, {trial.fixture.cpus.back()}),
                           run(graph, invocation.inputs, reference_options()), trial.tolerance);
           });
  };
  compare("between formulas", invocation.graph(copied, negated));
  const auto as_weight = [&](AnyValue value, int port) {
    return port == 0 ? value : value.graph().constant(invocation.inputs[port]);
  };
  if (invocation.inputs.size() > 1)
    compare("with constant inputs", invocation.graph(as_weight, negated));
  if (invocation.op.sig().traits.commutative && invocation.inputs.size() == 2) {
    compare("with its inputs swapped", with_swapped_twin(trial));
  }
  return true;
}

bool check_in_place(const Trial& trial) {
  const Op& op = trial.invocation.op;
  const auto reuses = [](const Port& port) { return port.reuses >= 0; };
  if (op.record().trace == nullptr && std::ranges::none_of(op.sig().outputs, reuses)) return false;
  // A graph's own inputs are never overwritten, but copies of them may be.
  trial.require_expected(run_unchanged(trial.invocation.graph(copied, copied), trial));
  return true;
}

bool check_layout(const Trial& trial) {
  constexpr int every_order = 23;
  int rank = 0;
  for (const Tensor& input : trial.invocation.inputs) rank = std::max(rank, input.shape().size());
  if (rank < 2) return false;
  // Stepping back from the identity wraps round, so the first order tried is the reversal.
  Ints axes = iota(rank);
  for (int left = trial.is_thorough ? every_order : 1; left > 0; --left) {
    std::ranges::prev_permutation(axes);
    if (axes == iota(rank)) break;
    check_stored_as(trial, axes);
  }
  return true;
}

bool check_axes(const Trial& trial) {
  const Invocation& invocation = trial.invocation;
  const AxisMap map = axis_map(invocation.op, trial.graph.ports(trial.node())).value_or(AxisMap{});
  bool applies = false;
  for (int label = 0; label < std::ssize(map.roles); ++label) {
    if (map.roles[label] != AxisRole::mapped) continue;
    within([&] { return concat("axis ", label, " is declared mapped, but in slices"); },
           [&] {
             require_close(run(invocation.graph(last_position(map.inputs, label)),
                               invocation.inputs, reference_options()),
                           run(invocation.graph({}, last_position(map.outputs, label)),
                               invocation.inputs, reference_options()),
                           trial.tolerance);
           });
    applies = true;
  }
  return applies;
}

}  // namespace tenon::detail::kit
