#include <tenon/ops/linear.hpp>
#include <tenon/ops/operators.hpp>
#include <tenon/ops/shaping.hpp>
#include <tenon/ops/structural.hpp>

#include "op/lowering.hpp"

namespace tenon {

template detail::Records detail::records(decltype(ops::linear)&);

namespace ops {
namespace {

Shape batch_of(const Shape& shape) { return shape.slice(0, std::max(shape.rank() - 2, 0)); }

}  // namespace

void MatMul::infer(Inference& types) const {
  const Shape& a = types.input(0);
  const Shape& b = types.input(1);
  require(a.rank() > 0 && b.rank() > 0, "a scalar is neither a matrix nor a vector");
  const Dim& rows_of_b = b[b.rank() > 1 ? -2 : 0];
  require(a[-1].admits(rows_of_b), "a has ", a[-1], " columns, but b has ", rows_of_b, " rows");
  Shape y = broadcast(batch_of(a), batch_of(b));
  if (a.rank() > 1) y.push_back(a[-2]);
  if (b.rank() > 1) y.push_back(b[-1]);
  types.refine_output(0, y);
}

AxisMap MatMul::axis_map(const Ports& ports) const {
  AxisMap map;
  const int a_batch = batch_of(ports.input(0)).rank();
  const int b_batch = batch_of(ports.input(1)).rank();
  const int shared = std::min(a_batch, b_batch);
  const Ints own = map.add(AxisRole::mapped, std::max(a_batch, b_batch) - shared);
  const Ints batch = own + map.add(AxisRole::broadcast, shared);
  const Ints m = map.add(AxisRole::mapped, ports.input(0).rank() > 1 ? 1 : 0);
  const Ints n = map.add(AxisRole::mapped, ports.input(1).rank() > 1 ? 1 : 0);
  const Ints k = map.add(AxisRole::reduced);
  const auto last = [&](int count) { return batch.slice(batch.size() - count, batch.size()); };
  map.inputs = {last(a_batch) + m + k, last(b_batch) + k + n};
  map.outputs = {batch + m + n};
  return map;
}

void MatMul::lower(detail::Lowering& node) const {
  using detail::Operand;
  Operand a = node.staged(node.input(0));
  Operand b = node.staged(node.input(1));
  if (a.shape.size() == 1) a = reshaped(a, Ints{1} + a.shape);
  if (b.shape.size() == 1) b = reshaped(b, b.shape + Ints{1});
  const Ints batch = broadcast(batch_of(a.shape), batch_of(b.shape)).sizes();
  const std::int64_t m = a.shape[a.shape.size() - 2];
  const std::int64_t k = a.shape.back();
  const std::int64_t n = b.shape.back();
  node.write_staged(node.output(0), [&](const Operand& y) {
    node.emit(detail::MatMulCall{broadcast_to(a, batch + Ints{m, k}),
                                 broadcast_to(b, batch + Ints{k, n}),
                                 reshaped(y, batch + Ints{m, n})});
  });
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
  const AnyValue product = g.add(MatMul{}, x, g.add(Transpose{{1, 0}}, weight));
  return bias ? product + bias : product;
}

AnyValue Gemm::compose(AnyValue a, AnyValue b, AnyValue c) const {
  Graph& g = a.graph();
  if (transpose_a) a = g.add(Transpose{{1, 0}}, a);
  if (transpose_b) b = g.add(Transpose{{1, 0}}, b);
  AnyValue product = g.add(MatMul{}, a, b);
  if (alpha != 1) product = product * alpha;
  if (!c || beta == 0) return product;
  const AnyValue sum = product + (beta == 1 ? c : c * beta);
  require(sum.shape().admits(product.shape()), "c must broadcast to ", product.shape());
  return sum;
}

}  // namespace ops
}  // namespace tenon
