#pragma once

/// Shapes and tensor types, any part of which may still be unknown:
///
///     TensorType images{DType::f32, {"batch", 3, Dim(), Dim()}};
///     images.refine({{}, {8, 3, 224, 224}});  // f32[batch=8,3,224,224]
///
/// One description *admits* another if they do not contradict each other. *Refining* it then adds
/// what the other knows, and returns whether anything was new.

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <tenon/core/dtype.hpp>
#include <tenon/core/layout.hpp>
#include <tenon/core/list.hpp>
#include <tenon/core/recycled.hpp>
#include <tenon/core/size.hpp>

namespace tenon {

/// What is known of one axis: its size, its name, both or neither. Inside `compile` it may instead
/// be an expression in the sizes that the program leaves open.
class Dim {
 public:
  Dim() = default;
  template <std::integral Integer>
  Dim(Integer size) : size_(static_cast<std::int64_t>(size)) {
    require(size_ >= 0, "a dimension cannot be ", size_);
  }
  Dim(const Size& size);
  Dim(const char* name) : Dim(std::string(name)) {}
  Dim(std::string name, std::optional<std::int64_t> size = {});

  /// True if the size is a constant.
  bool known() const { return size_ >= 0; }
  /// Throws unless the size is a constant.
  std::int64_t size() const;
  bool is(std::int64_t size) const;
  std::string_view name() const { return label_ ? label_->name : std::string_view(); }

  /// True if the size is a constant or an expression.
  bool has_extent() const { return known() || expression() != nullptr; }
  /// Returns that, and throws if there is neither.
  Size extent() const;

  /// True if both could describe the same axis.
  bool admits(const Dim& other) const;
  /// Adds what `other` knows, and returns whether anything was new. This must admit `other`.
  bool refine(const Dim& other);

  friend bool operator==(const Dim& a, const Dim& b);

  // Internal.
  const detail::Expression* expression() const {
    return label_ ? label_->expression.get() : nullptr;
  }

 private:
  /// It has one or the other.
  struct Label {
    std::string name;
    std::shared_ptr<const detail::Expression> expression;
  };

  std::int64_t size_ = -1;
  std::shared_ptr<const Label> label_;
};

/// What is known of a tensor's axes. `Shape{}` is a scalar; `Shape::unknown()` has no rank.
class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<Dim> dims);
  Shape(const Ints& sizes) : dims_(sizes.begin(), sizes.end()) {}
  explicit Shape(const std::vector<Dim>& dims);

  static Shape unknown();
  /// Returns a shape of `rank` unknown dimensions.
  static Shape of_rank(int rank);

  bool has_rank() const { return has_rank_; }
  /// Throws if the rank is unknown.
  int rank() const;
  /// True if the rank and every size are known.
  bool is_static() const;
  /// Throws unless the shape is static.
  Ints sizes() const;
  std::int64_t element_count() const { return detail::product(sizes()); }
  /// True if the rank is known, and every axis has an extent.
  bool has_extents() const;
  /// Returns the product of the extents.
  Size volume() const;

  /// Returns an axis as counted from the start; a negative one counts from the end. This and the
  /// subscripts throw if it is out of range.
  int axis(std::int64_t axis) const;
  const Dim& operator[](std::int64_t i) const { return dims_[axis(i)]; }
  Dim& operator[](std::int64_t i) { return dims_[axis(i)]; }

  auto begin() const { return dims_.begin(); }
  auto end() const { return dims_.end(); }
  void push_back(Dim dim);
  Shape slice(int first, int last) const;
  /// Merges the axes between each two `cuts` into one: [2,3,4,5] cut at {1, 2} is [2,3,20].
  Shape merged(const Ints& cuts) const;

  bool admits(const Shape& other) const;
  bool refine(const Shape& other);

  friend Shape operator+(Shape front, const Shape& rest);
  friend bool operator==(const Shape&, const Shape&) = default;

 private:
  detail::RecycledVector<Dim> dims_;
  bool has_rank_ = true;
};

/// Broadcasts two shapes by NumPy's rule. Throws if they are incompatible.
Shape broadcast(const Shape& a, const Shape& b);

/// True if both shapes have extents, and those are equal whatever the inputs are.
bool same_sizes(const Shape& a, const Shape& b);

/// What is known of a tensor.
struct TensorType {
  std::optional<DType> dtype{};
  Shape shape = Shape::unknown();
  /// Optional names for the axes. Refining sets them only where there are none.
  Layout layout{};

  bool is_static() const { return dtype && shape.is_static(); }
  /// Returns the dtype. Throws if it is unknown.
  DType element() const;
  std::int64_t byte_size() const;

  bool admits(const TensorType& other) const;
  bool refine(const TensorType& other);

  friend bool operator==(const TensorType&, const TensorType&) = default;
};

std::string to_string(const Dim& dim);
std::string to_string(const Shape& shape);
std::string to_string(const TensorType& type);

namespace detail {

/// Returns the listed axes of `shape`, counted from its start. An empty list means all of them.
Ints resolve_axes(const Shape& shape, const Ints& axes);

}  // namespace detail
}  // namespace tenon
