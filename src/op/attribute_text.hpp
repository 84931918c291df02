#pragma once

#include <tenon/op/attributes.hpp>

namespace tenon::detail {

/// Reads text as the alternative that `model` has. It takes Python's spellings too: `True`,
/// `1e-05`, `(3,)`, `(2L, 3L)`, and `None` for an empty list.
AttributeValue parse_attribute(std::string_view text, const AttributeValue& model);

/// Text that `parse_attribute` reads back exactly. Nothing for a tensor or a graph.
std::optional<std::string> attribute_text(const AttributeValue& value);

}  // namespace tenon::detail
