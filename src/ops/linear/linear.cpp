#include <tenon/graph/rule.hpp>
#include <tenon/ops/linear.hpp>
#include <tenon/ops/operators.hpp>
#include <tenon/ops/shaping.hpp>
#include <tenon/ops/structural.hpp>

#include "ops/linear/contraction.hpp"

namespace tenon {

template detail::Records detail::records(decltype(ops::linear)&);

namespace ops {
namespace {

Shape batch_of(const Shape& shape) { return shape.slice(0, std::max(shape.rank() - 2, 0)); }

/// A Shape or a list of labels, with the last two swapped if `transposes` and it has two.
template <class Axes>
Axes oriented(Axes axes, bool transposes) {
  const auto rank = axes.end() - axes.begin();
  if (transposes && rank > 1) std::swap(axes[rank - 2], axes[rank - 1]);
  return axes;
}

AxisMap axes_of(const MatMul& op, const Shape& a, const Shape& b) {
  AxisMap map;
  const int a_batch = batch_of(a).rank();
  const int b_batch = batch_of(b).rank();
  const int shared = std::min(a_batch, b_batch);
  const Ints own = map.add(AxisRole::mapped, std::max(a_batch, b_batch) - shared);
  const Ints batch = own + map.add(AxisRole::broadcast, shared);
  const Ints m = map.add(AxisRole::mapped, a.rank() > 1 ? 1 : 0);
  const Ints n = map.add(AxisRole::mapped, b.rank() > 1 ? 1 : 0);
  const Ints k = map.add(AxisRole::reduced);
  const auto last = [&](int count) { return batch.slice(batch.size() - count, batch.size()); };
  map.inputs = {oriented(last(a_batch) + m + k, op.transpose_a),
                oriented(last(b_batch) + k + n, op.transpose_b)};
  map.outputs = {batch + m + n};
  return map;
}

detail::Subscripts subscripts_of(const MatMul& op, const Shape& a, const Shape& b) {
  const AxisMap map = axes_of(op, a, b);
  return {map.inputs, map.outputs[0]};
}

/// Whether "swapped" transposes matrices while the model runs.
bool swaps_last_axes(const Match& m) {
  const int rank = m["swapped"].shape().rank();
  return rank > 1 && !m["swapped"].node().is_constant &&
         m.op<Transpose>("swapped").permutation(rank).axes(rank) ==
             oriented(detail::iota(rank), true);
}

template <bool MatMul::* Flag>
AnyValue absorb_transpose(const Match& m) {
  MatMul op = m.op<MatMul>("product");
  op.*Flag = !(op.*Flag);
  const AnyValue product = m.graph().add(op, m["a"], m["b"]);
  m.graph().rename(product.entry().node, m["product"].node().name);
  return product;
}

}  // namespace

void MatMul::infer(Inference& types) const {
  require(types.input(0).rank() > 0 && types.input(1).rank() > 0,
          "a scalar is neither a matrix nor a vector");
  const Shape a = oriented(types.input(0), transpose_a);
  const Shape b = oriented(types.input(1), transpose_b);
  const Dim& rows_of_b = b[b.rank() > 1 ? -2 : 0];
  require(a[-1].admits(rows_of_b), "a has ", a[-1], " columns, but b has ", rows_of_b, " rows");
  Shape y = broadcast(batch_of(a), batch_of(b));
  if (a.rank() > 1) y.push_back(a[-2]);
  if (b.rank() > 1) y.push_back(b[-1]);
  types.refine_output(0, y);
}

AxisMap MatMul::axis_map(const Ports& ports) const {
  return axes_of(*this, ports.input(0), ports.input(1));
}

void MatMul::lower(detail::Lowering& node) const {
  lower_contraction(subscripts_of(*this, node.input(0).shape, node.input(1).shape), node);
}

std::vector<AnyValue> MatMul::gradient(const Backward& node) const {
  return contraction_gradient(subscripts_of(*this, node.input(0).shape(), node.input(1).shape()),
                              node);
}

std::vector<Rule> MatMul::rules() {
  const auto swapped = [](const char* x) {
    return Pattern::of<Transpose>(x).shared().named("swapped");
  };
  return {{.name = "absorb-transpose-of-a",
           .pattern = Pattern::of<MatMul>(swapped("a"), "b").named("product"),
           .when = swaps_last_axes,
           .replace = absorb_transpose<&MatMul::transpose_a>},
          {.name = "absorb-transpose-of-b",
           .pattern = Pattern::of<MatMul>("a", swapped("b")).named("product"),
           .when = swaps_last_axes,
           .replace = absorb_transpose<&MatMul::transpose_b>}};
}

void Dense::infer(Inference& types) const {
  types.refine_input(1, {units, Dim()});
  if (has_bias) types.refine_input(2, {units});
  if (flatten) types.refine_output(0, {Dim(), units});
  if (!flatten) types.same_rank(0, 0);

  Shape x = types.input(0);
  const Dim features = flatten ? x.merged({1})[1] : x[-1];
  require(features.admits(types.input(1)[1]), "the weight expects ", types.input(1)[1],
          " features, got ", features);
  types.refine_input(1, {units, features});
  const int batch_rank = flatten ? 1 : x.rank() - 1;
  types.refine_output(0, x.slice(0, batch_rank) + Shape{units});
  for (int i = 0; i < batch_rank; ++i) x[i] = types.output(0)[i];
  if (x.rank() == batch_rank + 1) x[-1] = types.input(1)[1];
  types.refine_input(0, x);
}

AnyValue Dense::compose(AnyValue x, AnyValue weight, AnyValue bias) const {
  Graph& g = x.graph();
  if (flatten && x.shape().rank() != 2) x = g.add(Flatten{}, x);
  const AnyValue product = g.add(MatMul{.transpose_b = true}, x, weight);
  return bias ? product + bias : product;
}

AnyValue Gemm::compose(AnyValue a, AnyValue b, AnyValue c) const {
  AnyValue product = a.graph().add(MatMul{transpose_a, transpose_b}, a, b);
  if (alpha != 1) product = product * alpha;
  if (!c || beta == 0) return product;
  const AnyValue sum = product + (beta == 1 ? c : c * beta);
  require(sum.shape().admits(product.shape()), "c must broadcast to ", product.shape());
  return sum;
}

}  // namespace ops
}  // namespace tenon
