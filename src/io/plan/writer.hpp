#pragma once

/// Turns programs into the bytes that `format.hpp` describes.

#include "io/plan/format.hpp"
#include "runtime/plans.hpp"

namespace tenon::detail::saved {

/// Appends varints and strings.
class Encoder {
 public:
  void number(std::int64_t value);
  void text(std::string_view value);

  std::string bytes;
};

/// The weights of a file. Equal bytes are there once, so its programs and their plans share them.
class WeightWriter {
 public:
  /// The bytes must live until `copy_to`.
  Stretch add(const std::shared_ptr<std::byte>& data, std::int64_t bytes);
  std::int64_t size() const { return size_; }
  void copy_to(char* weights) const;

 private:
  struct Held {
    std::shared_ptr<std::byte> data;
    Stretch stretch;
  };

  /// By the CRC of the bytes.
  std::multimap<std::uint32_t, Held> held_;
  std::int64_t size_ = 0;
};

/// The program's plans must have been made with `for_saving_key`. `capacity` is a generator's.
std::string encode_program(const Plans& plans, const std::map<std::string, std::int64_t>& bounds,
                           std::int64_t capacity, WeightWriter& weights);

}  // namespace tenon::detail::saved
