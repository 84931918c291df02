#pragma once

/// Converts, compares and prints the values of attributes.

#include <tenon/op/attributes.hpp>

namespace tenon::detail {

/// Converts `value` to the same kind as `prototype`. Throws if that would change its meaning.
AttributeValue coerce(const AttributeValue& value, const AttributeValue& prototype);

/// True if two values are the same. Reals are compared by their bits, so that 0 and -0 differ and
/// NaN equals itself.
bool identical(const AttributeValue& a, const AttributeValue& b);

/// Returns a hash that is equal for `identical` values.
std::size_t hash(const AttributeValue& value);

/// Puts text in double quotes, and escapes quotes, backslashes and control characters as JSON does.
std::string in_quotes(std::string_view text);

/// One element of a tensor, converted.
double real_at(const Tensor& tensor, std::int64_t i);
std::int64_t integer_at(const Tensor& tensor, std::int64_t i);

/// Nothing unless the value is one or more integers or truth values.
std::optional<RecycledVector<std::int64_t>> as_integers(const AttributeValue& value);

}  // namespace tenon::detail
