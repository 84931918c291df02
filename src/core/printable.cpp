#include "core/printable.hpp"

#include <boost/locale/utf.hpp>

namespace tenon::detail {
namespace {

bool is_control(char32_t point) {
  return point < 0x20 || (point >= 0x7f && point < 0xa0) || (point >= 0x2028 && point <= 0x202e) ||
         (point >= 0x2066 && point <= 0x2069);
}

void append_escape(std::string& text, char kind, char32_t code, int digits) {
  text += {'\\', kind};
  while (digits-- > 0) text += "0123456789abcdef"[(code >> (4 * digits)) % 16];
}

}  // namespace

std::string printable(std::string_view text) {
  namespace utf = boost::locale::utf;
  std::string shown;
  for (auto next = text.begin(); next != text.end();) {
    const auto start = next;
    const utf::code_point point = utf::utf_traits<char>::decode(next, text.end());
    if (point == utf::illegal || point == utf::incomplete) {
      append_escape(shown, 'x', static_cast<unsigned char>(*start), 2);
      next = start + 1;
    } else if (is_control(point)) {
      append_escape(shown, 'u', point, 4);
    } else {
      shown.append(start, next - start);
    }
  }
  return shown;
}

}  // namespace tenon::detail
