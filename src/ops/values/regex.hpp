#pragma once

#include <memory>
#include <optional>
#include <string>

namespace tenon::detail {

/// A regular expression in RE2's syntax. A search takes time in proportion to the text.
/// Threads may share one.
class Regex {
 public:
  /// Which of the matches that start at one place is taken.
  enum class Choice : std::uint8_t { first, longest };

  /// Recent ones are kept, so a kernel may call this on every run. Throws an `Error` if the pattern
  /// is malformed, and `Unsupported` if Tenon was built without RE2.
  static Regex compiled(const std::string& pattern, Choice choice = Choice::first);

  bool matches_whole(std::string_view text) const;
  /// The first match that starts at byte `from` or later. It is a part of `text`.
  std::optional<std::string_view> find(std::string_view text, std::size_t from = 0) const;

 private:
  struct Program;
  std::shared_ptr<const Program> program_;
};

}  // namespace tenon::detail
