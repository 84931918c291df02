// Element types, and vectors of the width that the compiler was asked for. A vector of one lane is
// a plain scalar, so what is written for vectors serves scalars too.

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;
struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};

#if defined(__AVX512F__)
constexpr int vector_bytes = 64, vector_registers = 32;
#elif defined(__AVX__)
constexpr int vector_bytes = 32, vector_registers = 16;
#elif defined(__aarch64__)
constexpr int vector_bytes = 16, vector_registers = 32;
#else
constexpr int vector_bytes = 16, vector_registers = 16;
#endif

template <class A, class B>
constexpr bool is_same = false;
template <class A>
constexpr bool is_same<A, A> = true;

template <class T, int Width>
struct VectorOf {
  typedef T Type __attribute__((vector_size(Width * sizeof(T))));
};
template <class T>
struct VectorOf<T, 1> {
  using Type = T;
};
template <class T, int Width>
using Vector = typename VectorOf<T, Width>::Type;

template <class V, class = void>
struct LaneOf {
  using Type = V;
};
template <class V>
struct LaneOf<V, decltype(void(V{}[0]))> {
  using Type = decltype(+V{}[0]);
};
template <class V>
using Lane = typename LaneOf<V>::Type;

template <class V>
constexpr int width_of = sizeof(V) / sizeof(Lane<V>);
template <class T>
constexpr int widest = vector_bytes / sizeof(T);
template <class V>
constexpr bool is_real = is_same<Lane<V>, f32> || is_same<Lane<V>, f64>;

constexpr i64 least(i64 a, i64 b) { return a < b ? a : b; }
constexpr i64 greatest(i64 a, i64 b) { return a > b ? a : b; }
constexpr i64 ceil_div(i64 a, i64 b) { return (a + b - 1) / b; }

template <class To, class From>
TENON_HELPER To bit_cast(From x) {
  return __builtin_bit_cast(To, x);
}

template <class V>
TENON_HELPER V splat(Lane<V> x) {
  return x - V{};
}

/// The value of a lane whose bytes are the lowest of `bits`.
template <class V>
TENON_HELPER V from_bits(u64 bits) {
  if constexpr (sizeof(Lane<V>) == 4) {
    return splat<V>(bit_cast<Lane<V>>(u32(bits)));
  } else {
    return splat<V>(bit_cast<Lane<V>>(bits));
  }
}

inline f32 widened(f16 x) {
  const u32 magnitude = x.bits & 0x7fffU;
  const u32 gap = magnitude >= 0x7c00U ? 224 : 112;
  const f32 value = magnitude < 0x400U ? f32(magnitude) * 0x1p-24F
                                       : bit_cast<f32>((magnitude << 13) + (gap << 23));
  return x.bits & 0x8000U ? -value : value;
}
inline f32 widened(bf16 x) { return bit_cast<f32>(u32{x.bits} << 16); }

// These two round to nearest, ties to even.
inline f16 to_f16(f32 x) {
  const u32 magnitude = bit_cast<u32>(x) & 0x7fffffffU;
  u32 half = (magnitude - (112U << 23) + 0xfffU + (magnitude >> 13 & 1)) >> 13;
  if (magnitude >= 0x47800000U) half = magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U;
  // Floats near 0.5 are spaced like subnormal halves, so the addition does the rounding.
  if (magnitude < 0x38800000U) half = bit_cast<u32>(bit_cast<f32>(magnitude) + 0.5F) & 0x7ffU;
  return {u16(half | (bit_cast<u32>(x) >> 16 & 0x8000U))};
}
inline bf16 to_bf16(f32 x) {
  const u32 all = bit_cast<u32>(x);
  return {u16((x != x ? all | 0x400000U : all + 0x7fffU + (all >> 16 & 1)) >> 16)};
}

/// On its way to an integer, a real saturates at 64 bits, and NaN gives 0. Integers wrap. A vector
/// converts only to `bool`, and then holds zeros and ones.
template <class To, class From>
TENON_HELPER auto convert(From x) {
  if constexpr (is_same<To, From>) {
    return x;
  } else if constexpr (width_of<From> > 1) {
    return x != 0 ? splat<From>(1) : From{};
  } else if constexpr (is_same<From, f16> || is_same<From, bf16>) {
    return convert<To>(widened(x));
  } else if constexpr (is_same<To, f16>) {
    return to_f16(f32(x));
  } else if constexpr (is_same<To, bf16>) {
    return to_bf16(f32(x));
  } else if constexpr (is_same<To, bool> || is_real<To> || !is_real<From>) {
    return To(x);
  } else if constexpr (is_same<To, u64>) {
    return x >= From(0x1p64) ? ~u64{0} : x > 0 ? u64(x) : 0;
  } else {
    constexpr i64 most = ~u64{0} >> 1;
    return To(x >= From(0x1p63) ? most : x > From(-0x1p63) ? i64(x) : x < 0 ? -most - 1 : 0);
  }
}

template <class T>
TENON_HELPER T* at(const void* buffer, i64 bytes) {
  return reinterpret_cast<T*>(static_cast<u8*>(const_cast<void*>(buffer)) + bytes);
}

template <class V, i64 Stride = 1, class T>
TENON_HELPER V load(const T* from) {
  V v{};
  if constexpr (width_of<V> == 1 || Stride == 0) {
    v = splat<V>(convert<Lane<V>>(*from));
  } else if constexpr (Stride == 1 && is_same<T, Lane<V>>) {
    __builtin_memcpy(&v, from, sizeof v);
  } else {
    TENON_UNROLLED
    for (int i = 0; i < width_of<V>; ++i) v[i] = convert<Lane<V>>(from[i * Stride]);
  }
  return v;
}

template <i64 Stride = 1, class V, class T>
TENON_HELPER void store(T* to, V v) {
  if constexpr (width_of<V> == 1) {
    *to = convert<T>(v);
  } else if constexpr (Stride == 1 && is_same<T, Lane<V>>) {
    __builtin_memcpy(to, &v, sizeof v);
  } else {
    TENON_UNROLLED
    for (int i = 0; i < width_of<V>; ++i) to[i * Stride] = convert<T>(Lane<V>(v[i]));
  }
}

/// Calls `f(vector, i)` so as to cover `Count` elements, with the widest vectors that fit. Only the
/// vector's type means anything.
template <class T, i64 Count, int Width = widest<T>, i64 Start = 0, class F>
TENON_HELPER void in_vectors(const F& f) {
  constexpr i64 end = Count - (Count - Start) % Width;
  if constexpr (Width == 1 && end - Start < 4) {
    TENON_UNROLLED
    for (i64 i = Start; i < end; ++i) f(T{}, i);
  } else if constexpr (end > Start) {
    for (i64 i = Start; i < end; i += Width) f(Vector<T, Width>{}, i);
  }
  if constexpr (end < Count) in_vectors<T, Count, (Width * sizeof(T) > 16 ? Width / 2 : 1), end>(f);
}
