/// Linear attention as a loop of plain operators. Gradients, GPUs and exports use this form.

#include <tenon/ops/control.hpp>
#include <tenon/ops/linear.hpp>
#include <tenon/ops/movement.hpp>
#include <tenon/ops/operators.hpp>
#include <tenon/ops/sequences/linear_attention.hpp>
#include <tenon/ops/shaping.hpp>

namespace tenon {

template detail::Records detail::records(decltype(ops::linear_attention)&);

namespace ops {
namespace {

/// One step, which gives the next state and its output, and if asked the state again. It takes the
/// state, and a matrix of each sequence for each head. All but the queries' have one row.
Graph linear_attention_step(const AnyValue& like, bool decays, bool corrects, bool stacks_states) {
  Graph g(like.graph().registry());
  const auto input = [&](const char* name) {
    return g.input(name, {like.dtype(), Shape::of_rank(4)});
  };
  const auto column = [&](const AnyValue& row) { return g.add(SwapAxes{-1, -2}, row); };
  const AnyValue state = input("state");
  const AnyValue query = input("query");
  const AnyValue key = input("key");
  AnyValue value = input("value");
  const AnyValue decay = decays ? input("decay") : AnyValue();
  if (corrects) {
    // Decaying the key in place of the state spares a pass over the state.
    const AnyValue recalled = g.add(MatMul{}, decays ? AnyValue(key * decay) : key, state);
    value = input("rate") * (value - recalled);
  }
  const AnyValue next = (decays ? AnyValue(state * column(decay)) : state) + column(key) * value;
  g.output("state", next);
  g.output("y", g.add(MatMul{}, query, next));
  if (stacks_states) g.output("states", next);
  return g;
}

/// It asks for no size, so that a graph can be exported while they are open.
AnyValue empty_state(const AnyValue& key, const AnyValue& value) {
  Graph& g = key.graph();
  const AnyValue shape = g.add(Concat{}, g.add(ShapeOf{0, 1}, key), g.add(ShapeOf{2, 4}, key),
                               g.add(ShapeOf{3, 4}, value));
  return g.value(
      {g.add_node(Op(Expand{}).deferring("shape"), {g.constant(Tensor(key.dtype(), {})), shape})});
}

}  // namespace

void LinearAttention::infer(Inference& types) const {
  const auto require_one_or = [&](int port, const Dim& all, std::string_view what) {
    if (!types.has_input(port)) return;
    const Dim& own = types.input(port)[-1];
    require(own.extent() == 1 || own.extent() == all.extent(), sig.inputs[port].name,
            " must be one number, or one for each of the ", all, " ", what, ", got ", own);
  };
  require(!types.input(0)[3].is(0), "each head needs a query");
  require_one_or(4, types.input(1)[3], "rows of the state");
  require_one_or(5, types.input(1)[2], "heads");
}

std::vector<AnyValue> LinearAttention::compose(AnyValue query, AnyValue key, AnyValue value,
                                               AnyValue past, AnyValue decay, AnyValue rate) const {
  Graph& g = query.graph();
  std::vector<AnyValue> arguments{past ? past : empty_state(key, value), query};
  for (const AnyValue& x : {key, value, decay}) {
    if (x) arguments.push_back(g.add(Unsqueeze{{3}}, x));
  }
  if (rate) arguments.push_back(g.add(Unsqueeze{{3, 4}}, rate));
  const Scan scan{.body = std::make_shared<const Graph>(linear_attention_step(
                      key, static_cast<bool>(decay), static_cast<bool>(rate), stacks_states)),
                  .carried = 1,
                  .input_axes = std::vector<std::int64_t>(arguments.size() - 1, 1),
                  .output_axes = std::vector<std::int64_t>(output_count() - 1, 1)};
  std::vector<AnyValue> results = g.values(g.add_node(scan, arguments));
  std::swap(results[0], results[1]);
  return results;
}

}  // namespace ops
}  // namespace tenon
