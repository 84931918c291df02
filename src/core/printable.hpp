#pragma once

#include <string>
#include <string_view>

namespace tenon::detail {

/// The text with escapes for whatever a terminal would obey instead of showing. Control characters,
/// line separators and changes of writing direction become `\u001b` and so on, and a byte that is
/// not part of valid UTF-8 becomes `\xff`. A second call changes nothing.
std::string printable(std::string_view text);

}  // namespace tenon::detail
