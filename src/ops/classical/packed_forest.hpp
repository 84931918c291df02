#pragma once

/// The form in which the kernel walks a tree ensemble. Every step is the same, with no branch:
///
///     at += nodes[at].jump + (keys[nodes[at].column] > nodes[at].threshold);
///
/// A row's features are first turned into *keys*, unsigned integers in the same order. A feature
/// has up to two columns of keys, with NaN as the least key and as the greatest, so the choice of a
/// column sends missing values either way. A test of equality or membership becomes a binary
/// search.
///
/// Column 0 is always 0. A leaf reads it and has no jump, so a walk stays there, and the leaf's
/// threshold is free to hold its result.

#include <bit>
#include <cmath>

#include <tenon/ops/classical/models.hpp>

namespace tenon::detail {

template <class Key, class Jump>
struct ForestNode {
  Key threshold;
  std::make_unsigned_t<Jump> column;
  /// To the first of its two children, which are neighbours.
  Jump jump;
};

/// For f32, if the columns and the jumps fit. Twice as many stay in the cache.
using NarrowNode = ForestNode<std::uint32_t, std::int16_t>;
using WideNode = ForestNode<std::uint64_t, std::int32_t>;

template <class T>
using BitsOf = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;

/// Both zeros have one key. No number has the least key or the greatest.
template <std::floating_point T>
BitsOf<T> ordered_key(T value) {
  constexpr BitsOf<T> sign = BitsOf<T>{1} << (8 * sizeof(T) - 1);
  const auto bits = std::bit_cast<BitsOf<T>>(value);
  return bits < sign ? sign + bits : -bits;
}

struct PackedForest {
  /// Throws if the operator's tables are not those of trees. It takes linear time.
  explicit PackedForest(const ops::TreeEnsemble& op);

  struct Column {
    std::int32_t feature;
    /// 0 or -1, which widens to the greatest key.
    std::int32_t missing_key;
  };

  /// Each is a `NarrowNode` or a `WideNode`.
  Tensor nodes;
  bool is_narrow = false;
  /// A leaf's result is its weight if there is one target, and otherwise its number.
  bool holds_weights = false;
  std::vector<std::uint32_t> roots;
  /// From column 1 on.
  std::vector<Column> columns;
  std::int64_t least_features = 0;
  /// The steps of the longest walk.
  std::int64_t depth = 0;
};

}  // namespace tenon::detail
