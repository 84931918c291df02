#pragma once

/// How a map's operands get into blocks and out: broadcast, or as the parts of complex numbers.

#include <utility>

#include "cpu/isa/vector.hpp"

namespace tenon::detail::kernels::simd::TENON_ISA {

/// Elements 0, 2, 4 ... It reads nothing after the last, which may end its array.
template <class T, int... Lane>
TENON_INLINE Vector<T> load_alternate(const T* x, std::integer_sequence<int, Lane...> /*lanes*/) {
  constexpr int lanes = sizeof...(Lane);
  return __builtin_shufflevector(load(x).data, load(x + lanes - 1).data,
                                 (2 * Lane + (2 * Lane < lanes ? 0 : 1))...);
}

/// One half of a[0], b[0], a[1], b[1] ...
template <int Half, class T, int... Lane>
TENON_INLINE Vector<T> zip(Vector<T> a, Vector<T> b,
                           std::integer_sequence<int, Lane...> /*lanes*/) {
  constexpr int lanes = sizeof...(Lane);
  return __builtin_shufflevector(a.data, b.data, (Lane % 2 * lanes + (Half * lanes + Lane) / 2)...);
}

template <class T>
void move(const std::byte* from, std::int64_t from_stride, std::byte* to, std::int64_t to_stride,
          std::int64_t count) {
  constexpr int lanes = width_of<T>;
  const auto* x = reinterpret_cast<const T*>(from);
  auto* y = reinterpret_cast<T*>(to);
  std::int64_t i = 0;
  if (to_stride == 1 && from_stride == 0) {
    for (const Vector<T> value(*x); i < count; i += lanes) store(y + i, value, count - i);
  } else if (to_stride == 1 && from_stride == 1) {
    for (; i < count; i += lanes) store(y + i, load(x + i, count - i), count - i);
  } else if (to_stride == 1 && from_stride == 2) {
    for (; i + lanes <= count; i += lanes) {
      store(y + i, load_alternate(x + 2 * i, std::make_integer_sequence<int, lanes>{}));
    }
  }
#pragma GCC unroll 4
  for (; i < count; ++i) y[i * to_stride] = x[i * from_stride];
}

template <class T>
void interleave(void* to, const void* even, const void* odd, std::int64_t count) {
  constexpr int lanes = width_of<T>;
  constexpr std::make_integer_sequence<int, lanes> all;
  auto* y = static_cast<T*>(to);
  for (std::int64_t i = 0; i < count; i += lanes) {
    const std::int64_t rest = count - i;
    const Vector<T> a = load(static_cast<const T*>(even) + i, rest);
    const Vector<T> b = load(static_cast<const T*>(odd) + i, rest);
    store(y + 2 * i, zip<0>(a, b, all), 2 * rest);
    if (2 * rest > lanes) store(y + 2 * i + lanes, zip<1>(a, b, all), 2 * rest - lanes);
  }
}

}  // namespace tenon::detail::kernels::simd::TENON_ISA
