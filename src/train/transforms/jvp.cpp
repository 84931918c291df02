/// `jvp`, and the derivatives that are made of it, `gradients` and `vmap`.

#include <tenon/ops/training.hpp>
#include <tenon/train/transforms.hpp>

#include "graph/infer.hpp"
#include "graph/open_sizes.hpp"
#include "graph/replay.hpp"
#include "ops/elementwise/formula.hpp"
#include "train/postponed.hpp"
#include "train/reverse_mode.hpp"
#include "train/transforms/forward_mode.hpp"

namespace tenon {
namespace {

using Values = std::vector<AnyValue>;

Values swept_tangents(const Values& ys, const Values& xs, std::span<const AnyValue> tangents) {
  std::vector<detail::Dual> duals;
  duals.reserve(xs.size());
  for (std::size_t i = 0; i < xs.size(); ++i) {
    // The two may have different symbols for one size.
    duals.push_back({xs[i], reshape(tangents[i], xs[i].shape())});
  }
  Values found(ys.size());
  std::ranges::transform(detail::walk_forward(ys[0].graph(), ys, duals), found.begin(),
                         detail::full_tangent);
  return found;
}

/// The tensors of x's type that have a single 1, along a new first axis.
AnyValue standard_basis(const AnyValue& x) {
  Graph& graph = x.graph();
  const Size count = x.shape().volume();
  const AnyValue is_diagonal = formula<bool>(std::equal_to{}, detail::counting(graph, {count, 1}),
                                             detail::counting(graph, {count}));
  return reshape(cast(is_diagonal, x.dtype()), Shape{count} + x.shape());
}

}  // namespace

Values jvp(const Values& ys, const Values& xs, const Values& tangents) {
  require(!ys.empty() && !xs.empty(), "jvp needs a y and an x");
  require(tangents.size() == xs.size(), "there are ", tangents.size(), " tangents for ", xs.size(),
          " values");
  for (const Values* values : {&ys, &xs, &tangents}) detail::check_differentiable(*values, ys[0]);
  Graph& graph = ys[0].graph();
  const detail::WithoutReorders guard(graph);
  for (std::size_t i = 0; i < xs.size(); ++i) {
    detail::within([&] { return detail::concat("the tangent of ", xs[i].node()); },
                   [&] { graph.refine(tangents[i].entry(), {xs[i].type().dtype, xs[i].shape()}); });
  }
  Values ends = ys;
  ends.insert(ends.end(), xs.begin(), xs.end());
  try {
    if (detail::try_settle(graph, ends)) return swept_tangents(ys, xs, tangents);
  } catch (const NotKnown&) {
    // A size inside a composition or a loop depends on data.
    if (detail::size_table_of(graph)) throw;
  }
  Values arguments = tangents;
  const ops::Jvp op{detail::forward_graph(ys, xs, arguments), static_cast<int>(xs.size())};
  return graph.values(graph.add_node(op, arguments));
}

Values hvp(const AnyValue& y, const Values& xs, const Values& vectors) {
  return jvp(gradients({y}, xs), xs, vectors);
}

AnyValue jacobian(const AnyValue& y, const AnyValue& x, JacobianMode mode) {
  detail::check_differentiable({y, x}, y);
  detail::try_settle(y.graph(), {y, x});
  for (const AnyValue& each : {y, x}) {
    if (!each.type().dtype || !each.shape().has_extents()) {
      throw NotKnown(detail::concat("a Jacobian needs known shapes, but ", each.node(), " gives ",
                                    each.type()));
    }
    require(!is_complex(each.dtype()), "a Jacobian needs real values, but ", each.node(), " gives ",
            each.type());
  }
  const Shape shape = y.shape() + x.shape();
  if (mode == JacobianMode::reverse ||
      (mode == JacobianMode::fewest_passes && y.shape().volume() < x.shape().volume())) {
    const auto row = [&](const AnyValue& head) {
      return gradients({y}, {x}, {.heads = {head}, .allow_unused = true})[0];
    };
    return reshape(vmap(row, standard_basis(y)), shape);
  }
  const auto column = [&](const AnyValue& tangent) { return jvp({y}, {x}, {tangent})[0]; };
  return reshape(detail::move_axis(vmap(column, standard_basis(x)), 0, -1), shape);
}

AnyValue hessian(const AnyValue& y, const AnyValue& x) {
  return jacobian(gradients({y}, {x})[0], x, JacobianMode::forward);
}

namespace ops {

int Jvp::input_count() const {
  require(forward && tangents < std::ssize(forward->outputs()), "it needs a graph with ys and xs");
  return tangents + static_cast<int>(forward->inputs().size());
}

int Jvp::output_count() const {
  input_count();
  return static_cast<int>(forward->outputs().size()) - tangents;
}

/// A tangent has the type of its value, whichever of the two is known first.
void Jvp::infer(Inference& types) const {
  Graph graph = *detail::specialise(forward, types);
  const int ys = output_count();
  const auto end = [&](int i) { return graph.outputs()[i].entry; };
  for (int i = 0; i < tangents; ++i) graph.refine(end(ys + i), types.input_type(i));
  detail::infer_graph(graph);
  for (int i = 0; i < tangents; ++i) types.refine_input_type(i, graph.type(end(ys + i)));
  for (int i = 0; i < ys; ++i) types.refine_output_type(i, graph.type(end(i)));
  for (int i = tangents; const NodeId id : graph.inputs())
    types.refine_input_type(i++, graph.type({id}));
}

Values Jvp::compose(const Values& arguments) const {
  Graph& graph = arguments[0].graph();
  const Values ends = detail::inline_graph(
      graph, detail::settled_for(forward, detail::types_of(arguments), graph), arguments);
  return swept_tangents({ends.begin(), ends.end() - tangents}, {ends.end() - tangents, ends.end()},
                        arguments);
}

}  // namespace ops
}  // namespace tenon
