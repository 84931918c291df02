#pragma once

/// Turns a user's words into C++ source in which they can only be words.

#include <map>
#include <string>
#include <string_view>

#include "core/names.hpp"

namespace tenon::scaffold {

/// Not a keyword, a reserved name or a standard macro either.
bool is_identifier(std::string_view name);
/// Throws, saying why, unless it is one.
void check_identifier(std::string_view name);

using detail::snake_case;
std::string camel_case(std::string_view name);

/// A literal for exactly these bytes, which goes on after each line end at the given indent.
std::string string_literal(std::string_view text, int indent = 0);

using Fillings = std::map<std::string_view, std::string>;

/// Replaces each `@key@` of the form. What it inserts is not looked at again.
std::string fill(std::string_view form, const Fillings& fillings);

}  // namespace tenon::scaffold
