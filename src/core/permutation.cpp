#include <algorithm>

#include <tenon/core/permutation.hpp>

namespace tenon {

Permutation::Permutation(const Ints& axes) {
  const Ints identity = detail::iota(axes.size());
  require(std::ranges::is_permutation(axes, identity), axes, " is not a permutation");
  if (axes != identity) axes_ = axes;
}

Permutation Permutation::channels_last(int rank) {
  Ints axes = detail::iota(rank);
  if (rank > 2) std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  return Permutation(axes);
}

Permutation Permutation::between(const Layout& from, const Layout& to) {
  require(std::ranges::is_permutation(from, to), "no transpose takes layout ", from, " to ", to);
  Ints axes;
  for (const Layout::Axis& axis : to) axes.push_back(std::ranges::find(from, axis) - from.begin());
  return Permutation(axes);
}

Layout Permutation::operator()(const Layout& layout) const {
  if (!layout.defined()) return layout;
  std::vector<Layout::Axis> moved;
  for (const std::int64_t axis : axes(layout.rank()))
    moved.push_back(layout[static_cast<int>(axis)]);
  return Layout(moved);
}

Ints Permutation::axes(int rank) const {
  if (is_identity()) return detail::iota(rank);
  require(axes_.size() == rank, "permutation ", axes_, " does not suit rank ", rank);
  return axes_;
}

Permutation Permutation::inverse() const {
  Permutation result = *this;
  for (int i = 0; i < axes_.size(); ++i) result.axes_[axes_[i]] = i;
  return result;
}

Permutation Permutation::then(const Permutation& next) const {
  return is_identity() ? next : Permutation(next(axes_));
}

Ints Permutation::operator()(const Ints& values) const {
  Ints result;
  for (const std::int64_t axis : axes(values.size())) result.push_back(values[axis]);
  return result;
}

Shape Permutation::operator()(const Shape& shape) const {
  if (is_identity()) return shape;
  if (!shape.has_rank()) return Shape::of_rank(axes_.size());
  Shape result;
  for (const std::int64_t axis : axes(shape.rank())) result.push_back(shape[axis]);
  return result;
}

}  // namespace tenon
