#pragma once

#include <algorithm>
#include <bit>

#include "cuda/device/intrinsics.hpp"

namespace tenon::detail::kernels::cuda {

/// A size that indices are divided by. A GPU has no integer division, so this multiplies by a
/// reciprocal, which is exact for every index that is not negative.
class Divisor {
 public:
  Divisor() = default;
  /// A size of zero may be held, but not divided by.
  explicit Divisor(std::int64_t size) : size_(size) {
    const auto positive = static_cast<std::uint64_t>(std::max<std::int64_t>(size, 1));
    shift_ = std::bit_width(positive - 1);
    const __uint128_t excess = (std::uint64_t{1} << shift_) - positive;
    reciprocal_ = static_cast<std::uint64_t>((excess << 64U) / positive) + 1;
  }

  TENON_FN std::int64_t size() const { return size_; }

  /// Divides `index`, and returns the remainder.
  TENON_FN std::int64_t peel(std::int64_t& index) const {
    const auto whole = static_cast<std::uint64_t>(index);
    index = static_cast<std::int64_t>((multiply_high(whole, reciprocal_) + whole) >> shift_);
    return static_cast<std::int64_t>(whole) - index * size_;
  }

 private:
  std::int64_t size_ = 1;
  std::uint64_t reciprocal_ = 1;
  std::uint64_t shift_ = 0;
};

/// Neighbouring values that one instruction loads or stores.
template <class T, int Count>
struct alignas(sizeof(T) * Count) Pack {
  T items[Count];
};

/// The most bytes that one instruction loads or stores.
inline constexpr int widest_word = 16;

/// The widest word that divides all of some sizes and addresses.
template <class... Values>
int common_word(Values... values) {
  return 1 << std::countr_zero((widest_word | ... | std::bit_cast<std::uint64_t>(values)));
}

/// Calls `f(Word{})` for a type of 1, 2, 4, 8 or 16 bytes, which is aligned to its size.
template <class F>
TENON_FN void visit_word(int bytes, const F& f) {
  switch (bytes) {
    case 1: return f(std::uint8_t{});
    case 2: return f(std::uint16_t{});
    case 4: return f(std::uint32_t{});
    case 8: return f(std::uint64_t{});
    default: return f(Pack<std::uint32_t, 4>{});
  }
}

TENON_FN inline void move_word(int bytes, std::byte* to, const std::byte* from) {
  visit_word(bytes, [&]<class Word>(Word) {
    *reinterpret_cast<Word*>(to) = *reinterpret_cast<const Word*>(from);
  });
}

}  // namespace tenon::detail::kernels::cuda
