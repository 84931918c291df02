#pragma once

/// Elements of the types that the libraries take.

#include <tenon/core/dtype.hpp>

#include "device.hpp"

namespace tenon::test::gpu {

/// An array of `dtype`, which is read and written as the type `T` that it is computed in.
template <class T>
struct Elements {
  const void* data;
  DType dtype;

  T get(std::int64_t i) const {
    if constexpr (std::is_same_v<T, float>) {
      if (dtype == DType::f16) return static_cast<const f16*>(data)[i];
      if (dtype == DType::bf16) return static_cast<const bf16*>(data)[i];
    }
    return static_cast<const T*>(data)[i];
  }
  void set(std::int64_t i, T value) const {
    void* target = const_cast<void*>(data);
    if constexpr (std::is_same_v<T, float>) {
      if (dtype == DType::f16) return void(static_cast<f16*>(target)[i] = f16(value));
      if (dtype == DType::bf16) return void(static_cast<bf16*>(target)[i] = bf16(value));
    }
    static_cast<T*>(target)[i] = value;
  }
};

template <class T>
T rounded_to(DType dtype, T value) {
  T stored{};
  const Elements<T> place{&stored, dtype};
  place.set(0, value);
  return place.get(0);
}

inline bool is_aligned(const void* data, std::int64_t bytes) {
  return reinterpret_cast<std::uintptr_t>(data) % bytes == 0;
}

/// Neither library promises that its ReLU passes a NaN on.
template <class T>
T library_relu(T value) {
  return value > 0 ? value : 0;
}

}  // namespace tenon::test::gpu
