#pragma once

/// Dot products of four bytes, in each 32-bit lane of a vector.

#include "cpu/isa/vector.hpp"

namespace tenon::detail::kernels::simd::TENON_ISA {

// NOLINTBEGIN(*-use-using): an alias would lose the attribute.
typedef std::int32_t Words __attribute__((vector_size(sizeof(Floats))));
typedef std::uint32_t UnsignedWords __attribute__((vector_size(sizeof(Floats))));
typedef std::int16_t Shorts __attribute__((vector_size(sizeof(Floats))));
// NOLINTEND(*-use-using)

TENON_INLINE Words load_words(const void* from) {
  Words words;
  __builtin_memcpy(&words, from, sizeof words);
  return words;
}

/// The same four bytes in every lane.
TENON_INLINE Words broadcast_word(const void* from) {
  std::int32_t word = 0;
  __builtin_memcpy(&word, from, sizeof word);
  return Words{} + word;
}

TENON_INLINE Floats to_floats(Words words) {
  return __builtin_convertvector(words, decltype(Floats::data));
}

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__) || defined(__ARM_FEATURE_DOTPROD)
inline constexpr bool has_dot_product = true;
#else
inline constexpr bool has_dot_product = false;
#endif

/// In each 16 bits, the sum of two products of an unsigned byte of `u` and a signed one of `s`. The
/// caller must know that it fits, since the instruction for this saturates.
TENON_INLINE Shorts multiply_pairs(Words u, Words s) {
#if defined(__AVX512BW__)
  return Shorts(_mm512_maddubs_epi16(__m512i(u), __m512i(s)));
#elif defined(__AVX2__)
  return Shorts(_mm256_maddubs_epi16(__m256i(u), __m256i(s)));
#else
  const auto low_signed = Shorts(UnsignedWords(s & 0x00FF00FF) << 8) >> 8;
  return Shorts(u & 0x00FF00FF) * low_signed + (Shorts(u) >> 8 & 0xFF) * (Shorts(s) >> 8);
#endif
}

/// The sum of the two halves of each lane.
TENON_INLINE Words add_halves(Shorts pairs) {
#if defined(__AVX512BW__)
  return Words(_mm512_madd_epi16(__m512i(pairs), _mm512_set1_epi16(1)));
#elif defined(__AVX2__)
  return Words(_mm256_madd_epi16(__m256i(pairs), _mm256_set1_epi16(1)));
#else
  return (Words(UnsignedWords(pairs) << 16) >> 16) + (Words(pairs) >> 16);
#endif
}

/// `sum` plus the dot product of `u`'s bytes, which are below 128, with the signed ones of `s`.
TENON_INLINE Words add_small_dot(Words sum, Words u, Words s) {
#if defined(__AVX512VNNI__)
  return Words(_mm512_dpbusd_epi32(__m512i(sum), __m512i(u), __m512i(s)));
#elif defined(__AVXVNNI__)
  return Words(_mm256_dpbusd_avx_epi32(__m256i(sum), __m256i(u), __m256i(s)));
#elif defined(__ARM_FEATURE_DOTPROD)
  return vdotq_s32(sum, int8x16_t(u), int8x16_t(s));
#else
  return sum + add_halves(multiply_pairs(u, s));
#endif
}

/// The same for any unsigned bytes. It is exact: 255 times 127 twice does not saturate.
TENON_INLINE Words add_dot(Words sum, Words u, Words s) {
#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)
  return add_small_dot(sum, u, s);
#else
  const Words top_bits = Words(UnsignedWords(u) >> 7) & 0x01010101;
  return add_small_dot(sum, u & 0x7F7F7F7F, s) + add_small_dot(Words{}, top_bits, s) * 128;
#endif
}

}  // namespace tenon::detail::kernels::simd::TENON_ISA
