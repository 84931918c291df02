#pragma once

/// What a name in an ONNX model stands for while it is imported.
///
/// Graphs know only tensors of numbers. Any other value is a small tree with such tensors as its
/// leaves, much like a column in Apache Arrow. An optional list of two strings might be:
///
///     optional ─┬─ %is_present
///               └─ sequence ─┬─ strings ── %spans_0, %characters_0
///                            └─ strings ── %spans_1, %characters_1
///
/// `values/trees.hpp` has the functions that make and read these.

#include <tenon/graph/value.hpp>

namespace tenon::detail::onnx {

struct ValueTree {
  /// Each says what its parts are. An *array* is a `tensor` or `strings`.
  enum class Kind : std::uint8_t {
    /// None: it is a leaf.
    tensor,
    /// The spans and the characters, as `ops/values/strings.hpp` describes.
    strings,
    /// A bool scalar, and a value that means nothing unless that is true.
    optional,
    /// Two arrays of one axis: the keys and the values.
    map,
    /// A sequence of maps with the same keys: an array of those, and one with a row for each map.
    map_rows,
    /// Any number of *runs* of elements. A run is an array, which is one element, or one of the
    /// next two. So appending to a sequence adds no node.
    sequence,
    /// An array whose slices along `axis` are the elements.
    stack,
    /// A table and an array of one axis, as `ops/values/sequences.hpp` describes.
    packed
  };

  ValueTree() = default;
  ValueTree(AnyValue leaf) : tensor(std::move(leaf)) {}
  ValueTree(Kind of, std::vector<ValueTree> own) : kind(of), parts(std::move(own)) {}

  /// False for an input that was left out.
  explicit operator bool() const { return kind != Kind::tensor || static_cast<bool>(tensor); }

  Kind kind = Kind::tensor;
  AnyValue tensor;
  std::vector<ValueTree> parts;
  /// The type of a sequence's elements, which is empty for strings.
  std::optional<DType> dtype;
  /// What is known of the shape of every element of a packed run.
  Shape shape = Shape::unknown();
  /// Of a stack.
  std::int64_t axis = 0;
};

using Trees = std::vector<ValueTree>;

/// Calls `visit` on each tensor of a tree, which may be `const`.
template <class Tree, class Visit>
void for_each_leaf(Tree& tree, const Visit& visit) {
  if (tree.tensor) visit(tree.tensor);
  for (Tree& part : tree.parts) for_each_leaf(part, visit);
}

std::vector<AnyValue> leaves_of(const Trees& trees);

}  // namespace tenon::detail::onnx
