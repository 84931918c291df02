#include <algorithm>
#include <utility>

#include <tenon/graph/rule.hpp>
#include <tenon/ops/structural.hpp>

#include "op/lowering.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/movement/movement.hpp"

namespace tenon {

template detail::Records detail::records(decltype(ops::structural)&);

namespace ops {
namespace {

AnyValue unchanged(const Match& m) { return m["x"]; }

AnyValue reshaped_to_root(const Match& m) { return detail::add_view(m["x"], m.root().shape()); }

}  // namespace

std::vector<Rule> Identity::rules() {
  return {{.name = "drop-identity", .pattern = Pattern::of<Identity>("x"), .replace = unchanged}};
}

void Assign::lower(detail::Lowering& node) const { node.copy(node.input(1), node.input(0)); }

void Copy::lower(detail::Lowering& node) const { node.copy(node.input(0), node.output(0)); }

std::vector<AnyValue> Copy::gradient(const Backward& node) const {
  return {node.graph().add(Copy{node.input().node().device}, node.gradient())};
}

std::vector<Rule> Cast::rules() {
  return {{.name = "drop-cast-to-same-type",
           .pattern = Pattern::of<Cast>("x"),
           .when = [](const Match& m) { return m["x"].dtype() == m.root().dtype(); },
           .replace = unchanged}};
}

void Reshape::infer(Inference& types) const {
  require(std::ranges::count(shape, -1) <= 1, "shape ", shape, " has more than one -1");
  const Shape& x = types.input(0);
  Shape y = Shape::of_rank(shape.size());
  Ints copied;
  for (int i = 0; i < shape.size(); ++i) {
    if (shape[i] == 0 && copy_zeros) {
      if (x.has_rank()) y[i] = x[i];
      copied.push_back(i);
    } else if (shape[i] >= 0) {
      y[i] = shape[i];
    }
  }
  if (const int rest = shape.find(-1); rest >= 0 && x.has_rank()) {
    require(copy_zeros || !shape.contains(0), "-1 is ambiguous in ", shape);
    y[rest] = detail::remaining_size(x, y, rest, copied);
  }
  types.refine_output(0, y);
  require(is_equal(x.volume(), y.volume()).value_or(true), "cannot reshape ", x, " to ", shape);
}

std::vector<Rule> Reshape::rules() {
  return {{.name = "drop-reshape-to-same-shape",
           .pattern = Pattern::of<Reshape>("x"),
           .when = [](const Match& m) { return same_sizes(m["x"].shape(), m.root().shape()); },
           .replace = unchanged},
          {.name = "merge-reshapes",
           .pattern = Pattern::of<Reshape>(Pattern::of<Reshape>("x").shared()),
           .when = [](const Match& m) { return m.root().shape().has_extents(); },
           .replace = reshaped_to_root}};
}

void Unsqueeze::infer(Inference& types) const {
  if (axes.empty()) return types.same_shape(0, 0);
  const int rank =
      types.input(0).has_rank() ? types.input(0).rank() + axes.size() : types.output(0).rank();
  const Ints added = detail::resolve_axes(Shape::of_rank(rank), axes);
  types.refine_input(0, Shape::of_rank(rank - added.size()));
  Shape y;
  for (int i = 0, next = 0; i < rank; ++i) {
    y.push_back(added.contains(i) ? Dim(1) : types.input(0)[next++]);
  }
  types.refine_output(0, y);

  Shape x;
  for (int i = 0; i < rank; ++i) {
    if (!added.contains(i)) x.push_back(types.output(0)[i]);
  }
  types.refine_input(0, x);
}

void Expand::infer(Inference& types) const {
  types.refine_output(0, broadcast(types.input(0), shape));
}

AxisMap Expand::axis_map(const Ports& ports) const {
  AxisMap map;
  const Ints labels = map.add(AxisRole::broadcast, ports.output(0).rank());
  map.inputs = {labels.slice(labels.size() - ports.input(0).rank(), labels.size())};
  map.outputs = {labels};
  return map;
}

void Expand::lower(detail::Lowering& node) const { node.copy(node.input(0), node.output(0)); }

std::vector<AnyValue> Expand::gradient(const Backward& node) const { return {node.gradient()}; }

Permutation Transpose::permutation(int rank) const {
  Ints axes = perm.empty() ? detail::iota(rank) : perm;
  if (perm.empty()) std::ranges::reverse(axes);
  require(axes.size() == rank, "perm ", perm, " does not suit rank ", rank);
  return Permutation(axes);
}

void Transpose::infer(Inference& types) const {
  if (!perm.empty() && !types.input(0).has_rank())
    types.refine_input(0, Shape::of_rank(perm.size()));
  types.same_rank(0, 0);
}

AxisMap Transpose::axis_map(const Ports& ports) const {
  AxisMap map;
  const int rank = ports.input(0).rank();
  map.inputs = {map.add(AxisRole::mapped, rank)};
  map.outputs = {permutation(rank).axes(rank)};
  return map;
}

void Transpose::lower(detail::Lowering& node) const {
  const detail::Operand& x = node.input(0);
  node.copy(transposed(x, permutation(x.shape.size())), node.output(0));
}

std::vector<Rule> Transpose::rules() {
  const auto moves_no_data = [](const Match& m) {
    const Shape& x = m["x"].shape();
    Ints moved;
    for (const std::int64_t axis :
         m.op<Transpose>("transpose").permutation(x.rank()).axes(x.rank())) {
      if (!x[axis].is(1)) moved.push_back(axis);
    }
    return std::ranges::is_sorted(moved);
  };
  return {{.name = "transpose-of-unit-axes-is-reshape",
           .pattern = Pattern::of<Transpose>("x").named("transpose"),
           .when = moves_no_data,
           .replace = reshaped_to_root}};
}

std::vector<AnyValue> Transpose::gradient(const Backward& node) const {
  const int rank = node.input().shape().rank();
  return {detail::transpose(node.gradient(), permutation(rank).inverse().axes(rank))};
}

std::optional<Relayout> Barrier::relayout(const Ports& /*ports*/,
                                          const Permutation& offered) const {
  if (offered.is_identity()) return std::nullopt;
  return Relayout{*this, {offered}, {offered}};
}

}  // namespace ops
std::string detail::operators_of(const Op& op) {
  const auto* fused = op.as<ops::Fused>();
  if (fused == nullptr) return std::string(op.name());
  std::vector<std::string> parts;
  for (const NodeId id : fused->body->order()) {
    if (!(*fused->body)[id].is_leaf()) parts.push_back(operators_of((*fused->body)[id].op));
  }
  return join(parts, "+");
}

}  // namespace tenon
