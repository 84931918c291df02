#pragma once

#include <cstddef>
#include <cstdint>

namespace tenon::detail {

/// Memory of the host that takes its pages along when it grows. Touching a fresh page costs a fault
/// and clearing it, which is several times as much as a kernel spends on writing it.
class Pages {
 public:
  /// For fewer bytes, most of a huge page would be wasted.
  static constexpr std::int64_t least_bytes = std::int64_t{1} << 20;

  explicit Pages(std::int64_t bytes);
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages();

  std::byte* data() const { return data_; }
  /// The contents stay, but perhaps at another address.
  void grow(std::int64_t bytes);

 private:
  std::int64_t bytes_;
  std::byte* data_;
};

}  // namespace tenon::detail
