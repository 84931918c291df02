#pragma once

/// The tensors that stand for a value among a graph's inputs or outputs, which are its *parts*.
///
/// Their names say what they make up, so that survives whatever keeps a graph's names:
///
///     text    string[n]          text#spans, text#characters
///     xs      seq(f32)           xs#table, xs#elements
///     mask    optional(f32[3])   mask#present, mask#value
///     counts  map(string, i64)   counts#keys#spans, counts#keys#characters, counts#values
///     scores  seq(map(i64, f32)) scores#columns, scores#rows

#include <tenon/io/datum.hpp>

namespace tenon::detail {

/// The parts of a value, in order.
std::vector<NamedType> parts_of(const std::string& name, const DatumType& type);

/// Appends a tensor for each part. Throws if the value is not of the type's kind.
void append_parts(std::vector<Tensor>& tensors, const Datum& datum, const DatumType& type);
/// Takes the value's parts from the front of `tensors`.
Datum take_datum(std::span<const Tensor>& tensors, const DatumType& type);

/// Some of an array's elements, under this shape. Numbers are shared.
Datum part_of_array(const Datum& array, std::int64_t start, const Ints& shape);

inline bool is_array(const DatumType& type) {
  return type.kind == DatumType::Kind::tensor || type.kind == DatumType::Kind::strings;
}

/// Whether it is a sequence of maps.
inline bool is_map_rows(const DatumType& type) {
  return type.kind == DatumType::Kind::sequence && type.parts[0].kind == DatumType::Kind::map;
}

}  // namespace tenon::detail
