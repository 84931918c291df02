#pragma once

/// Makes and reads the values of `io/onnx/value_tree.hpp`, other than sequences.

#include <tenon/io/datum.hpp>

#include "io/onnx/vocabulary.hpp"

namespace tenon::detail::onnx {

/// What a mapping gives as its `trees`.
extern const TreeImport tree_import;

using TreeKind = ValueTree::Kind;

// Arrays, which are tensors or strings.

inline bool is_strings(const ValueTree& tree) { return tree.kind == TreeKind::strings; }
inline bool is_array(const ValueTree& tree) {
  return tree.kind == TreeKind::tensor || is_strings(tree);
}

inline ValueTree strings_tree(const AnyValue& spans, const AnyValue& characters) {
  return {TreeKind::strings, {spans, characters}};
}
ValueTree constant_strings(Graph& graph, const Datum& strings);

/// The tensor that has an array's shape: itself, or the spans of strings.
inline const AnyValue& elements_of(const ValueTree& array) {
  return is_strings(array) ? array.parts[0].tensor : array.tensor;
}
inline const AnyValue& characters_of(const ValueTree& strings) { return strings.parts[1].tensor; }
/// The array with other elements, which were picked from its own.
inline ValueTree with_elements(const ValueTree& array, const AnyValue& elements) {
  return is_strings(array) ? strings_tree(elements, characters_of(array)) : elements;
}

/// The length of each string, in bytes.
AnyValue string_lengths(const AnyValue& spans);
/// Their sum, as a scalar to which a kernel's `size` can be deferred.
AnyValue total_length(const AnyValue& spans);
/// Gives all these strings the same characters, so that their spans can be mixed.
void share_characters(Trees& arrays);
/// Drops the characters that no span has, from all the strings in a value.
void compact_strings(ValueTree& tree);

/// These throw if the input is of another kind.
const ValueTree& array_input(NodeImport& node, int i);
const ValueTree& strings_input(NodeImport& node, int i);
/// An attribute that is a string, a list of them or a tensor of them. It is empty if it is absent.
Datum strings_attribute(NodeImport& node, std::string_view name);

// Optionals.

/// The value itself if it is optional already.
ValueTree as_optional(Graph& graph, const ValueTree& value);
/// What an optional holds, or any other value itself. If it is empty, a node of this name fails.
ValueTree held_by(const ValueTree& value, const std::string& name);

// Values of any kind.

/// It says nothing of shapes.
DatumType type_of(const ValueTree& tree);
void require_same_type(const DatumType& a, const DatumType& b);

/// A value in its *standard form*, whose leaves are the parts that `io/values/parts.hpp` lists.
/// `make` gives each of them.
ValueTree standard_value(const std::string& name, const DatumType& type,
                         const std::function<AnyValue(const NamedType&)>& make);
/// The same, on new inputs of the graph.
ValueTree add_inputs(Graph& graph, const std::string& name, const DatumType& type);
/// Brings a value into its standard form.
ValueTree standardised(Graph& graph, const ValueTree& tree);

}  // namespace tenon::detail::onnx
