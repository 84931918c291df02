#pragma once

/// A vector of fixed capacity, for shapes and list attributes:
///
///     const Ints shape = Ints{batch} + Ints::filled(2, 224);  // [batch,224,224]

#include <cstdint>
#include <initializer_list>
#include <string>

#include <tenon/core/error.hpp>

namespace tenon {
namespace detail {

/// Converts a value, and throws if an integer does not fit its new type.
template <class T, class From>
constexpr T narrow(const From& value) {
  if constexpr (std::is_integral_v<T> && std::is_integral_v<From> && !std::is_same_v<T, From>) {
    const auto result = static_cast<T>(value);
    require(static_cast<From>(result) == value && (result > T{}) == (value > From{}), value,
            " is out of range");
  }
  return static_cast<T>(value);
}

}  // namespace detail

/// A list that never allocates. Its members are public so that it can be a template argument.
template <class T, int Capacity>
struct List {
  T items[Capacity]{};
  int count = 0;

  constexpr List() = default;
  constexpr List(std::initializer_list<T> values) : List(from(values)) {}

  /// Throws if an integer does not fit `T`.
  template <class Range>
  static constexpr List from(const Range& values) {
    List list;
    for (const auto& value : values) list.push_back(detail::narrow<T>(value));
    return list;
  }
  static constexpr List filled(int size, const T& value) {
    List list;
    while (list.size() < size) list.push_back(value);
    return list;
  }

  static constexpr int capacity() { return Capacity; }
  constexpr int size() const { return count; }
  constexpr bool empty() const { return count == 0; }
  constexpr T* begin() { return items; }
  constexpr T* end() { return items + count; }
  constexpr const T* begin() const { return items; }
  constexpr const T* end() const { return items + count; }
  constexpr T& operator[](std::int64_t i) { return items[i]; }
  constexpr const T& operator[](std::int64_t i) const { return items[i]; }
  constexpr T& back() { return items[count - 1]; }
  constexpr const T& back() const { return items[count - 1]; }

  constexpr void push_back(const T& value) {
    require(count < Capacity, "a shape or list holds at most ", Capacity, " values");
    items[count++] = value;
  }
  constexpr List slice(int first, int last) const {
    List part;
    for (int i = first; i < last; ++i) part.push_back(items[i]);
    return part;
  }
  /// Returns the position of `value`, or -1.
  constexpr int find(const T& value) const {
    for (int i = 0; i < count; ++i) {
      if (items[i] == value) return i;
    }
    return -1;
  }
  constexpr bool contains(const T& value) const { return find(value) >= 0; }

  friend constexpr List operator+(List front, const List& rest) {
    for (const T& value : rest) front.push_back(value);
    return front;
  }
  friend constexpr bool operator==(const List& a, const List& b) {
    bool equal = a.count == b.count;
    for (int i = 0; equal && i < a.count; ++i) equal = a[i] == b[i];
    return equal;
  }
  friend std::string to_string(const List& list) {
    return detail::concat("[", detail::join(list, ","), "]");
  }
};

inline constexpr int max_rank = 16;

/// The sizes of a tensor, and list attributes such as strides and axes.
using Ints = List<std::int64_t, max_rank>;
using Floats = List<float, max_rank>;

namespace detail {

/// These throw an Error on overflow, since sizes come from files.
std::int64_t checked_add(std::int64_t a, std::int64_t b);
std::int64_t checked_multiply(std::int64_t a, std::int64_t b);
std::int64_t product(const Ints& sizes);

/// Returns 0, 1, ... `count` - 1.
Ints iota(int count);

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) {
  return a / b + (a % b > 0 ? 1 : 0);
}
constexpr std::int64_t round_up(std::int64_t a, std::int64_t b) { return ceil_div(a, b) * b; }

}  // namespace detail
}  // namespace tenon

template <class T, int Capacity>
struct std::hash<tenon::List<T, Capacity>> {
  std::size_t operator()(const tenon::List<T, Capacity>& list) const {
    std::size_t seed = list.size();
    for (const T& item : list) seed = seed * 1'000'003 + std::hash<T>{}(item);
    return seed;
  }
};
