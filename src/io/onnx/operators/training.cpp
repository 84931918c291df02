/// The domain `ai.onnx.preview.training`. Its optimisers are functions, which give new values of
/// the weights and of their own state, so they are not Tenon's, which write to variables.

#include <map>

#include <tenon/io/onnx.hpp>

#include "io/onnx/node.hpp"
#include "op/attributes.hpp"
#include "ops/elementwise/formula.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;
using Values = NodeImport::Values;

/// One weight, as an optimiser sees it.
struct Optimised {
  AnyValue x;
  /// With the regulariser's share.
  AnyValue gradient;
  Values state;
};

/// The inputs are the rate and the number of the step, and then all weights, all gradients, and all
/// of each kind of state. The outputs are laid out likewise. `update` gives them for one weight.
Values update_each(NodeImport& node, int states,
                   const std::function<Values(const Optimised&)>& update) {
  const int count = (node.input_count() - 2) / (2 + states);
  require(count > 0 && node.input_count() == 2 + count * (2 + states), "it needs 2 inputs and ",
          2 + states, " for each weight, not ", node.input_count());
  const double regulariser = node.get("norm_coefficient", 0.0);
  Values outputs(static_cast<std::size_t>(count) * (1 + states));
  for (int i = 0; i < count; ++i) {
    const auto input = [&](int kind) { return node.input(2 + kind * count + i); };
    Optimised weight{input(0), regulariser * input(0) + input(1), {}};
    for (int kind = 0; kind < states; ++kind) weight.state.push_back(input(2 + kind));
    for (int kind = 0; const AnyValue& result : update(weight))
      outputs[kind++ * count + i] = result;
  }
  return outputs;
}

/// `adjust(rate, step)`, which is computed in f64.
template <class Adjust>
AnyValue adjusted_rate(NodeImport& node, const Adjust& adjust) {
  return formula(adjust, cast(node.input(0), DType::f64), cast(node.input(1), DType::f64));
}

/// A step against the gradient, divided by the root of its squares.
AnyValue descended(const AnyValue& x, const AnyValue& rate, const AnyValue& gradient,
                   const AnyValue& squares, double epsilon) {
  const auto body = [&](auto x, auto rate, auto gradient, auto squares) {
    return x - rate * gradient / (math::sqrt(squares) + epsilon);
  };
  return formula(body, x, cast(rate, x.dtype()), gradient, squares);
}

Values adagrad(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  const double decay = node.get("decay_factor", 0.0);
  const double epsilon = node.get("epsilon", 1e-6);
  const AnyValue rate = adjusted_rate(node, [&](auto r, auto t) { return r / (1 + t * decay); });
  return update_each(node, 1, [&](const Optimised& w) -> Values {
    const AnyValue squares = w.state[0] + w.gradient * w.gradient;
    return {descended(w.x, rate, w.gradient, squares, epsilon), squares};
  });
}

Values adam(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  // Attributes are floats, and 1 - beta shows how its default was rounded.
  const double alpha = node.get("alpha", double{0.9F});
  const double beta = node.get("beta", double{0.999F});
  const double epsilon = node.get("epsilon", 1e-6);
  const double kept = 1 - node.get("norm_coefficient_post", 0.0);
  const AnyValue rate = adjusted_rate(node, [&](auto r, auto t) {
    return math::where(t > 0, r * math::sqrt(1 - math::pow(beta, t)) / (1 - math::pow(alpha, t)),
                       r);
  });
  return update_each(node, 2, [&](const Optimised& w) -> Values {
    const AnyValue mean = alpha * w.state[0] + (1 - alpha) * w.gradient;
    const AnyValue squares = beta * w.state[1] + (1 - beta) * (w.gradient * w.gradient);
    return {kept * descended(w.x, rate, mean, squares, epsilon), mean, squares};
  });
}

Values momentum(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  const auto mode = node.get<std::string>("mode", "standard");
  require(mode == "standard" || mode == "nesterov", "mode cannot be ", in_quotes(mode));
  const double alpha = node.get("alpha", 0.0);
  const double beta = node.get("beta", 1.0);
  const AnyValue share =
      formula([&](auto t) { return math::where(t > 0, beta, 1); }, cast(node.input(1), DType::f64));
  return update_each(node, 1, [&](const Optimised& w) -> Values {
    const AnyValue velocity = alpha * w.state[0] + cast(share, w.x.dtype()) * w.gradient;
    const AnyValue step = mode == "nesterov" ? AnyValue(w.gradient + alpha * velocity) : velocity;
    return {w.x - cast(node.input(0), w.x.dtype()) * step, velocity};
  });
}

/// The part of a graph that computes y from `sources`, which become its inputs. Its outputs are y
/// and the first `wanted` of those.
Graph part_between(const Values& sources, const AnyValue& y, std::size_t wanted) {
  const Graph& whole = y.graph();
  Graph part(whole.registry());
  std::map<Entry, AnyValue> copies{{Entry(), AnyValue()}};
  Values inputs;
  for (const AnyValue& source : sources) {
    inputs.push_back(part.input(concat("input_", inputs.size()), source.type()));
    require(copies.emplace(source.entry(), inputs.back()).second, "it lists ", source.node(),
            " twice");
  }
  std::vector<bool> is_needed(whole.size());
  is_needed[y.entry().node] = !copies.contains(y.entry());
  for (NodeId id = y.entry().node; id >= 0; --id) {
    for (const Entry input : whole[id].inputs) {
      if (is_needed[id] && !copies.contains(input)) is_needed[input.node] = true;
    }
  }
  for (NodeId id = 0; id < whole.size(); ++id) {
    if (!is_needed[id]) continue;
    require(!whole[id].op.is<Input>(), "y depends on ", whole[id], ", which is not in xs or zs");
    Values arguments;
    for (const Entry input : whole[id].inputs) arguments.push_back(copies.at(input));
    for (const AnyValue& copy : part.values(part.copy_node(whole[id], arguments))) {
      copies.try_emplace({id, copy.entry().index}, copy);
    }
  }
  part.output("", copies.at(y.entry()));
  for (std::size_t i = 0; i < wanted; ++i) part.output("", inputs[i]);
  return part;
}

/// The attributes name a function inside the graph, and the inputs say where to differentiate it.
Values named_gradient(NodeImport& node) {
  const std::vector<std::string_view> xs = node.texts("xs");
  const std::vector<std::string_view> zs = node.texts("zs");
  const auto name = node.get<std::string>("y", "");
  Values arguments = node.inputs(node.input_count());
  node.check_all_read();
  require(!xs.empty() && arguments.size() == xs.size() + zs.size(),
          "it needs xs, and an input for each of xs and zs");
  Values sources;
  for (const auto& names : {xs, zs}) {
    for (const std::string_view each : names) sources.push_back(node.value_named(each));
  }
  const AnyValue y = node.value_named(name);
  const AnyValue one = node.graph().constant(Tensor::full(y.dtype(), {}, 1));
  arguments.insert(arguments.begin(),
                   node.apply(Op(Expand{}).deferring("shape"), {one, node.apply(ShapeOf{}, {y})}));
  return node.emit(Gradient{std::make_shared<const Graph>(part_between(sources, y, xs.size()))},
                   arguments);
}

}  // namespace

std::vector<Mapping> training() {
  return {{"ai.onnx.preview.training.Adagrad", adagrad},
          {"ai.onnx.preview.training.Adam", adam},
          {"ai.onnx.preview.training.Momentum", momentum},
          {"ai.onnx.preview.training.Gradient", named_gradient}};
}

}  // namespace tenon::detail::onnx
