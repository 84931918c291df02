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

}  // namespace tenon::detail
