#pragma once

/// ONNX's messages for values of any kind, and for their types.

#include <tenon/io/datum.hpp>

#include "io/onnx/source_files.hpp"

namespace tenon::detail::onnx {

/// From a `TypeProto`. Throws `Unsupported` for a nesting that has no encoding in tensors.
DatumType decode_datum_type(std::string_view message);
/// Whether a `TypeProto` is that of an optional value.
bool is_optional_type(std::string_view message);

// These two take a `TensorProto`.
bool holds_strings(std::string_view message);
Datum decode_strings(std::string_view message);

/// From a `TensorProto`, `SequenceProto`, `OptionalProto` or `MapProto`, as `type` says.
Datum decode_datum(std::string_view message, const DatumType& type, SourceFiles& files);
std::string encode_datum(const Datum& datum, const DatumType& type);

}  // namespace tenon::detail::onnx
