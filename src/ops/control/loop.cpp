#include <tenon/ops/movement.hpp>

#include "core/size_table.hpp"
#include "graph/infer.hpp"
#include "graph/open_sizes.hpp"
#include "graph/replay.hpp"
#include "ops/control/control.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/movement/open_sizes.hpp"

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
              std::ssize(body->outputs()) >= body_controls + carried + joined,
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
  const Subgraph typed = detail::specialise_body(*this, types);
  const TensorType& goes_on = typed->type(typed->outputs()[0].entry);
  require(goes_on.admits({DType::boolean}), "its body's condition must be bool, not ", goes_on);
  check_single(goes_on.shape, "its body's condition");
  for (int i = 0; i < types.output_count(); ++i) {
    TensorType result = result_type(*typed, i);
    if (i >= types.output_count() - joined) {
      types.refine_output_type(i, {result.dtype, {Dim()}});
      continue;
    }
    // A size that the body reads from its data has no value after a run of no iterations.
    for (int axis = 0; i >= carried && result.shape.has_rank() && axis < result.shape.rank();
         ++axis) {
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

Subgraph specialise_body(const ops::Loop& loop, const Ports& ports,
                         const std::function<Graph(const Graph&)>& improve) {
  std::vector<TensorType> types{{DType::i64, Shape()}};
  for (int i = loop_controls; i < ports.input_count(); ++i) types.push_back(ports.input_type(i));
  // Each round forgets what one more iteration would change, so it soon ends.
  for (;;) {
    Subgraph body = specialise(loop.body, Ports({types.begin(), types.end()}, {}));
    if (improve) body = std::make_shared<const Graph>(improve(*body));
    bool is_stable = true;
    for (int i = 0; i < loop.carried; ++i) {
      TensorType& type = types[body_controls + i];
      const TensorType wider = within([&] { return concat("carried value ", i); },
                                      [&] { return common_type(type, result_type(*body, i)); });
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

std::vector<AnyValue> add_counted_loop(Graph& graph, const Size& trips,
                                       const std::vector<AnyValue>& carried,
                                       const std::vector<AnyValue>& given, const Iteration& iterate,
                                       bool keeps_shapes) {
  Graph body(graph.registry());
  body.reorder_automatically(false);
  set_size_table(body, size_table_of(graph));
  const AnyValue step = body.input("step", {DType::i64, Shape()});
  std::vector<AnyValue> arguments{graph.constant(Tensor::scalar(true)), size_value(graph, trips)};
  const auto passed_in = [&](std::vector<AnyValue> values, bool has_sizes) {
    for (AnyValue& value : values) {
      if (!value) continue;
      arguments.push_back(value);
      const Shape shape = has_sizes ? value.shape() : Shape::of_rank(value.shape().rank());
      value = body.input(concat("input_", body.size()), {value.dtype(), shape});
    }
    return values;
  };
  const std::vector<AnyValue> before = passed_in(carried, keeps_shapes);
  const std::vector<AnyValue> results = iterate(step, before, passed_in(given, true));

  body.output("", body.constant(Tensor::scalar(true)));
  std::vector<TensorType> types;
  for (const AnyValue& result : results) {
    body.output("", result);
    const bool is_stacked = types.size() >= carried.size();
    types.push_back(
        {result.dtype(), is_stacked ? Shape{trips} + result.shape() : Shape::unknown()});
  }
  const ops::Loop loop{std::make_shared<const Graph>(std::move(body)),
                       static_cast<int>(carried.size())};
  return graph.values(graph.add_node(loop, arguments, {}, types));
}

AnyValue from_end(const AnyValue& step) {
  return formula([](auto each) { return -each - 1; }, step);
}

bool is_from_end(const Graph& body, Entry index) {
  const Node& node = body[index.node];
  Graph model(body.registry());
  return node.op == from_end(model.input("step", {DType::i64, Shape()})).node().op &&
         node.inputs[0].node == body.inputs()[0];
}

AnyValue reversed_stack(const AnyValue& stack) {
  Graph& graph = stack.graph();
  const Dim& length = stack.shape()[0];
  // A Slice would compare an open length with 0, and could not tell that it stays the same.
  if (length.expression() != nullptr) {
    return graph.add(ops::Gather{}, stack, from_end(counting(graph, {length})));
  }
  return graph.add(ops::Slice{{-1}, {std::numeric_limits<std::int64_t>::min()}, {0}, {-1}}, stack);
}

}  // namespace detail
}  // namespace tenon
