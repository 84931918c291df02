#pragma once

/// Converts between bytes in memory and the 32-bit lanes of a vector.

#include "cpu/isa/vector.hpp"

namespace tenon::detail::kernels::simd::TENON_ISA {

using Integers = Vector<std::int32_t>;

/// Reads `count` bytes or one for each lane, whichever is less, and takes them as unsigned.
TENON_INLINE Integers load_bytes(const std::byte* from, std::int64_t count = width_of<float>) {
#if defined(__AVX512F__)
  if (count >= width_of<float>) [[likely]]
    return _mm512_cvtepu8_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
  return _mm512_cvtepu8_epi32(
      _mm512_castsi512_si128(_mm512_maskz_loadu_epi8(first_lanes(count), from)));
#else
#if defined(__AVX2__)
  if (count >= width_of<float>) [[likely]]
    return _mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from)));
#endif
  std::int32_t lanes[width_of<float>]{};
  for (std::int64_t i = 0; i < smaller(count, width_of<float>); ++i)
    lanes[i] = static_cast<std::uint8_t>(from[i]);
  return Integers::load_unaligned(lanes);
#endif
}

/// Writes the lowest byte of `count` lanes or of all, whichever is less.
TENON_INLINE void store_bytes(std::byte* to, Integers value, std::int64_t count = width_of<float>) {
#if defined(__AVX512F__)
  if (count >= width_of<float>) [[likely]]
    return _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm512_cvtepi32_epi8(value));
  _mm512_mask_cvtepi32_storeu_epi8(to, first_lanes(count), value);
#else
#if defined(__AVX2__)
  if (count >= width_of<float>) [[likely]] {
    const __m256i words = _mm256_shuffle_epi8(value, _mm256_set1_epi32(0x0C080400));
    const __m128i both =
        _mm_unpacklo_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
    return _mm_storel_epi64(reinterpret_cast<__m128i*>(to), both);
  }
#endif
  std::int32_t lanes[width_of<float>];
  value.store_unaligned(lanes);
  for (std::int64_t i = 0; i < smaller(count, width_of<float>); ++i)
    to[i] = static_cast<std::byte>(lanes[i]);
#endif
}

/// The value of lanes that each hold a byte. `sign` is 128 for signed ones, and otherwise 0.
TENON_INLINE Floats byte_values(Integers bytes, std::int32_t sign) {
  return xsimd::to_float((bytes ^ Integers(sign)) - Integers(sign));
}

template <bool Signed>
void widen_bytes(const std::byte* from, std::int64_t from_stride, std::byte* to,
                 std::int64_t to_stride, std::int64_t count) {
  constexpr int sign = Signed ? 128 : 0;
  auto* y = reinterpret_cast<float*>(to);
  std::int64_t i = 0;
  for (; from_stride == 1 && to_stride == 1 && i + width_of<float> <= count; i += width_of<float>)
    store(y + i, byte_values(load_bytes(from + i), sign));
  for (; i < count; ++i)
    y[i * to_stride] = static_cast<float>((static_cast<int>(from[i * from_stride]) ^ sign) - sign);
}

/// As `convert` does: a float saturates at 64 bits, and then wraps.
inline void narrow_to_bytes(const std::byte* from, std::int64_t from_stride, std::byte* to,
                            std::int64_t to_stride, std::int64_t count) {
  const auto whole = [](Floats x) TENON_LAMBDA {
    // From 2^31 on, floats are multiples of 256.
    const Floats beyond = xsimd::select(x >= Floats(0x1p63F), Floats(-1), Floats(0));
    return xsimd::to_int(xsimd::select(xsimd::abs(x) < Floats(0x1p31F), x, beyond));
  };
  const auto* x = reinterpret_cast<const float*>(from);
  std::int64_t i = 0;
  for (; from_stride == 1 && to_stride == 1 && i + width_of<float> <= count; i += width_of<float>)
    store_bytes(to + i, whole(load(x + i)));
  for (; i < count; ++i) store_bytes(to + i * to_stride, whole(Floats(x[i * from_stride])), 1);
}

}  // namespace tenon::detail::kernels::simd::TENON_ISA
