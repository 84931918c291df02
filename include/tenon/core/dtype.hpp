#pragma once

/// The element types of tensors. Each has a `DType`, for use at run time, and a C++ type:
///
///     static_assert(dtype_of<float> == DType::f32);
///     visit(tensor.dtype(), [&]<class T>(std::type_identity<T>) { print(tensor.values<T>()); });

#include <complex>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>

#include <tenon/core/half.hpp>

#ifdef __CUDACC__
#define TENON_FN __host__ __device__
#else
/// Marks a function that device code may call too.
#define TENON_FN
#endif

namespace tenon {

using c64 = std::complex<float>;
using c128 = std::complex<double>;

// clang-format off
enum class DType : std::uint8_t {
  boolean, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64, c64, c128,
  f8e4m3, f8e4m3uz, f8e5m2, f8e5m2uz, f8e8m0, f4e2m1, i4, u4, i2, u2
};

namespace detail {

float decode(DType dtype, std::uint8_t byte);
std::uint8_t encode(DType dtype, double value);

/// An element of a *compact* type: one of 8 bits or fewer, held in the low bits of a byte.
///
/// A float rounds to nearest. It overflows to infinity if its format has one, or else to NaN if it
/// has that, or else to its greatest value. An integer wraps.
template <DType D>
struct Compact {
  std::uint8_t bits = 0;

