#pragma once

#include <tenon/core/list.hpp>
#include <tenon/core/shape.hpp>

namespace tenon {

/// A reordering of axes: axis `i` of the result is axis `p[i]` of the source.
/// The identity is one value that suits every rank.
class Permutation {
 public:
  Permutation() = default;
  /// Throws unless each of 0 ... n-1 appears once.
  explicit Permutation(const Ints& axes);
  Permutation(std::initializer_list<std::int64_t> axes) : Permutation(Ints(axes)) {}

  /// From batch, channel, space... to batch, space..., channel.
  static Permutation channels_last(int rank);

  /// The transpose from one layout to another. Throws unless they have the same axes and blocks.
  static Permutation between(const Layout& from, const Layout& to);

  bool is_identity() const { return axes_.empty(); }
  /// 0 for the identity.
  int rank() const { return axes_.size(); }
  int operator[](std::int64_t i) const { return static_cast<int>(is_identity() ? i : axes_[i]); }
  /// Throws if the permutation is for another rank.
  Ints axes(int rank) const;

  Permutation inverse() const;
  /// The one transpose that equals this transpose followed by `next`.
  Permutation then(const Permutation& next) const;

  Ints operator()(const Ints& values) const;
  Shape operator()(const Shape& shape) const;
  Layout operator()(const Layout& layout) const;

  friend bool operator==(const Permutation&, const Permutation&) = default;
  friend std::string to_string(const Permutation& p) { return to_string(p.axes_); }

 private:
  Ints axes_;
};

}  // namespace tenon
