#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <tenon/core/recycled.hpp>

namespace tenon {

/// Names a tensor's axes with letters, as in `Layout("NCHW")`. The default layout is undefined.
///
/// A number and a small letter make an inner block of the axis with that capital. So NCHW16c splits
/// the channels into an outer axis C and an innermost axis of 16.
class Layout {
 public:
  struct Axis {
    /// This is the capital letter, even for a block.
    char letter;
    /// The size of an inner block, or 0 for an ordinary axis.
    std::int64_t block = 0;

    friend bool operator==(const Axis&, const Axis&) = default;
  };

  Layout() = default;
  // These throw unless each axis appears once, and each block once and beside its axis.
  Layout(std::string_view text);
  Layout(const char* text) : Layout(std::string_view(text)) {}
  explicit Layout(const std::vector<Axis>& axes);

  static bool is_valid(const std::vector<Axis>& axes);

  bool defined() const { return !axes_.empty(); }
  int rank() const { return static_cast<int>(axes_.size()); }
  const Axis& operator[](int i) const { return axes_.at(i); }
  auto begin() const { return axes_.begin(); }
  auto end() const { return axes_.end(); }

  /// Returns the position of an axis, or of its block if the letter is small; -1 if there is none.
  int find(char letter) const;
  bool contains(char letter) const { return find(letter) >= 0; }
  /// Returns the size of the axis's block, or 0 if it has none.
  std::int64_t block(char letter) const;

  Layout slice(int first, int last) const;
  Layout reversed() const;
  /// Returns this layout with a block of axis `letter` inserted at `position`.
  Layout split(char letter, int position, std::int64_t block) const;
  Layout without_blocks() const;
  /// True if both layouts are defined and have the same capitals, in any order.
  bool is_convertible_to(const Layout& other) const;

  friend Layout operator+(const Layout& front, const Layout& rest);
  friend bool operator==(const Layout&, const Layout&) = default;

 private:
  detail::RecycledVector<Axis> axes_;
};

/// Returns the letters, or an empty string for an undefined layout.
std::string to_string(const Layout& layout);

}  // namespace tenon
