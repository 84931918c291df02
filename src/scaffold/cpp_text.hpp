#pragma once

/// Puts a user's text into generated C++, in such a way that it can never be taken for code.

#include <map>
#include <string>
#include <string_view>

#include "core/names.hpp"

namespace tenon::scaffold {

/// True for a C++ identifier that is not a keyword, a reserved name or a standard macro.
bool is_identifier(std::string_view name);
/// Throws, saying why, unless `is_identifier(name)`.
void check_identifier(std::string_view name);

using detail::snake_case;
std::string camel_case(std::string_view name);

/// Returns a string literal for exactly these bytes. After each line end in the text, the literal
/// goes on in a new line at the given indent.
std::string string_literal(std::string_view text, int indent = 0);

using Substitutions = std::map<std::string_view, std::string>;

/// Replaces each `@key@` of a template. What it inserts is not looked at again.
std::string fill(std::string_view pattern, const Substitutions& substitutions);

}  // namespace tenon::scaffold
