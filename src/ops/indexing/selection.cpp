#include <tenon/ops/movement.hpp>
#include <tenon/ops/reduction.hpp>
#include <tenon/ops/selection.hpp>
#include <tenon/ops/shaping.hpp>

#include "ops/elementwise/formula.hpp"
#include "ops/movement/open_sizes.hpp"

namespace tenon {

template detail::Records detail::records(decltype(ops::selection)&);

namespace ops {
namespace {

/// `op` on x, with an attribute that is only known in a run and decides the size of the first axis.
AnyValue sized_by(const AnyValue& count, const Op& op, std::string_view attribute,
                  const AnyValue& x) {
  Graph& graph = x.graph();
  const Entry y{graph.add_node(op.deferring(attribute), {x, count})};
  graph.refine(y, {{}, Shape{Dim()} + x.shape().slice(1, x.shape().rank())});
  return graph.value(y);
}

AnyValue first_rows(const AnyValue& count, const AnyValue& x) {
  return sized_by(count, Slice{.starts = {0}}, "ends", x);
}

/// Where a vector of bool is true.
AnyValue true_positions(const AnyValue& mask) {
  const AnyValue count = mask.graph().add(ReduceSum{}, detail::cast(mask, DType::i64));
  return sized_by(count, ArgSort{.descending = true}, "count", mask);
}

AnyValue swapped(const AnyValue& x, int first, int second) {
  Ints order = detail::iota(x.shape().rank());
  std::swap(order[first], order[second]);
  return detail::transpose(x, order);
}

}  // namespace

std::vector<AnyValue> TopK::compose(AnyValue x) const {
  Graph& graph = x.graph();
  const int along = x.shape().axis(axis);
  const int last = x.shape().rank() - 1;
  const AnyValue order = graph.add(ArgSort{k, largest}, swapped(x, along, last));
  const AnyValue positions = swapped(order, along, last);
  const AnyValue table = swapped(graph.add(Unsqueeze{{0}}, x), 0, along + 1);
  return {graph.add(Pick{}, table, positions), positions};
}

void NonZero::infer(Inference& types) const {
  types.refine_output(0, {types.input(0).rank(), Dim()});
}

AnyValue NonZero::compose(AnyValue x) const {
  Graph& graph = x.graph();
  const Shape& shape = x.shape();
  std::vector<Size> sizes;
  std::vector<Size> strides;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    sizes.push_back(shape[axis].extent());
    strides.push_back(shape.slice(axis + 1, shape.rank()).volume());
  }
  const auto column = [&](const std::vector<Size>& values) {
    return detail::sizes_value(graph, values, {shape.rank(), 1});
  };
  const AnyValue mask = detail::reshape(detail::cast(x, DType::boolean), {shape.volume()});
  const auto index = [](auto position, auto stride, auto size) {
    return position / stride - position / stride / size * size;
  };
  return detail::formula(index, true_positions(mask), column(strides), column(sizes));
}

AnyValue Compress::compose(AnyValue x, AnyValue keep) const {
  return x.graph().add(Gather{axis}, x, true_positions(keep));
}

std::vector<AnyValue> Unique::compose(AnyValue x) const {
  Graph& graph = x.graph();
  const AnyValue rows = graph.add(Flatten{1}, detail::move_axis(x, axis, 0));
  const auto [padded_firsts, labels, counts, distinct] = graph.add(UniquePadded{sorted}, rows);
  const AnyValue firsts = first_rows(distinct, padded_firsts);
  return {graph.add(Gather{axis}, x, firsts), firsts, labels, first_rows(distinct, counts)};
}

AnyValue NonMaxSuppression::compose(AnyValue boxes, AnyValue scores) const {
  const NonMaxSuppressionPadded padded{limit, max_overlap, score_threshold, centred};
  const auto [kept, count] = boxes.graph().add(padded, boxes, scores);
  return first_rows(count, kept);
}

}  // namespace ops
}  // namespace tenon
