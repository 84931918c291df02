#pragma once

/// Writes attributes as text and reads them back, for saved graphs and for `Op::parse`.

#include <tenon/op/attributes.hpp>

namespace tenon::detail {

/// Reads text as a value of the same kind as `prototype`. It takes Python's spellings too: `True`,
/// `1e-05`, `(3,)`, `(2L, 3L)`, and `None` for an empty list.
AttributeValue parse_attribute(std::string_view text, const AttributeValue& prototype);

/// Returns text that `parse_attribute` reads back exactly, or nothing for a tensor or a graph.
std::optional<std::string> attribute_text(const AttributeValue& value);

}  // namespace tenon::detail
