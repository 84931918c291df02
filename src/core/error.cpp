#include <array>
#include <charconv>

#include <tenon/core/error.hpp>

namespace tenon::detail {
namespace {

template <class T>
std::string shortest_text(T value) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr};
}

}  // namespace

std::string number_text(float value) { return shortest_text(value); }
std::string number_text(double value) { return shortest_text(value); }

std::string joined_text(std::initializer_list<TextPart> parts) {
  std::string text;
  for (const TextPart& part : parts) {
    if (part.add != nullptr) {
      part.add(text, part.value);
    } else {
      text += static_cast<const char*>(part.value);
    }
  }
  return text;
}

void throw_error(std::initializer_list<TextPart> parts) { throw Error(joined_text(parts)); }

void throw_within(const TextPart& place, const Error& error) {
  const std::string message = joined_text({place, ": ", error.what()});
  if (dynamic_cast<const Unsupported*>(&error) != nullptr) throw Unsupported(message);
  throw Error(message);
}

}  // namespace tenon::detail
