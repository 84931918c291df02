#pragma once

#include <tenon/core/list.hpp>
#include <tenon/core/shape.hpp>

namespace tenon {

/// A reordering of axes, as in NumPy's `transpose`: axis `i` of the result is axis `p[i]` of the
/// source. The identity is a single value that suits every rank.
///
///     Permutation{0, 2, 3, 1}(Ints{8, 3, 32, 64});  // [8,32,64,3]
class Permutation {
 public:
  Permutation() = default;
  /// Throws unless each of 0 ... n-1 appears once.
  explicit Permutation(const Ints& axes);
  Permutation(std::initializer_list<std::int64_t> axes) : Permutation(Ints(axes)) {}

  /// Returns the transpose from [batch, channel, space...] to [batch, space..., channel].
  static Permutation channels_last(int rank);

  /// Returns the transpose between two layouts. Throws unless they have the same axes and blocks.
  static Permutation between(const Layout& from, const Layout& to);

  bool is_identity() const { return axes_.empty(); }
  /// The identity has rank 0.
  int rank() const { return axes_.size(); }
  int operator[](std::int64_t i) const { return static_cast<int>(is_identity() ? i : axes_[i]); }
  /// Throws if the permutation is for another rank.
  Ints axes(int rank) const;

  Permutation inverse() const;
  /// Returns the single transpose that equals this one followed by `next`.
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
