#pragma once

#include <tenon/op/attributes.hpp>

namespace tenon::detail {

/// `value` as the alternative that `model` has. Throws if that would change its meaning.
AttributeValue coerce(const AttributeValue& value, const AttributeValue& model);

/// Reals are compared by their bits, so that 0 and -0 differ and NaN equals itself.
bool identical(const AttributeValue& a, const AttributeValue& b);

/// Equal for identical values.
std::size_t hash(const AttributeValue& value);

/// In double quotes, with quotes, backslashes and control characters escaped as in JSON.
std::string in_quotes(std::string_view text);

}  // namespace tenon::detail
