#pragma once

/// The forms that a sequence's runs take, from the cheapest to the most general:
///
///     arrays    PyTorch's lists. Operators on them vanish during the import.
///     a stack   From `unbind`, or a loop that appends tensors of one shape. Plain operators serve.
///     packed    Any tensors, in numbers that only a run tells. This needs `ops::sequences`.

#include "io/onnx/values/trees.hpp"

namespace tenon::detail::onnx {

/// A sequence with more is packed, so that importing a long one takes linear time.
inline constexpr std::int64_t most_runs = 256;

/// An empty `dtype` means strings.
ValueTree sequence_of(std::optional<DType> dtype, Trees runs);
/// The sequence that holds just this array.
ValueTree sequence_of(const ValueTree& array);
ValueTree stack_run(const ValueTree& array, std::int64_t axis);

/// The size of an axis, as an i64 scalar.
AnyValue scalar_size(const AnyValue& x, std::int64_t axis);
ValueTree flat_array(const ValueTree& array);
/// The Concat of one or more arrays.
ValueTree joined_along(Trees arrays, std::int64_t axis, const std::string& name = {});
/// The first elements of a vector, whose number only a run tells.
AnyValue first_elements(const AnyValue& vector, const AnyValue& count);

/// The packed run that `op` cuts an array into. Its `count` is filled in.
ValueTree split_run(const ValueTree& array, const ops::SplitToSequence& op, const AnyValue& split,
                    const std::string& name = {});
/// All of a sequence as one packed run.
ValueTree packed_run(Graph& graph, const ValueTree& sequence);
/// The same as a stack, if that can hold it.
ValueTree single_run(Graph& graph, const ValueTree& sequence);

/// An i64 scalar.
AnyValue sequence_length(Graph& graph, const ValueTree& sequence);
/// The element of a stack or a packed run at an i64 scalar. A node of this name checks its range.
ValueTree element_at(const ValueTree& run, const AnyValue& position, const std::string& name);

}  // namespace tenon::detail::onnx
