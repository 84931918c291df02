#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include <tenon/core/shape.hpp>

namespace tenon {

/// A dense, row-major array in host memory. Copies share their elements; `clone` does not.
///
///     Tensor x = Tensor::of<float>({2, 2}, {1, 2, 3, 4});
///     x.values<float>()[3] = 5;
class Tensor {
 public:
  /// Makes a null tensor, which converts to false.
  Tensor() = default;
  /// Makes a tensor of zeros.
  Tensor(DType dtype, const Ints& shape);

  static Tensor uninitialised(DType dtype, const Ints& shape);
  /// Uses the caller's memory, which must outlive the tensor unless `owner` keeps it alive.
  static Tensor borrow(DType dtype, const Ints& shape, void* data,
                       const std::shared_ptr<const void>& owner = {});
  /// Borrows a span, which must have the shape's number of elements, and allocates nothing. Tenon
  /// never writes to an input, so an input's span may be `const`.
  template <class T, std::size_t Extent>
    requires Element<std::remove_const_t<T>>
  static Tensor borrow(std::span<T, Extent> values, const Ints& shape) {
    using Plain = std::remove_const_t<T>;
    Tensor tensor = borrow(dtype_of<Plain>, shape, const_cast<Plain*>(values.data()));
    require(tensor.size() == std::ssize(values), "shape ", shape, " needs ", tensor.size(),
            " values, got ", values.size());
    return tensor;
  }
  /// A long double holds every 64-bit integer, which a double would round.
  static Tensor full(DType dtype, const Ints& shape, long double value);
  /// Draws normally distributed values for real and complex types, and 0 or 1 for the others. A
  /// seed gives the same values on every platform, up to rounding.
  static Tensor random(DType dtype, const Ints& shape, std::uint64_t seed, double deviation = 1);

  template <Element T>
  static Tensor of(const Ints& shape, const std::vector<T>& values) {
    Tensor tensor = uninitialised(dtype_of<T>, shape);
    require(tensor.size() == std::ssize(values), "shape ", shape, " needs ", tensor.size(),
            " values, got ", values.size());
    std::copy(values.begin(), values.end(), tensor.values<T>().begin());
    return tensor;
  }
  template <Element T>
  static Tensor scalar(T value) {
    Tensor tensor = uninitialised(dtype_of<T>, {});
    tensor.values<T>()[0] = value;
    return tensor;
  }

  explicit operator bool() const { return size_ >= 0; }
  DType dtype() const { return dtype_; }
  const Ints& shape() const { return shape_; }
  TensorType type() const { return {dtype_, shape_}; }
  std::int64_t size() const { return std::max<std::int64_t>(size_, 0); }
  std::int64_t byte_size() const { return size() * size_of(dtype_); }
  std::byte* data() const { return data_.get(); }
  /// Internal. This keeps the elements alive, and has no use count if they are only borrowed.
  const std::shared_ptr<std::byte>& storage() const { return data_; }

  /// Throws unless the tensor holds `T`.
  template <Element T>
  std::span<T> values() const {
    require(dtype_ == dtype_of<T>, "the tensor holds ", dtype_, ", not ", dtype_of<T>);
    return {reinterpret_cast<T*>(data()), static_cast<std::size_t>(size())};
  }
  /// Returns a copy of the elements, converted to `T`.
  template <Element T>
  std::vector<T> to_vector() const {
    std::vector<T> result(size());
    visit(dtype_, [&]<class From>(std::type_identity<From>) {
      const auto source = values<From>();
      std::transform(source.begin(), source.end(), result.begin(), detail::convert<T, From>);
    });
    return result;
  }

  Tensor clone() const;
  /// Returns a copy whose elements are converted as by `ops::Cast`.
  Tensor cast(DType dtype) const;
  /// Returns a tensor on the same elements, with another shape.
  Tensor reshaped(const Ints& shape) const;
  /// Returns a tensor on the same elements that a run refuses as an output.
  [[nodiscard]] Tensor as_read_only() const;
  bool is_read_only() const { return is_read_only_; }

  /// True if the types, the shapes and all bits are equal.
  friend bool operator==(const Tensor& a, const Tensor& b);

 private:
  std::shared_ptr<std::byte> data_;
  Ints shape_;
  std::int64_t size_ = -1;
  DType dtype_ = DType::f32;
  bool is_read_only_ = false;
};

namespace detail {

/// The tensors that Tenon allocates, and the offsets in an arena, are aligned to a cache line.
inline constexpr std::int64_t alignment = 64;

}  // namespace detail
}  // namespace tenon
