#include "ops/movement/movement.hpp"

#include <algorithm>
#include <utility>

#include <tenon/ops/structural.hpp>

#include "op/lowering.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/movement/open_sizes.hpp"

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

  Size known_total = 0;
  detail::RecycledVector<int> unknown;
  for (int i = 0; i < types.input_count(); ++i) {
    const Dim& dim = types.input(i)[axis];
    if (dim.has_extent()) known_total = known_total + dim.extent();
    if (!dim.has_extent()) unknown.push_back(i);
  }
  const Shape& whole = types.output(0);
  if (unknown.empty()) types.refine_output(0, with_axis(whole, axis, known_total));
  if (unknown.size() == 1 && whole[axis].has_extent()) {
    types.refine_input(unknown[0], with_axis(whole, axis, whole[axis].extent() - known_total));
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
  Size start = 0;
  for (int i = 0; i < node.input_count(); ++i) {
    const Size count = node.input(i).shape()[axis].extent();
    parts.push_back(detail::part_of(node.gradient(), axis, start, count));
    start = start + count;
  }
  return parts;
}

void Split::infer(Inference& types) const {
  require(output_count() == types.output_count(), "it has ", types.output_count(), " outputs but ",
          output_count(), " sizes");
  for (int i = 0; i < 2 * output_count(); ++i) types.same_rank(0, i % output_count());
  const Shape& whole = types.input(0);
  Size total = 0;
  for (int i = 0; i < output_count(); ++i) {
    const Size size = !sizes.empty() ? Size(sizes[i])
                                     : min((whole[axis].extent() + count - 1) / count,
                                           whole[axis].extent() - total);
    types.refine_output(i, with_axis(whole, axis, size));
    total = total + size;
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
    dim = dim.has_extent() ? Dim(sliced_axis(*this, i, dim.extent()).count) : Dim();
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
  node.copy(detail::slice_of(*this, node.input(0)), node.output(0));
}

std::vector<AnyValue> Slice::gradient(const Backward& node) const {
  if (starts.empty()) return {node.gradient()};
  const Shape& x = node.input().shape();
  Unslice adjoint{.axes = detail::resolve_axes(x, axes).slice(0, starts.size())};
  detail::SizeAttribute sizes{"sizes", {}};
  detail::SizeAttribute firsts{"starts", {}};
  for (int i = 0; i < starts.size(); ++i) {
    sizes.values.push_back(x[adjoint.axes[i]].extent());
    const detail::SlicedAxis taken = sliced_axis(*this, i, sizes.values.back());
    firsts.values.push_back(taken.start);
    adjoint.steps.push_back(taken.step);
  }
  const AnyValue spread =
      detail::add_with_sizes(node.graph(), adjoint, {node.gradient()}, {sizes, firsts});
  node.graph().refine(spread.entry(), {{}, x});
  return {spread};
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
  const Ints named = detail::resolve_axes(x.shape(), axes);
  require(starts.empty() || starts.size() == named.size(), "it has ", starts.size(), " starts for ",
          named.size(), " axes");
  detail::SizeAttribute firsts{"starts", {}};
  detail::SizeAttribute ends{"ends", {}};
  for (int i = 0; i < named.size(); ++i) {
    const Size size = like.shape()[named[i]].extent();
    const Size spare = x.shape()[named[i]].extent() - size;
    const Size start = centred ? max(spare, 0) / 2 : Size(starts.empty() ? 0 : starts[i]);
    require(start <= spare, "axis ", named[i], " of ", x.shape(), " has no ", size,
            " positions from ", start);
    firsts.values.push_back(start);
    ends.values.push_back(start + size);
  }
  return detail::add_with_sizes(x.graph(), Slice{.axes = named}, {x}, {firsts, ends});
}

AnyValue SwapAxes::compose(AnyValue x) const {
  Ints order = detail::iota(x.shape().rank());
  std::swap(order[x.shape().axis(first)], order[x.shape().axis(second)]);
  return x.graph().add(Transpose{order}, x);
}

}  // namespace ops

namespace detail {

SlicedAxis sliced_range(const Size& start, const Size& end, std::int64_t step, const Size& size) {
  require(step != 0, "a step cannot be 0");
  // Nothing beyond this can matter, and it leaves room for arithmetic.
  constexpr std::int64_t far = std::int64_t{1} << 60;
  step = std::clamp(step, -far, far);
  const auto position = [&](Size p, std::int64_t low) {
    if (p.is_constant()) p = std::clamp(p.value(), -far, far);
    return min(max(p < 0 ? p + size : p, low), step > 0 ? size : size - 1);
  };
  const Size first = position(start, 0);
  const Size last = position(end, step > 0 ? 0 : -1);
  const Size span = max(step > 0 ? last - first : first - last, 0);
  return {max(first, 0), (span + std::abs(step) - 1) / std::abs(step), step};
}

SlicedAxis sliced_axis(const ops::Slice& op, int i, const Size& size) {
  return sliced_range(op.starts[i], op.ends[i], op.steps.empty() ? 1 : op.steps[i], size);
}

Operand slice_of(const ops::Slice& op, Operand x) {
  const Ints named = resolve_axes(x.shape, op.axes);
  for (int i = 0; i < op.starts.size(); ++i) {
    const auto [start, count, step] = sliced_axis(op, i, x.shape[named[i]]);
    x = sliced(x, named[i], start.value(), count.value(), step);
  }
  return x;
}

Dim remaining_size(const Shape& x, Shape y, int axis, const Ints& copied) {
  y[axis] = 1;
  Shape rest;
  for (int i = 0; i < x.rank(); ++i) {
    if (copied.contains(i)) y[i] = 1;
    if (!copied.contains(i) && !x[i].is(1)) rest.push_back(x[i]);
  }
  if (!y.has_extents() || !is_at_least(y.volume(), 1).value_or(true)) return {};
  if (rest.has_extents()) return rest.volume() / y.volume();
  const auto unknown = std::ranges::find_if_not(rest, &Dim::has_extent);
  const Dim candidate = std::exchange(rest[unknown - rest.begin()], 1);
  return rest.has_extents() && same_size(rest.volume(), y.volume()) ? candidate : Dim();
}

AnyValue part_of(const AnyValue& x, std::int64_t axis, const Size& start, const Size& count) {
  Shape shape = x.shape();
  if (shape[axis].has_extent() && same_size(shape[axis].extent(), count)) return x;
  const AnyValue part = add_with_sizes(x.graph(), ops::Slice{.axes = {axis}}, {x},
                                       {{"starts", {start}}, {"ends", {start + count}}});
  // Inference cannot tell that the positions exist if the sizes depend on data.
  shape[axis] = count;
  if (!count.is_constant()) x.graph().refine(part.entry(), {{}, shape});
  return part;
}

AnyValue fitted_to(const AnyValue& x, std::int64_t axis, const Size& size) {
  const Size missing = size - x.shape()[axis].extent();
  if (missing <= 0) return part_of(x, axis, 0, size);
  return add_with_sizes(x.graph(), ops::Pad{.axes = {axis}}, {x, {}}, {{"pads", {0, missing}}});
}

AnyValue positions_along(Graph& graph, const Shape& shape, int axis, const Size& step) {
  Shape line = Ints::filled(shape.rank(), 1);
  line[axis] = shape[axis];
  return counting(graph, line, step);
}

}  // namespace detail
}  // namespace tenon
