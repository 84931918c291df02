#include <cmath>
#include <cstring>
#include <new>
#include <numbers>
#include <random>

#include <sys/mman.h>

#include <tenon/core/tensor.hpp>

#include "core/recycler.hpp"

namespace tenon {

Tensor::Tensor(DType dtype, const Ints& shape) : Tensor(uninitialised(dtype, shape)) {
  std::fill_n(data(), byte_size(), std::byte{0});
}

Tensor Tensor::uninitialised(DType dtype, const Ints& shape) {
  // Huge pages spare large arenas and weights most of their TLB misses.
  constexpr std::int64_t huge_page = std::int64_t{2} << 20;
  const std::int64_t bytes = TensorType{dtype, shape}.byte_size();
  if (bytes < huge_page && detail::Recycling::is_on()) {
    void* block = detail::allocate_recycled(bytes, detail::alignment);
    return borrow(dtype, shape, block, detail::own_recycled(block, [](void* /*block*/) {}));
  }
  const auto alignment =
      static_cast<std::align_val_t>(bytes >= huge_page ? huge_page : detail::alignment);
  void* memory = ::operator new(bytes, alignment);
  const std::shared_ptr<void> owner(memory, [=](void* p) { ::operator delete(p, alignment); });
#ifdef MADV_HUGEPAGE
  if (bytes >= huge_page) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
  return borrow(dtype, shape, memory, owner);
}

Tensor Tensor::borrow(DType dtype, const Ints& shape, void* data,
                      const std::shared_ptr<const void>& owner) {
  require(std::ranges::all_of(shape, [](std::int64_t size) { return size >= 0; }), "shape ", shape,
          " has a negative size");
  Tensor tensor;
  tensor.data_ = std::shared_ptr<std::byte>(owner, static_cast<std::byte*>(data));
  tensor.shape_ = shape;
  tensor.size_ = detail::product(shape);
  tensor.dtype_ = dtype;
  return tensor;
}

[[gnu::cold]] Tensor Tensor::full(DType dtype, const Ints& shape, long double value) {
  Tensor tensor = uninitialised(dtype, shape);
  if (tensor.size() == 0) return tensor;
  std::byte* data = tensor.data();
  visit(dtype, [&]<class T>(std::type_identity<T>) { new (data) T(detail::convert<T>(value)); });
  // Doubling what is there needs no loop for each type.
  const std::int64_t bytes = tensor.byte_size();
  for (std::int64_t done = size_of(dtype); done < bytes; done *= 2)
    std::memcpy(data + done, data, std::min(done, bytes - done));
  return tensor;
}

Tensor Tensor::random(DType dtype, const Ints& shape, std::uint64_t seed, double deviation) {
  // Box and Muller's method, since the standard distributions differ between libraries.
  std::mt19937_64 bits(seed);
  const auto uniform = [&] { return static_cast<double>((bits() >> 11U) + 1) * 0x1p-53; };
  const auto draw = [&]() -> c128 {
    if (!is_float(dtype) && !is_complex(dtype)) return static_cast<double>(bits() & 1U);
    const double radius = std::abs(deviation) * std::sqrt(-2 * std::log(uniform()));
    return std::polar(radius, 2 * std::numbers::pi * uniform());
  };
  Tensor tensor = uninitialised(dtype, shape);
  visit(dtype, [&]<class T>(std::type_identity<T>) {
    for (T& value : tensor.values<T>()) value = detail::convert<T>(draw());
  });
  return tensor;
}

Tensor Tensor::clone() const {
  if (!*this) return {};
  Tensor copy = uninitialised(dtype_, shape_);
  std::copy_n(data(), byte_size(), copy.data());
  return copy;
}

Tensor Tensor::cast(DType dtype) const {
  if (!*this || dtype == dtype_) return clone();
  // By way of a double, a large integer would be rounded twice.
  if (is_integer(dtype_) && dtype == DType::f32) return of(shape_, to_vector<float>());
  Tensor result = uninitialised(dtype, shape_);
  const auto through = [&]<class Wide>(const std::vector<Wide>& wide) {
    visit(dtype, [&]<class T>(std::type_identity<T>) {
      std::ranges::transform(wide, result.values<T>().begin(), detail::convert<T, Wide>);
    });
  };
  // A double would round the larger integers.
  if (is_integer(dtype_) && is_integer(dtype)) {
    through(to_vector<std::int64_t>());
  } else {
    through(to_vector<c128>());
  }
  return result;
}

Tensor Tensor::reshaped(const Ints& shape) const {
  require(detail::product(shape) == size_, "cannot reshape ", shape_, " to ", shape);
  Tensor result = borrow(dtype_, shape, data(), data_);
  result.is_read_only_ = is_read_only_;
  return result;
}

Tensor Tensor::as_read_only() const {
  Tensor result = *this;
  result.is_read_only_ = true;
  return result;
}

bool operator==(const Tensor& a, const Tensor& b) {
  return a.size_ == b.size_ && a.dtype_ == b.dtype_ && a.shape_ == b.shape_ &&
         (a.data() == b.data() || std::equal(a.data(), a.data() + a.byte_size(), b.data()));
}

}  // namespace tenon
