#pragma once

#include <tenon/ops/movement.hpp>
#include <tenon/ops/shaping.hpp>

#include "engine/operand.hpp"

namespace tenon::detail {

/// The positions that a Slice takes from one axis.
struct SlicedAxis {
  Size start;
  Size count;
  std::int64_t step;
};

/// Those of `start:end:step`, on an axis of `size`.
SlicedAxis sliced_range(const Size& start, const Size& end, std::int64_t step, const Size& size);
/// Those of its `i`th start, end and step.
SlicedAxis sliced_axis(const ops::Slice& op, int i, const Size& size);
Operand slice_of(const ops::Slice& op, Operand x);

/// The size of `axis` that gives `y` as many elements as `x`, if that can be told. The `copied`
/// axes are the same in both, so they cancel even if they are unknown.
Dim remaining_size(const Shape& x, Shape y, int axis, const Ints& copied);

/// The first axis whose size a ShapeOf gives, and the one after the last.
std::pair<int, int> axis_range(const ops::ShapeOf& op, int rank);

/// The Slice of `count` positions from `start`, all of which exist.
inline ops::Slice stepping_slice(std::int64_t axis, std::int64_t start, std::int64_t count,
                                 std::int64_t step) {
  if (count == 0) return {{0}, {0}, {axis}};
  if (count == 1) step = 1;
  const std::int64_t end = start + count * step;
  return {{start}, {end < 0 ? std::numeric_limits<std::int64_t>::min() : end}, {axis}, {step}};
}

/// `count` positions of an axis of x, from `start`.
AnyValue part_of(const AnyValue& x, std::int64_t axis, const Size& start, const Size& count);

/// x with an axis cut at its end, or padded there with zeros, to `size`.
AnyValue fitted_to(const AnyValue& x, std::int64_t axis, const Size& size);

/// `step` times the position along one axis of `shape`, as i64 that broadcasts along the others.
AnyValue positions_along(Graph& graph, const Shape& shape, int axis, const Size& step = 1);

/// `numbers` as i64. One that is not from 0 to `most` stops the run.
AnyValue checked_up_to(const AnyValue& numbers, const Size& most);

/// The gradient of x, whose `axis` has `size` positions, from that of Gather{axis}(x, indices).
AnyValue ungather(const AnyValue& gradient, const AnyValue& indices, int axis, const Size& size);

}  // namespace tenon::detail
