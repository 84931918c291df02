#include "ops/movement/movement.hpp"

#include <algorithm>
#include <utility>

#include <tenon/ops/structural.hpp>

#include "op/lowering.hpp"
#include "ops/elementwise/formula.hpp"

namespace tenon {

template detail::Records detail::records(decltype(ops::movement)&);

namespace ops {
namespace {

using detail::Operand;
using detail::sliced_axis;

/// `like`'s rank, with only `axis` known.
Shape with_axis(const Shape& like, std::int64_t axis, const Dim& dim) {
  Shape shape = Shape::of_rank(like.rank());
  shape[axis] = dim;
  return shape;
}

}  // namespace

void Concat::infer(Inference& types) const {
  require(types.input_count() > 0, "it needs at least one input");
  // Twice, so that a rank reaches the inputs before the one that has it.
  for (int i = 0; i < 2 * types.input_count(); ++i) types.same_rank(i % types.input_count(), 0);

  std::int64_t known_total = 0;
  std::vector<int> unknown;
  for (int i = 0; i < types.input_count(); ++i) {
    const Dim& dim = types.input(i)[axis];
    if (dim.known()) known_total = detail::checked_add(known_total, dim.size());
    if (!dim.known()) unknown.push_back(i);
  }
  const Shape& whole = types.output(0);
  if (unknown.empty()) types.refine_output(0, with_axis(whole, axis, known_total));
  if (unknown.size() == 1 && whole[axis].known()) {
    types.refine_input(unknown[0], with_axis(whole, axis, whole[axis].size() - known_total));
  }
}

void Concat::lower(detail::Lowering& node) const {
  const Operand& whole = node.output(0);
  const int along = Shape(whole.shape).axis(axis);
  std::int64_t start = 0;
  for (const Operand& part : node.inputs()) {
    node.copy(part, sliced(whole, along, start, part.shape[along]));
    start += part.shape[along];
  }
}

std::vector<AnyValue> Concat::gradient(const Backward& node) const {
  std::vector<AnyValue> parts;
  std::int64_t start = 0;
  for (int i = 0; i < node.input_count(); ++i) {
    const std::int64_t end = start + node.input(i).shape()[axis].size();
    parts.push_back(node.graph().add(Slice{{start}, {end}, {axis}}, node.gradient()));
    start = end;
  }
  return parts;
}

void Split::infer(Inference& types) const {
  require(output_count() == types.output_count(), "it has ", types.output_count(), " outputs but ",
          output_count(), " sizes");
  for (int i = 0; i < 2 * output_count(); ++i) types.same_rank(0, i % output_count());
  const Shape& whole = types.input(0);
  std::int64_t total = 0;
  for (int i = 0; i < output_count(); ++i) {
    const std::int64_t size = !sizes.empty() ? sizes[i]
                                             : std::min(detail::ceil_div(whole[axis].size(), count),
                                                        whole[axis].size() - total);
    types.refine_output(i, with_axis(whole, axis, size));
    total = detail::checked_add(total, size);
  }
  types.refine_input(0, with_axis(whole, axis, total));
}

void Split::lower(detail::Lowering& node) const {
  const Operand& whole = node.input(0);
  const int along = Shape(whole.shape).axis(axis);
  std::int64_t start = 0;
  for (int i = 0; i < node.output_count(); ++i) {
    const Operand& part = node.output(i);
    node.copy(sliced(whole, along, start, part.shape[along]), part);
    start += part.shape[along];
  }
}

std::vector<AnyValue> Split::gradient(const Backward& node) const {
  std::vector<AnyValue> parts(node.output_count());
  for (int i = 0; i < node.output_count(); ++i) parts[i] = node.gradient(i);
  return {node.graph().add(Concat{axis}, parts)};
}

void Slice::infer(Inference& types) const {
  require(ends.size() == starts.size() && (steps.empty() || steps.size() == starts.size()),
          "starts, ends and steps must have equal lengths");
  types.same_rank(0, 0);
  Shape y = types.input(0);
  const Ints named = detail::resolve_axes(y, axes);
  require(starts.size() <= named.size(), "it has ", starts.size(), " starts for ", named.size(),
          " axes");
  for (int i = 0; i < starts.size(); ++i) {
    Dim& dim = y[named[i]];
    dim = dim.known() ? Dim(sliced_axis(*this, i, dim.size()).count) : Dim();
  }
  types.refine_output(0, y);
}

std::optional<Reach> Slice::reach(const Ports& ports, int axis) const {
  // Exporters write this or more for an open end.
  constexpr std::int64_t endless = std::numeric_limits<std::int32_t>::max();
  const int i = detail::resolve_axes(ports.input(0), axes).find(axis);
  Reach result{.unpadded = [*this](std::int64_t /*dilation*/) -> Op { return *this; }};
  if (i >= starts.size()) return result;
  if (starts[i] < 0 || starts[i] >= endless || ends[i] <= -endless ||
      (ends[i] >= 0 && ends[i] < endless) || (!steps.empty() && steps[i] != 1)) {
    return std::nullopt;
  }
  Slice rest = *this;
  result.before = -std::exchange(rest.starts[i], 0);
  result.after = std::min<std::int64_t>(std::exchange(rest.ends[i], endless), 0);
  result.unpadded = nullptr;
  if (starts.size() > 1) result.unpadded = [rest](std::int64_t /*dilation*/) -> Op { return rest; };
  return result;
}

void Slice::lower(detail::Lowering& node) const {
  Operand x = node.input(0);
  const Ints named = detail::resolve_axes(x.shape, axes);
  for (int i = 0; i < starts.size(); ++i) {
    const auto [start, count, step] = sliced_axis(*this, i, x.shape[named[i]]);
    x = sliced(x, named[i], start, count, step);
  }
  node.copy(x, node.output(0));
}

std::vector<AnyValue> Slice::gradient(const Backward& node) const {
  if (starts.empty()) return {node.gradient()};
  const Ints x = node.input().shape().sizes();
  Unslice adjoint{.axes = detail::resolve_axes(x, axes).slice(0, starts.size())};
  for (int i = 0; i < starts.size(); ++i) {
    const detail::SlicedAxis taken = sliced_axis(*this, i, x[adjoint.axes[i]]);
    adjoint.sizes.push_back(x[adjoint.axes[i]]);
    adjoint.starts.push_back(taken.start);
    adjoint.steps.push_back(taken.step);
  }
  return {node.graph().add(adjoint, node.gradient())};
}

void Unslice::infer(Inference& types) const {
  types.same_rank(0, 0);
  Shape y = types.input(0);
  const Ints named = detail::resolve_axes(y, axes);
  require(sizes.size() == named.size() && starts.size() == named.size() &&
              steps.size() == named.size() && !steps.contains(0),
          "each axis needs a size, a start and a step other than 0");
  for (int i = 0; i < named.size(); ++i) {
    Dim& dim = y[named[i]];
    if (dim.known() && dim.size() > 0) {
      const std::int64_t last =
          detail::checked_add(starts[i], detail::checked_multiply(dim.size() - 1, steps[i]));
      require(last >= 0 && std::max(starts[i], last) < sizes[i], "positions ", starts[i], " to ",
              last, " do not fit an axis of ", sizes[i]);
    }
    dim = sizes[i];
  }
  types.refine_output(0, y);
}

void Unslice::lower(detail::Lowering& node) const {
  const Operand& x = node.input(0);
  Operand y = node.output(0);
  node.copy(detail::constant_operand(Tensor(y.dtype, {})), y);
  const Ints named = detail::resolve_axes(x.shape, axes);
  for (int i = 0; i < named.size(); ++i) {
    y = sliced(y, named[i], starts[i], x.shape[named[i]], steps[i]);
  }
  node.copy(x, y);
}

std::vector<AnyValue> Unslice::gradient(const Backward& node) const {
  const Ints x = node.input().shape().sizes();
  const Ints named = detail::resolve_axes(x, axes);
  AnyValue gradient = node.gradient();
  for (int i = 0; i < named.size(); ++i) {
    const Slice slice = detail::stepping_slice(named[i], starts[i], x[named[i]], steps[i]);
    gradient = node.graph().add(slice, gradient);
  }
  return {gradient};
}

void SliceLike::infer(Inference& types) const {
  types.same_rank(0, 0);
  Shape y = types.input(0);
  for (const std::int64_t axis : detail::resolve_axes(y, axes)) y[axis] = types.input(1)[axis];
  types.refine_output(0, y);
}

AnyValue SliceLike::compose(AnyValue x, AnyValue like) const {
  Slice slice{.axes = detail::resolve_axes(x.shape(), axes)};
  require(starts.empty() || starts.size() == slice.axes.size(), "it has ", starts.size(),
          " starts for ", slice.axes.size(), " axes");
  for (int i = 0; i < slice.axes.size(); ++i) {
    const std::int64_t size = like.shape()[slice.axes[i]].size();
    const std::int64_t spare = x.shape()[slice.axes[i]].size() - size;
    const std::int64_t start = centred ? spare / 2 : starts.empty() ? 0 : starts[i];
    require(start <= spare, "axis ", slice.axes[i], " of ", x.shape(), " has no ", size,
            " positions from ", start);
    slice.starts.push_back(start);
    slice.ends.push_back(start + size);
  }
  return x.graph().add(slice, x);
}

AnyValue SwapAxes::compose(AnyValue x) const {
  Ints order = detail::iota(x.shape().rank());
  std::swap(order[x.shape().axis(first)], order[x.shape().axis(second)]);
  return x.graph().add(Transpose{order}, x);
}

}  // namespace ops

namespace detail {

SlicedAxis sliced_axis(const ops::Slice& op, int i, std::int64_t size) {
  const std::int64_t asked = op.steps.empty() ? 1 : op.steps[i];
  require(asked != 0, "a step cannot be 0");
  if (size == 0) return {0, 0, 1};
  const std::int64_t step = std::clamp(asked, -size, size);
  const auto position = [&](std::int64_t p, std::int64_t low) {
    return std::clamp(p < 0 ? p + size : p, low, step > 0 ? size : size - 1);
  };
  const std::int64_t start = position(op.starts[i], 0);
  const std::int64_t end = position(op.ends[i], step > 0 ? 0 : -1);
  const std::int64_t span = std::max<std::int64_t>(step > 0 ? end - start : start - end, 0);
  return {start, ceil_div(span, std::abs(step)), step};
}

AnyValue part_of(const AnyValue& x, std::int64_t axis, std::int64_t start, std::int64_t count) {
  return x.shape()[axis].is(count) ? x : x.graph().add(stepping_slice(axis, start, count, 1), x);
}

AnyValue fitted_to(const AnyValue& x, std::int64_t axis, std::int64_t size) {
  const std::int64_t missing = size - x.shape()[axis].size();
  return missing > 0 ? x.graph().add(ops::Pad{{0, missing}, {axis}}, x) : part_of(x, axis, 0, size);
}

AnyValue positions_along(Graph& graph, const Ints& shape, int axis, std::int64_t step) {
  Ints line = Ints::filled(shape.size(), 1);
  line[axis] = shape[axis];
  return counting(graph, line, step);
}

}  // namespace detail
}  // namespace tenon
