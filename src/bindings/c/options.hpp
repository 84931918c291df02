#pragma once

#include <tenon/c_api.h>

#include "op/attribute_text.hpp"
#include "op/attributes.hpp"

struct tenon_options {  // NOLINT(readability-identifier-naming)
  std::vector<std::pair<std::string, std::string>> entries;
};

namespace tenon::bindings {

/// Reads the options of one call, and refuses those that nothing asked for.
class OptionReader {
 public:
  explicit OptionReader(const tenon_options* options);

  /// Returns every value of a key.
  std::vector<std::string> list(std::string_view key);
  /// Returns the integers whose keys start with `prefix`, by the rest of their keys.
  std::map<std::string, std::int64_t> integers_under(std::string_view prefix);

  /// Leaves `value` as it is if the key is not given.
  template <class T>
  void read(std::string_view key, T& value) {
    using Number = std::conditional_t<std::is_floating_point_v<T>, double, std::int64_t>;
    using Parsed = std::conditional_t<std::is_class_v<T> || std::is_same_v<T, bool>, T, Number>;
    for (const std::string& text : list(key)) {
      const auto parsed = std::get<Parsed>(parse(key, text, Parsed{}));
      if constexpr (std::is_same_v<Parsed, std::int64_t>) {
        require(std::in_range<T>(parsed), "option ", detail::in_quotes(key), " cannot be ", parsed);
      }
      value = static_cast<T>(parsed);
    }
  }

  /// Throws if an option has not been read.
  void finish() const;
  /// Returns those that have not.
  Dictionary rest() const { return {unread_.rbegin(), unread_.rend()}; }

 private:
  static AttributeValue parse(std::string_view key, std::string_view text,
                              const AttributeValue& prototype);

  std::vector<std::pair<std::string, std::string>> unread_;
  std::vector<std::string> known_;
};

}  // namespace tenon::bindings
