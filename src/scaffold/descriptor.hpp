#pragma once

/// Generates the header that holds a spec's descriptor.

#include "scaffold/spec.hpp"

namespace tenon::scaffold {

/// The forms of body that can be generated.
enum class Form : std::uint8_t { formula, indexed, scatter, kernel };

/// False if only a kernel can serve its ports.
bool can_be_traced(const Spec& spec);

/// Returns the form from which Tenon derives most, among those that the ports allow.
Form best_form(const Spec& spec);

/// Returns the C++ name of a port or an attribute. That is its own name, unless the generated code
/// uses it for something else.
std::string variable_name(const Spec& spec, const std::string& name);

/// Returns lines for the author to replace, which throw until then.
std::string placeholder(const Spec& spec, std::string_view part, std::string_view advice,
                        const std::string& file, std::string_view ending = "");

std::string descriptor_source(const Spec& spec, Form form);

}  // namespace tenon::scaffold
