#pragma once

#include <tenon/graph/node.hpp>

namespace tenon::detail {

/// If a graph has this attribute, `widen_halves` gives each node that it retypes an annotation of
/// this name, with the type that the node had. `narrow_halves` reads those.
inline constexpr const char* half_note = "tenon.half";

/// The text of that annotation, which is empty if the node has none.
std::string_view half_note_of(const Node& node);

}  // namespace tenon::detail
