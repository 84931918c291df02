#pragma once

#include <algorithm>
#include <cstdlib>

#include "engine/calls.hpp"

namespace tenon::detail::kernels {

/// An axis of two views, with its stride in each.
struct JointAxis {
  std::int64_t size = 1;
  std::int64_t first = 0;
  std::int64_t second = 0;
};

/// The same walk over as few axes as describe it, and at least one. The outermost comes first.
[[gnu::cold]] inline RecycledVector<JointAxis> merged(const RecycledVector<JointAxis>& axes) {
  RecycledVector<JointAxis> result(1);
  for (const JointAxis& axis : axes) {
    if (axis.size == 1) continue;
    JointAxis& outer = result.back();
    if (outer.size == 1 ||
        (outer.first == axis.size * axis.first && outer.second == axis.size * axis.second)) {
      outer = {outer.size * axis.size, axis.first, axis.second};
    } else {
      result.push_back(axis);
    }
  }
  return result;
}

/// From the source to the target, in bytes, and in the order that writes memory forwards.
[[gnu::cold]] inline RecycledVector<JointAxis> copy_axes(const CopyCall& call) {
  const int bytes = size_of(call.to.dtype);
  RecycledVector<JointAxis> axes;
  for (int i = 0; i < call.to.shape.size(); ++i) {
    axes.push_back({call.to.shape[i], call.from.strides[i] * bytes, call.to.strides[i] * bytes});
  }
  std::ranges::sort(axes, std::greater{},
                    [](const JointAxis& axis) { return std::abs(axis.second); });
  return merged(axes);
}

}  // namespace tenon::detail::kernels
