#pragma once

/// Partial evaluation of the short lists of numbers in which exporters compute shapes.
///
/// A list may be known in part, or in terms of open sizes. If x is f32[?,length,384], then:
///
///     %sizes = ShapeOf(%x)                 [?, length, 384]
///     %first = Slice(%sizes, 0 to 2)       [?, length]
///     %shape = Concat(%first, [12, 32])    [?, length, 12, 32]

#include <tenon/graph/graph.hpp>

namespace tenon::detail {

/// As in `Sizes`, a float is held as the bits of a double.
using KnownElement = std::optional<Size>;
using KnownElements = std::vector<KnownElement>;

/// True if a tensor of this type could be such a list. It is no longer than any list of pads.
bool is_size_list(const TensorType& type);

/// An item for each element of the tensor, which is empty where only a run can tell the value.
/// There are no items unless it is such a list.
KnownElements known_elements(const Graph& graph, Entry entry);

/// The same if every element is known, and otherwise nothing.
std::optional<std::vector<Size>> all_elements(const Graph& graph, Entry entry);

/// The value of a formula on one element of each of its inputs.
KnownElement evaluate_on_sizes(const Traced& formula, std::span<const KnownElement> inputs);

}  // namespace tenon::detail
