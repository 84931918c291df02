// Writes a rewrite rule and a pass, and runs them in a pipeline.

#include <iostream>

#include <tenon/tenon.hpp>

using namespace tenon;

// log(1 + exp(x)) overflows for large x, and Softplus does not.
Rule stable_softplus() {
  using P = Pattern;
  const auto is_one = [](AnyValue value) {
    const auto* constant = value.node().op.as<Constant>();
    return constant != nullptr && constant->value == Tensor::full(value.dtype(), {}, 1);
  };
  return {.name = "stable-softplus",
          .pattern = P::of<ops::Log>(P::of<ops::Add>(P::of<ops::Exp>("x"), P::constant("one"))),
          .when = [=](const Match& m) { return is_one(m["one"]); },
          .replace = [](const Match& m) { return m.graph().add(ops::Softplus{}, m["x"]); }};
}

// Clamps the result of every matrix product.
struct ClampProducts {
  using needs = Analyses<Inferred>;
  double limit;

  Graph operator()(const Graph& graph) const {
    return rebuild(graph, [&](Graph& target, NodeId id, const std::vector<AnyValue>& inputs) {
      std::vector<AnyValue> outputs = target.values(target.copy_node(graph[id], inputs));
      if (graph[id].op.is<ops::MatMul>())
        outputs[0] = target.add(ops::Clip{-limit, limit}, outputs[0]);
      return outputs;
    });
  }
};

int main() try {
  Graph g;
  const Value<float> x = g.input<float>("x", {1, 1});
  g.output("y", g.add(ops::Log{}, 1 + g.add(ops::Exp{}, g.add(ops::MatMul{}, x, x))));

  const auto show = [](Graph graph) {
    std::cout << to_string(graph);
    return graph;
  };
  const auto pipeline = infer | rewrite({stable_softplus()}) | ClampProducts{500} | show | fuse |
                        plan_memory | lower(cpu());

  // As written, the graph gives infinity for this input.
  const float y = Context(pipeline(g)).run({Tensor::of<float>({1, 1}, {30})})[0].values<float>()[0];
  std::cout << "y = " << y << '\n';
  return y == 500 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
