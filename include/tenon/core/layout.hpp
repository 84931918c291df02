#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tenon {

/// Names for a tensor's axes, such as NCHW. A number and a small letter, as in NCHW16c, is an inner
/// block of the axis with that capital. The default is undefined.
class Layout {
 public:
  struct Axis {
    /// Always the capital.
    char letter;
    /// The size of an inner block, or 0.
    std::int64_t block = 0;

    friend bool operator==(const Axis&, const Axis&) = default;
  };

  Layout() = default;
  // These throw unless each axis appears once, and each block once and beside its axis.
  Layout(std::string_view text);
  Layout(const char* text) : Layout(std::string_view(text)) {}
  explicit Layout(std::vector<Axis> axes);

  static bool is_valid(const std::vector<Axis>& axes);

  bool defined() const { return !axes_.empty(); }
  int rank() const { return static_cast<int>(axes_.size()); }
  const Axis& operator[](int i) const { return axes_.at(i); }
  auto begin() const { return axes_.begin(); }
  auto end() const { return axes_.end(); }

  /// The position of an axis, or for a small letter of its block; -1 if there is none.
  int find(char letter) const;
  bool contains(char letter) const { return find(letter) >= 0; }
  /// The size of the axis's block, or 0.
  std::int64_t block(char letter) const;

  Layout slice(int first, int last) const;
  Layout reversed() const;
  /// With a block of axis `letter` inserted at `position`.
  Layout split(char letter, int position, std::int64_t block) const;
  Layout without_blocks() const;
  /// Whether both are defined and have the same capitals.
  bool is_convertible_to(const Layout& other) const;

  friend Layout operator+(const Layout& front, const Layout& rest);
  friend bool operator==(const Layout&, const Layout&) = default;

 private:
  std::vector<Axis> axes_;
};

/// Empty if undefined.
std::string to_string(const Layout& layout);

}  // namespace tenon
