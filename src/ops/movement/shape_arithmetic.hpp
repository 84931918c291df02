#pragma once

/// Partial evaluation of the short lists of integers in which exporters compute shapes.
///
/// A list may be known in part. If x is f32[?,?,384], then:
///
///     %sizes = ShapeOf(%x)                 [?, ?, 384]
///     %first = Slice(%sizes, 0 to 2)       [?, ?]
///     %shape = Concat(%first, [12, 32])    [?, ?, 12, 32]

#include <tenon/graph/graph.hpp>

namespace tenon::detail {

using KnownElements = std::vector<std::optional<std::int64_t>>;

/// An item for each element of the tensor, which is empty where only a run can tell the value.
/// There are no items if the tensor's shape is not known, or it is longer than any list of pads.
KnownElements known_elements(const Graph& graph, Entry entry);

}  // namespace tenon::detail
