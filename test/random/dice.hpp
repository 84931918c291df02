#pragma once

#include <random>

#include <tenon/core/error.hpp>

namespace tenon::test {

/// Random choices that are the same with every standard library, as its distributions are not.
class Dice {
 public:
  void reseed(std::uint64_t seed) { bits_.seed(seed); }
  std::uint64_t bits() { return bits_(); }

  /// Both ends are possible.
  std::int64_t between(std::int64_t low, std::int64_t high) {
    require(low <= high, "there is nothing to choose from");
    return low + static_cast<std::int64_t>(bits() % static_cast<std::uint64_t>(high - low + 1));
  }
  bool chance(int percent) { return between(1, 100) <= percent; }
  template <class T>
  T one_of(const std::vector<T>& choices) {
    return choices[between(0, std::ssize(choices) - 1)];
  }
  /// Each choice comes with its share, and the shares add up to a hundred.
  template <class T>
  T by_share(const std::vector<std::pair<T, int>>& choices) {
    std::int64_t left = between(1, 100);
    for (const auto& [choice, share] : choices) {
      left -= share;
      if (left <= 0) return choice;
    }
    throw std::logic_error("the shares add up to less than a hundred");
  }

 private:
  std::mt19937_64 bits_;
};

}  // namespace tenon::test
