#pragma once

/// Tenon's exceptions, and the two functions that throw them:
///
///     require(k <= n, "k is ", k, ", but the axis has only ", n, " elements");
///     fail("there is no input named ", name);

#include <concepts>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>

namespace tenon {

/// Thrown whenever Tenon refuses something, such as a bad file, a graph that cannot be typed, or
/// inputs that do not fit a program.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Thrown for a model that may well be valid, but needs something that Tenon or the registry lacks.
class Unsupported : public Error {
 public:
  using Error::Error;
};

namespace detail {

/// Returns the shortest text that reads back as the same number.
std::string number_text(float value);
std::string number_text(double value);

template <class Part>
void append(std::string& text, const Part& part) {
  if constexpr (std::convertible_to<const Part&, std::string_view>) {
    text += std::string_view(part);
  } else if constexpr (std::floating_point<Part>) {
    text += number_text(part);
  } else {
    using std::to_string;
    text += to_string(part);
  }
}

/// One piece of a message. Its type is erased, so that the many places that can fail share the code
/// that formats it.
struct TextPart {
  template <class Part>
  TextPart(const Part& part)
      : value(&part), add([](std::string& text, const void* held) {
          append(text, *static_cast<const Part*>(held));
        }) {}
  TextPart(const char* part) : value(part) {}

  const void* value;
  /// Appends `value` to the text. It is null if `value` is a C string.
  void (*add)(std::string& text, const void* value) = nullptr;
};

std::string joined_text(std::initializer_list<TextPart> parts);
[[noreturn, gnu::cold]] void throw_error(std::initializer_list<TextPart> parts);
/// Throws `error` again, with `place` in front of its message. An `Unsupported` stays one.
[[noreturn, gnu::cold]] void throw_within(const TextPart& place, const Error& error);

template <class... Parts>
std::string concat(const Parts&... parts) {
  return joined_text({TextPart(parts)...});
}

template <class Range, class Show>
std::string join(const Range& items, std::string_view separator, Show show) {
  std::string text;
  std::string_view gap;
  for (const auto& item : items) {
    text += gap;
    append(text, show(item));
    gap = separator;
  }
  return text;
}

template <class Range>
std::string join(const Range& items, std::string_view separator) {
  return join(items, separator, [](const auto& item) { return item; });
}

/// Runs `work`, and puts `place()` in front of any Error that leaves it.
template <class Place, class Work>
decltype(auto) within(const Place& place, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw_within(place(), error);
  }
}

}  // namespace detail

/// Throws an Error whose message joins the parts: text, numbers and anything with a `to_string`.
template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  detail::throw_error({detail::TextPart(parts)...});
}

/// Calls `fail` unless the condition holds. The message is formatted only then.
template <class... Parts>
constexpr void require(bool condition, const Parts&... parts) {
  if (!condition) fail(parts...);
}

}  // namespace tenon
