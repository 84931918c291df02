#pragma once

/// Parses the one-line declarations of ports and attributes, whose grammar is TensorFlow's.

#include <variant>

#include "scaffold/spec.hpp"

namespace tenon::scaffold {

/// Parses a port such as `x: float`, `xs: N * T` or `x: Ref(T)`. The attributes that it names must
/// be in `spec`.
PortSpec parse_port(std::string_view text, const Spec& spec);

/// Parses an attribute such as `T: {float, double} = DT_FLOAT` or `iterations: int >= 2 = 10`.
std::variant<TypeSpec, AttributeSpec> parse_attribute(std::string_view text);

}  // namespace tenon::scaffold
