#include <algorithm>

#include <tenon/core/shape.hpp>

#include "core/printable.hpp"
#include "core/size_table.hpp"

namespace tenon {
namespace {

void check_rank(std::size_t rank) {
  require(rank <= max_rank, "a tensor has at most ", max_rank, " axes, not ", rank);
}

/// Nothing if the two do not broadcast.
std::optional<Dim> broadcast(Dim a, const Dim& b) {
  if (a.is(1) != b.is(1)) return a.is(1) ? b : a;
  if (!a.admits(b)) {
    if (is_equal(a.extent(), 1).value_or(false)) return b;
    return is_equal(b.extent(), 1).value_or(false) ? std::optional(a) : std::nullopt;
  }
  if (a.known() && b.known()) a.refine(b);
  // An unknown size may be 1, so its name cannot pass to the result.
  if (a.known() || b.known()) return a.known() ? a : b;
  if (a.has_extent() && b.has_extent()) return detail::broadcast_size(a.extent(), b.extent());
  return a == b ? a : Dim();
}

}  // namespace

Dim::Dim(const Size& size) {
  if (size.is_constant()) {
    *this = size.value();
    return;
  }
  require(is_at_least(size, 0).value_or(true), "a dimension cannot be ", size,
          ", which is negative");
  label_ = std::make_shared<const Label>(Label{{}, size.expression()});
}

Dim::Dim(std::string name, std::optional<std::int64_t> size) : size_(size ? Dim(*size).size_ : -1) {
  if (!name.empty()) label_ = std::make_shared<const Label>(Label{std::move(name), {}});
}

std::int64_t Dim::size() const { return known() ? size_ : extent().value(); }

bool Dim::is(std::int64_t size) const {
  return known() ? size_ == size : has_extent() && same_size(extent(), size);
}

Size Dim::extent() const {
  if (!has_extent()) throw NotKnown("the size of dimension " + to_string(*this) + " is not known");
  return known() ? Size(size_) : Size(label_->expression);
}

bool Dim::admits(const Dim& other) const {
  if (known() && other.known()) return size_ == other.size_;
  if (!has_extent() || !other.has_extent() || label_ == other.label_) return true;
  return is_equal(extent(), other.extent()).value_or(true);
}

bool Dim::refine(const Dim& other) {
  if (expression() != nullptr || other.expression() != nullptr) {
    const bool learns = !has_extent() || (other.known() && is(other.size_));
    if (learns) *this = other;
    return learns;
  }
  const bool learns_size = !known() && other.known();
  const bool learns_name = !label_ && other.label_;
  if (learns_size) size_ = other.size_;
  if (learns_name) label_ = other.label_;
  return learns_size || learns_name;
}

bool operator==(const Dim& a, const Dim& b) {
  if (a.expression() == nullptr && b.expression() == nullptr) {
    return a.size_ == b.size_ && a.name() == b.name();
  }
  return a.has_extent() && b.has_extent() && same_size(a.extent(), b.extent());
}

Shape::Shape(std::initializer_list<Dim> dims) : dims_(dims) { check_rank(dims_.size()); }
Shape::Shape(const std::vector<Dim>& dims) : dims_(dims) { check_rank(dims_.size()); }

Shape Shape::unknown() {
  Shape shape;
  shape.has_rank_ = false;
  return shape;
}

Shape Shape::of_rank(int rank) {
  check_rank(rank);
  Shape shape;
  shape.dims_.resize(rank);
  return shape;
}

int Shape::rank() const {
  if (!has_rank_) throw NotKnown("the rank of a tensor is not known");
  return static_cast<int>(dims_.size());
}

bool Shape::is_static() const { return has_rank_ && std::ranges::all_of(dims_, &Dim::known); }

Ints Shape::sizes() const {
  if (!is_static()) throw NotKnown("shape " + to_string(*this) + " is not fully known");
  Ints sizes;
  for (const Dim& dim : dims_) sizes.push_back(dim.size());
  return sizes;
}

bool Shape::has_extents() const {
  return has_rank_ && std::ranges::all_of(dims_, &Dim::has_extent);
}

Size Shape::volume() const {
  Size product = 1;
  for (int i = 0; i < rank(); ++i) product = product * dims_[i].extent();
  return product;
}

int Shape::axis(std::int64_t axis) const {
  require(axis >= -rank() && axis < rank(), "axis ", axis, " is out of range for rank ", rank());
  return static_cast<int>(axis < 0 ? axis + rank() : axis);
}

void Shape::push_back(Dim dim) {
  check_rank(rank() + 1);
  // Most shapes are built one axis at a time, and have few.
  if (dims_.empty()) dims_.reserve(4);
  dims_.push_back(std::move(dim));
}

Shape Shape::slice(int first, int last) const {
  require(first >= 0 && first <= last && last <= rank(), "shape ", *this, " has no axes ", first,
          " to ", last);
  Shape part;
  part.dims_.assign(begin() + first, begin() + last);
  return part;
}

[[gnu::cold]] Shape Shape::merged(const Ints& cuts) const {
  const auto counts = [](const Dim& dim) { return !dim.is(1); };
  Shape result;
  int first = 0;
  for (const std::int64_t last : cuts + Ints{rank()}) {
    const Shape part = slice(first, static_cast<int>(last));
    // A merged axis keeps a name if all the others in its part have size 1.
    if (part.rank() == 1) {
      result.push_back(part[0]);
    } else if (std::ranges::count_if(part, counts) == 1) {
      result.push_back(*std::ranges::find_if(part, counts));
    } else {
      result.push_back(part.has_extents() ? Dim(part.volume()) : Dim());
    }
    first = static_cast<int>(last);
  }
  return result;
}

bool Shape::admits(const Shape& other) const {
  return !has_rank_ || !other.has_rank_ || std::ranges::equal(dims_, other.dims_, &Dim::admits);
}

bool Shape::refine(const Shape& other) {
  if (!other.has_rank_) return false;
  if (!has_rank_) {
    *this = other;
    return true;
  }
  bool learnt = false;
  for (std::size_t i = 0; i < dims_.size(); ++i) learnt |= dims_[i].refine(other.dims_[i]);
  return learnt;
}

Shape operator+(Shape front, const Shape& rest) {
  if (!front.has_rank_ || !rest.has_rank_) return Shape::unknown();
  for (const Dim& dim : rest) front.push_back(dim);
  return front;
}

Shape broadcast(const Shape& a, const Shape& b) {
  if (!a.has_rank() || !b.has_rank()) return Shape::unknown();
  Shape result = a.rank() >= b.rank() ? a : b;
  for (int i = -std::min(a.rank(), b.rank()); i < 0; ++i) {
    const std::optional<Dim> both = broadcast(a[i], b[i]);
    if (!both) fail("shapes ", a, " and ", b, " do not broadcast");
    result[i] = *both;
  }
  return result;
}

bool same_sizes(const Shape& a, const Shape& b) {
  const auto same = [](const Dim& x, const Dim& y) { return same_size(x.extent(), y.extent()); };
  return a.has_extents() && b.has_extents() && std::ranges::equal(a, b, same);
}

DType TensorType::element() const {
  if (!dtype) throw NotKnown("the element type of a tensor is not known");
  return *dtype;
}

std::int64_t TensorType::byte_size() const {
  return detail::checked_multiply(shape.element_count(), size_of(element()));
}

bool TensorType::admits(const TensorType& other) const {
  const auto suits = [](const Layout& names, const Shape& axes) {
    return !names.defined() || !axes.has_rank() || names.rank() == axes.rank();
  };
  return (!dtype || !other.dtype || dtype == other.dtype) && shape.admits(other.shape) &&
         suits(layout, other.shape) && suits(other.layout, shape);
}

bool TensorType::refine(const TensorType& other) {
  const bool learns_dtype = !dtype && other.dtype;
  if (learns_dtype) dtype = other.dtype;
  const bool learns_layout = !layout.defined() && other.layout.defined();
  if (learns_layout) layout = other.layout;
  return shape.refine(other.shape) || learns_dtype || learns_layout;
}

[[gnu::cold]] std::string to_string(const Dim& dim) {
  if (dim.expression() != nullptr) return to_string(dim.extent());
  const std::string name = detail::printable(dim.name());
  if (!dim.known()) return name.empty() ? "?" : name;
  return detail::concat(name, name.empty() ? "" : "=", dim.size());
}

[[gnu::cold]] std::string to_string(const Shape& shape) {
  return shape.has_rank() ? "[" + detail::join(shape, ",") + "]" : "[...]";
}

[[gnu::cold]] std::string to_string(const TensorType& type) {
  return (type.dtype ? to_string(*type.dtype) : "") + to_string(type.shape) +
         to_string(type.layout);
}

Ints detail::resolve_axes(const Shape& shape, const Ints& axes) {
  if (axes.empty()) return iota(shape.rank());
  Ints resolved;
  for (const std::int64_t axis : axes) {
    require(!resolved.contains(shape.axis(axis)), "axes ", axes, " name one axis twice");
    resolved.push_back(shape.axis(axis));
  }
  return resolved;
}

}  // namespace tenon
