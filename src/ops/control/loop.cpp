#include <tenon/ops/movement.hpp>

#include "core/size_table.hpp"
#include "graph/infer.hpp"
#include "graph/replay.hpp"
#include "ops/control/control.hpp"

namespace tenon {
namespace {

using detail::body_controls;
using detail::loop_controls;

const TensorType& result_type(const Graph& body, int i) {
  return body.type(body.outputs()[body_controls + i].entry);
}

void check_single(const Shape& shape, std::string_view role) {
  require(!shape.is_static() || shape.element_count() == 1, role, " must have one element");
}

}  // namespace

namespace ops {

int Loop::input_count() const {
  require(body != nullptr, "it needs a body");
  require(body->variables().empty(), "a subgraph cannot have variables of its own");
  require(std::ssize(body->inputs()) >= body_controls + carried &&
              std::ssize(body->outputs()) >= body_controls + carried,
          "its body has too few inputs or outputs to carry ", carried, " values");
  return loop_controls + static_cast<int>(body->inputs().size()) - body_controls;
}

int Loop::output_count() const {
  input_count();
  return static_cast<int>(body->outputs().size()) - body_controls;
}

void Loop::infer(Inference& types) const {
  check_single(types.input(0), "the condition");
  check_single(types.input(1), "the limit");
  const Graph typed = detail::specialise_body(*this, types);
  const TensorType& goes_on = typed.type(typed.outputs()[0].entry);
  require(goes_on.admits({DType::boolean}), "its body's condition must be bool, not ", goes_on);
  check_single(goes_on.shape, "its body's condition");
  for (int i = 0; i < types.output_count(); ++i) {
    TensorType result = result_type(typed, i);
    // A size that the body reads from its data has no value after a run of no iterations.
    for (int axis = 0; i >= carried && result.shape.has_rank() && axis < result.shape.rank(); ++axis) {
      Dim& dim = result.shape[axis];
      if (dim.has_extent() && !detail::example_of(dim.extent())) dim = Dim();
    }
    types.refine_output_type(
        i, i < carried ? detail::common_type(types.input_type(loop_controls + i), result)
                       : TensorType{result.dtype, Shape{Dim()} + result.shape});
  }
}

}  // namespace ops

namespace detail {

Graph specialise_body(const ops::Loop& loop, const Ports& ports,
                      const std::function<Graph(Graph)>& improve) {
  std::vector<TensorType> types{{DType::i64, Shape()}};
  for (int i = loop_controls; i < ports.input_count(); ++i) types.push_back(ports.input_type(i));
  // Each round forgets what one more iteration would change, so it soon ends.
  for (;;) {
    Graph body = improve(specialise(loop.body, Ports({types.begin(), types.end()}, {})));
    bool is_stable = true;
    for (int i = 0; i < loop.carried; ++i) {
      TensorType& type = types[body_controls + i];
      const TensorType wider = within([&] { return concat("carried value ", i); },
                                      [&] { return common_type(type, result_type(body, i)); });
      is_stable = is_stable && wider.shape == type.shape;
      type = wider;
    }
    if (is_stable) return body;
  }
}

bool never_breaks(const Graph& body) {
  const Node* source = &body[body.outputs()[0].entry.node];
  while (source->op.sig().traits.view) source = &body[source->inputs[0].node];
  const auto* constant = source->op.as<Constant>();
  return constant != nullptr && constant->value.size() == 1 && constant->value.values<bool>()[0];
}

std::optional<std::int64_t> trip_count(const Graph& body, const Tensor& condition,
                                       const Tensor& limit) {
  if (condition && !condition.values<bool>()[0]) return 0;
  if (!limit) return std::nullopt;
  const std::int64_t most = limit.values<std::int64_t>()[0];
  if (most <= 0) return 0;
  return condition && never_breaks(body) ? std::optional(most) : std::nullopt;
}

Tensor empty_stack(const TensorType& slice) {
  Ints shape{0};
  for (const Dim& dim : slice.shape) shape.push_back(dim.known() ? dim.size() : 0);
  return {slice.element(), shape};
}

Graph unrolled(const ops::Loop& loop, std::int64_t trips, const Ports& ports) {
  Graph graph = blank_like(*loop.body);
  std::vector<AnyValue> inputs(ports.input_count());
  for (int i = 0; i < ports.input_count(); ++i) {
    inputs[i] = graph.input(concat("input_", i), ports.input_type(i));
  }
  std::vector<std::vector<AnyValue>> slices(ports.output_count());
  for (std::int64_t trip = 0; trip < trips; ++trip) {
    const Graph::Scope scope(graph, std::to_string(trip));
    inputs[loop_controls - body_controls] = graph.constant(Tensor::scalar(trip));
    const std::vector<AnyValue> results = inline_graph(graph, *loop.body, inputs);
    for (int i = 0; i < ports.output_count(); ++i) {
      const AnyValue& result = results[body_controls + i];
      if (i < loop.carried) {
        inputs[loop_controls + i] = result;
      } else {
        slices[i].push_back(graph.add(ops::Unsqueeze{{0}}, result));
      }
    }
  }
  for (int i = 0; i < loop.carried; ++i) graph.output("", inputs[loop_controls + i]);
  for (int i = loop.carried; i < ports.output_count(); ++i) {
    graph.output("", trips > 0 ? graph.add(ops::Concat{}, slices[i])
                               : graph.constant(empty_stack(result_type(*loop.body, i))));
  }
  return graph;
}

}  // namespace detail
}  // namespace tenon
