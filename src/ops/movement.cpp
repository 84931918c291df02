#include <algorithm>

#include <tenon/ops/movement.hpp>
#include <tenon/ops/structural.hpp>

#include "op/lowering.hpp"

namespace tenon {

template detail::Records detail::records(decltype(ops::movement)&);

namespace ops {
namespace {

using detail::Operand;

/// `like`'s rank, with only `axis` known.
Shape with_axis(const Shape& like, std::int64_t axis, const Dim& dim) {
  Shape shape = Shape::of_rank(like.rank());
  shape[axis] = dim;
  return shape;
}

struct Stride {
  std::int64_t start;
  std::int64_t count;
  std::int64_t step;
};

/// The positions that the `i`th slice takes from an axis of `size`.
Stride stride_of(const Slice& op, int i, std::int64_t size) {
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
  return {start, detail::ceil_div(span, std::abs(step)), step};
}

/// The position of an axis of `size` that position `p` of its endless extension repeats.
std::int64_t source_position(Pad::Mode mode, std::int64_t p, std::int64_t size) {
  const auto modulo = [&](std::int64_t period) { return (p % period + period) % period; };
  if (mode == Pad::Mode::wrap) return modulo(size);
  if (mode == Pad::Mode::edge || size == 1) return std::clamp<std::int64_t>(p, 0, size - 1);
  const std::int64_t phase = modulo(2 * (size - 1));
  return phase < size ? phase : 2 * (size - 1) - phase;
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
    dim = dim.known() ? Dim(stride_of(*this, i, dim.size()).count) : Dim();
  }
  types.refine_output(0, y);
}

void Slice::lower(detail::Lowering& node) const {
  Operand x = node.input(0);
  const Ints named = detail::resolve_axes(x.shape, axes);
  for (int i = 0; i < starts.size(); ++i) {
    const auto [start, count, step] = stride_of(*this, i, x.shape[named[i]]);
    x = sliced(x, named[i], start, count, step);
  }
  node.copy(x, node.output(0));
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

void Pad::infer(Inference& types) const {
  types.same_rank(0, 0);
  const Ints named = detail::resolve_axes(types.input(0), axes);
  require(pads.size() == 2 * named.size(), "it needs ", 2 * named.size(), " pads, got ", pads);
  Shape x = types.output(0);
  Shape y = types.input(0);
  for (int i = 0; i < named.size(); ++i) {
    const std::int64_t growth = detail::checked_add(pads[i], pads[named.size() + i]);
    const auto grown = [&](const Dim& dim, std::int64_t sign) {
      if (growth == 0) return dim;
      const std::int64_t change = detail::checked_multiply(sign, growth);
      return dim.known() ? Dim(detail::checked_add(dim.size(), change)) : Dim();
    };
    x[named[i]] = grown(x[named[i]], -1);
    y[named[i]] = grown(y[named[i]], 1);
  }
  types.refine_output(0, y);
  types.refine_input(0, x);
}

void Pad::lower(detail::Lowering& node) const {
  Operand x = node.input(0);
  const Operand& y = node.output(0);
  const Ints named = detail::resolve_axes(x.shape, axes);

  // Cropping comes first. `inner` is where what is left of x goes.
  Operand inner = y;
  for (int i = 0; i < named.size(); ++i) {
    const std::int64_t size = x.shape[named[i]];
    const std::int64_t front = -std::clamp<std::int64_t>(pads[i], -size, 0);
    const std::int64_t back = -std::clamp<std::int64_t>(pads[named.size() + i], front - size, 0);
    x = sliced(x, named[i], front, size - front - back);
    inner = sliced(inner, named[i], std::max<std::int64_t>(pads[i], 0), x.shape[named[i]]);
  }
  if (mode == Mode::constant) {
    node.copy(node.has_input(1) ? node.input(1) : detail::constant_operand(Tensor(y.dtype, {})), y);
    node.copy(x, inner);
    return;
  }

  require(x.size() > 0, "an empty tensor can only be padded with a constant");
  x = node.staged(x, x.dtype);
  for (int i = 0; i < named.size(); ++i) {
    const auto axis = static_cast<int>(named[i]);
    if (x.shape[axis] == y.shape[axis]) continue;
    std::vector<std::int64_t> positions(y.shape[axis]);
    std::int64_t p = -std::max<std::int64_t>(pads[i], 0);
    for (std::int64_t& position : positions) position = source_position(mode, p++, x.shape[axis]);
    Ints shape = x.shape;
    shape[axis] = y.shape[axis];
    const Operand padded = shape == y.shape ? y : node.temporary(y.dtype, shape);
    node.gather(x, axis, detail::constant_operand(Tensor::of({shape[axis]}, positions)), padded);
    x = padded;
  }
  node.copy(x, y);
}

void Gather::infer(Inference& types) const {
  const Shape& x = types.input(0);
  const int along = x.axis(axis);
  types.refine_output(0, x.slice(0, along) + types.input(1) + x.slice(along + 1, x.rank()));
}

void Gather::lower(detail::Lowering& node) const {
  node.gather(node.input(0), Shape(node.input(0).shape).axis(axis), node.input(1), node.output(0));
}

AnyValue SwapAxes::compose(AnyValue x) const {
  Ints order = detail::iota(x.shape().rank());
  std::swap(order[x.shape().axis(first)], order[x.shape().axis(second)]);
  return x.graph().add(Transpose{order}, x);
}

}  // namespace ops
}  // namespace tenon