  Compact() = default;
  explicit Compact(double value) : bits(encode(D, value)) {}
  operator float() const { return decode(D, bits); }
};

}  // namespace detail

// These are ONNX's FLOAT8E4M3FN and its relatives. The suffix `uz` means an unsigned zero.
using f8e4m3 = detail::Compact<DType::f8e4m3>;
using f8e4m3uz = detail::Compact<DType::f8e4m3uz>;
using f8e5m2 = detail::Compact<DType::f8e5m2>;
using f8e5m2uz = detail::Compact<DType::f8e5m2uz>;
using f8e8m0 = detail::Compact<DType::f8e8m0>;
using f4e2m1 = detail::Compact<DType::f4e2m1>;
using i4 = detail::Compact<DType::i4>;
using u4 = detail::Compact<DType::u4>;
using i2 = detail::Compact<DType::i2>;
using u2 = detail::Compact<DType::u2>;

namespace detail {

// Both lists are in the order of DType.
using Elements = std::tuple<
    bool, std::int8_t, std::int16_t, std::int32_t, std::int64_t, std::uint8_t, std::uint16_t,
    std::uint32_t, std::uint64_t, f16, bf16, float, double, c64, c128,
    f8e4m3, f8e4m3uz, f8e5m2, f8e5m2uz, f8e8m0, f4e2m1, i4, u4, i2, u2>;
inline constexpr std::string_view dtype_names[] = {
    "bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64",
    "f16", "bf16", "f32", "f64", "c64", "c128",
    "f8e4m3", "f8e4m3uz", "f8e5m2", "f8e5m2uz", "f8e8m0", "f4e2m1", "i4", "u4", "i2", "u2"};
// clang-format on

inline constexpr int dtype_count = std::tuple_size_v<Elements>;

constexpr std::optional<DType> find_dtype(std::string_view name) {
  for (int i = 0; i < dtype_count; ++i) {
    if (dtype_names[i] == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

template <class T, class... All>
constexpr int position_among(std::tuple<All...>* /*all*/) {
  int position = 0;
  (void)((std::is_same_v<T, All> || (++position, false)) || ...);
  return position;
}

template <class T>
inline constexpr int element_index = position_among<T>(static_cast<Elements*>(nullptr));

}  // namespace detail

/// A C++ type that tensors can hold.
template <class T>
concept Element = detail::element_index<T> < detail::dtype_count;

template <Element T>
inline constexpr DType dtype_of = static_cast<DType>(detail::element_index<T>);

template <DType D>
using element_t = std::tuple_element_t<static_cast<int>(D), detail::Elements>;

/// Calls `f(std::type_identity<T>{})` for the C++ type that stores `dtype`.
template <int First = 0, class F>
constexpr decltype(auto) visit(DType dtype, const F& f) {
  constexpr auto candidate = static_cast<DType>(First);
  if constexpr (First + 1 < detail::dtype_count) {
    if (dtype != candidate) return visit<First + 1>(dtype, f);
  }
  return f(std::type_identity<element_t<candidate>>{});
}

constexpr int size_of(DType dtype) {
  // Compilers make a table of this, but a long chain of branches of a `visit`.
  // clang-format off
  switch (dtype) {
    case DType::i16: case DType::u16: case DType::f16: case DType::bf16: return 2;
    case DType::i32: case DType::u32: case DType::f32: return 4;
    case DType::i64: case DType::u64: case DType::f64: case DType::c64: return 8;
    case DType::c128: return 16;
    default: return 1;
  }
  // clang-format on
}
static_assert([]<class... All>(std::tuple<All...>* /*all*/) {
  return ((size_of(dtype_of<All>) == sizeof(All)) && ...);
}(static_cast<detail::Elements*>(nullptr)));

constexpr bool is_integer(DType dtype) { return dtype >= DType::i8 && dtype <= DType::u64; }
constexpr bool is_float(DType dtype) { return dtype >= DType::f16 && dtype <= DType::f64; }
constexpr bool is_complex(DType dtype) { return dtype == DType::c64 || dtype == DType::c128; }
/// True for the 8-bit floats and the types of 4 or 2 bits. They are meant for storage, and count as
/// neither integers nor floats.
constexpr bool is_compact(DType dtype) { return dtype >= DType::f8e4m3; }

/// Returns how many bits of an element hold its value. In memory it takes whole bytes even so.
constexpr int bit_width(DType dtype) {
  if (dtype < DType::f4e2m1) return 8 * size_of(dtype);
  return dtype < DType::i2 ? 4 : 2;
}

inline std::string to_string(DType dtype) {
  return std::string(detail::dtype_names[static_cast<int>(dtype)]);
}

namespace detail {

template <class T>
concept Complex = std::is_same_v<T, c64> || std::is_same_v<T, c128>;
template <class T>
concept Half = std::is_same_v<T, f16> || std::is_same_v<T, bf16>;

template <class T>
inline constexpr bool is_compact_element = false;
template <DType D>
inline constexpr bool is_compact_element<Compact<D>> = true;

/// Returns the type of each part of a complex type, and any other type unchanged.
constexpr DType real_type(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == DType::c64 ? DType::f32 : DType::f64;
}

/// Returns the type that arithmetic on `dtype` runs in, such as f32 for f16 and i64 for u8. Having
/// few of these keeps the kernels small.
constexpr DType compute_type(DType dtype) {
  if (dtype == DType::f16 || dtype == DType::bf16) return DType::f32;
  if (is_compact(dtype)) return dtype < DType::i4 ? DType::f32 : DType::i64;
  return dtype < DType::u64 ? DType::i64 : dtype;
}

/// Converts like `static_cast`, but is defined for every value. On its way to an integer, a real
/// number saturates at 64 bits, and NaN gives 0. Integers wrap.
template <class To, class From>
constexpr To convert(From value) {
  if constexpr (Complex<From> && Complex<To>) {
    return To(value);
  } else if constexpr (Complex<From>) {
    return convert<To>(value.real());
  } else if constexpr (Complex<To>) {
    return To(convert<typename To::value_type>(value));
  } else if constexpr (Half<From> || is_compact_element<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (is_compact_element<To>) {
    return To(static_cast<double>(value));
  } else if constexpr (Half<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    using Wide = std::conditional_t<std::is_same_v<To, std::uint64_t>, To, std::int64_t>;
    constexpr Wide low = std::numeric_limits<Wide>::min();
    constexpr Wide high = std::numeric_limits<Wide>::max();
    if (value >= static_cast<From>(high)) return static_cast<To>(high);
    if (value > static_cast<From>(low)) return static_cast<To>(static_cast<Wide>(value));
    return static_cast<To>(value < 0 ? low : 0);
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace detail
}  // namespace tenon
