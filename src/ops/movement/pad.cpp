#include <algorithm>
#include <utility>

#include "op/lowering.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/movement/movement.hpp"
#include "ops/movement/open_sizes.hpp"

namespace tenon::ops {
namespace {

using detail::Operand;

/// The position of an axis of `size` that position `p` of its endless extension repeats.
std::int64_t source_position(Pad::Mode mode, std::int64_t p, std::int64_t size) {
  const auto modulo = [&](std::int64_t period) { return (p % period + period) % period; };
  if (mode == Pad::Mode::wrap) return modulo(size);
  if (mode == Pad::Mode::edge || size == 1) return std::clamp<std::int64_t>(p, 0, size - 1);
  const std::int64_t phase = modulo(2 * (size - 1));
  return phase < size ? phase : 2 * (size - 1) - phase;
}

/// What cropping leaves of an axis of `size`.
struct Kept {
  Size start;
  Size count;

  Kept(const Size& size, std::int64_t before, std::int64_t after)
      : start(before < 0 ? min(Size(0) - before, size) : 0),
        count(after < 0 ? max(size - start + after, 0) : size - start) {}
};

/// For each of `padded` positions, the one of the `kept` that it repeats.
Tensor sources(const Limits& limits, Pad::Mode mode, std::int64_t before, std::int64_t kept,
               std::int64_t padded) {
  Tensor positions = detail::counting(limits, {padded});
  for (std::int64_t& p : positions.values<std::int64_t>()) {
    p = source_position(mode, p - std::max<std::int64_t>(before, 0), kept);
  }
  return positions;
}

}  // namespace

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
      return dim.has_extent() ? Dim(dim.extent() + Size(sign) * growth) : Dim();
    };
    x[named[i]] = grown(x[named[i]], -1);
    y[named[i]] = grown(y[named[i]], 1);
  }
  types.refine_output(0, y);
  types.refine_input(0, x);
}

std::optional<Reach> Pad::reach(const Ports& ports, int axis) const {
  const Ints named = detail::resolve_axes(ports.input(0), axes);
  const int i = named.find(axis);
  Pad rest = *this;
  Reach result{.before = std::exchange(rest.pads[i], 0),
               .after = std::exchange(rest.pads[named.size() + i], 0)};
  if (mode == Mode::constant) result.fill = 0;
  if (mode == Mode::constant && ports.has_input(1)) result.fill_input = 1;
  if (std::ranges::count(rest.pads, 0) < rest.pads.size()) {
    result.unpadded = [rest](std::int64_t /*dilation*/) -> Op { return rest; };
  }
  return result;
}

void Pad::lower(detail::Lowering& node) const {
  Operand x = node.input(0);
  const Operand& y = node.output(0);
  const Ints named = detail::resolve_axes(x.shape, axes);

  // Cropping comes first. `inner` is where what is left of x goes.
  Operand inner = y;
  for (int i = 0; i < named.size(); ++i) {
    const Kept kept(x.shape[named[i]], pads[i], pads[named.size() + i]);
    x = sliced(x, named[i], kept.start.value(), kept.count.value());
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
    const Tensor positions = sources(node.limits(), mode, pads[i], x.shape[axis], y.shape[axis]);
    Ints shape = x.shape;
    shape[axis] = y.shape[axis];
    const Operand padded = shape == y.shape ? y : node.temporary(y.dtype, shape);
    node.gather(x, axis, detail::constant_operand(positions), padded);
    x = padded;
  }
  node.copy(x, y);
}

std::vector<AnyValue> Pad::gradient(const Backward& node) const {
  Graph& g = node.graph();
  const Shape& x = node.input().shape();
  const Ints named = detail::resolve_axes(x, axes);
  AnyValue gradient = node.gradient();
  for (int i = 0; i < named.size(); ++i) {
    const auto axis = static_cast<int>(named[i]);
    const std::int64_t before = pads[i];
    const std::int64_t after = pads[named.size() + i];
    if (before == 0 && after == 0) continue;
    const Size size = x[axis].extent();
    const Kept kept(size, before, after);
    if (mode != Mode::constant && !same_size(kept.count, 0)) {
      // Padding the positions themselves tells which one each element repeats.
      const Pad line{.pads = {before, after}, .mode = mode};
      gradient = detail::ungather(gradient, g.add(line, detail::counting(g, {size})), axis, size);
      continue;
    }
    gradient = detail::part_of(gradient, axis, std::max<std::int64_t>(before, 0), kept.count);
    if (same_size(kept.count, size)) continue;
    gradient = detail::add_with_sizes(g, Pad{.axes = {axis}}, {gradient, {}},
                                      {{"pads", {kept.start, size - kept.start - kept.count}}});
  }
  std::vector<AnyValue> gradients(node.input_count());
  gradients[0] = gradient;
  if (node.wants(1) && mode == Mode::constant) {
    const AnyValue inside = detail::full(g, {DType::boolean, x}, 1);
    const auto border = [](auto all, auto is_inside) { return math::where(is_inside, 0, all); };
    gradients[1] = detail::formula(border, node.gradient(), g.add(*this, inside));
  }
  return gradients;
}

}  // namespace tenon::ops
