#include "io/values/datum_proto.hpp"

#include <protozero/pbf_writer.hpp>

#include "io/onnx/proto.hpp"
#include "io/onnx/tensor.hpp"
#include "io/onnx/wire.hpp"
#include "io/values/parts.hpp"

namespace tenon::detail::onnx {
namespace {

using DeclaredKind = DatumType::Kind;

// The numbers of the fields of each message.
struct InType {
  enum : std::uint8_t { tensor = 1, sequence = 4, map = 5, optional = 9 };
  /// Of the messages in those fields.
  enum : std::uint8_t { element = 1, key = 1, value = 2 };
};
struct InTensor {
  enum : std::uint8_t { dims = 1, data_type = 2, string_data = 6 };
};
/// A `SequenceProto` and an `OptionalProto` have the same.
struct InHolder {
  enum : std::uint8_t { element_type = 2, tensor = 3, sequence = 5, map = 6 };
};
struct InMap {
  enum : std::uint8_t { key_type = 2, keys = 3, string_keys = 4, values = 5 };
};

std::int64_t integer_at(std::string_view message, unsigned number) {
  std::int64_t found = 0;
  for_each_field(message, [&](const Field& field) {
    if (field.number() == number) found = field.integer();
  });
  return found;
}

DatumType array_type(std::int64_t code, const Shape& shape) {
  if (code == string_code) return {DeclaredKind::strings, {{}, shape}};
  return {DeclaredKind::tensor, {dtype_from_code(code), shape}};
}

/// `outermost` is the first of `levels` that the type may be, which bounds the recursion.
DatumType decode_nested_type(std::string_view message, std::size_t outermost) {
  constexpr std::array levels{InType::optional, InType::sequence, InType::map};
  for (std::size_t level = outermost; level < levels.size(); ++level) {
    const std::string_view held = bytes_at(message, levels[level]);
    if (held.empty()) continue;
    if (levels[level] == InType::map) {
      const DatumType keys = array_type(integer_at(held, InType::key), Shape::unknown());
      return {DeclaredKind::map,
              {},
              {keys, decode_nested_type(bytes_at(held, InType::value), level + 1)}};
    }
    return {levels[level] == InType::optional ? DeclaredKind::optional : DeclaredKind::sequence,
            {},
            {decode_nested_type(bytes_at(held, InType::element), level + 1)}};
  }
  const std::string_view tensor = bytes_at(message, InType::tensor);
  if (tensor.empty() && !message.empty())
    throw Unsupported("sparse tensors, and sequences or maps of such values, are not supported");
  const std::int64_t code = integer_at(tensor, InType::element);
  if (outermost == 0 && code != string_code) return {DeclaredKind::tensor, decode_type(message)};
  return array_type(code, decode_shape(tensor));
}

unsigned field_for(const DatumType& held) {
  return detail::is_array(held)           ? InHolder::tensor
         : held.kind == DeclaredKind::map ? InHolder::map
                                          : InHolder::sequence;
}

/// What a `SequenceProto` or an `OptionalProto` holds.
std::vector<Datum> decode_held(std::string_view message, const DatumType& held,
                               SourceFiles& files) {
  std::vector<Datum> items;
  for_each_field(message, [&](const Field& field) {
    if (field.number() == field_for(held)) {
      items.push_back(decode_datum(field.bytes(), held, files));
    } else if (field.number() > InHolder::element_type) {
      fail("it is not a sequence or an optional of ", held);
    }
  });
  return items;
}

std::string encode_held(std::span<const Datum> items, const DatumType& held) {
  std::string message;
  protozero::pbf_writer writer(message);
  // The code of each kind is two less than the number of its field.
  writer.add_int64(InHolder::element_type, field_for(held) - 2);
  for (const Datum& item : items) writer.add_bytes(field_for(held), encode_datum(item, held));
  return message;
}

/// A `MapProto` has a tensor for each value.
Datum joined_scalars(const std::vector<Datum>& scalars, const DatumType& type) {
  for (const Datum& each : scalars)
    require(product(each.shape()) == 1, "a value of a map must be a scalar, not ", each);
  std::vector<Tensor> parts;
  append_parts(parts, Datum::sequence(scalars), {DeclaredKind::sequence, {}, {type}});
  std::span<const Tensor> elements = std::span(parts).subspan(1);
  return take_datum(elements, type);
}

Datum decode_map(std::string_view message, const DatumType& type, SourceFiles& files) {
  std::vector<std::int64_t> numbers;
  std::vector<std::string> texts;
  for_each_field(message, [&](const Field& field) {
    if (field.number() == InMap::keys) field.append_to(numbers);
    if (field.number() == InMap::string_keys) texts.emplace_back(field.bytes());
  });
  const DatumType& key = type.parts[0];
  const Datum keys = key.kind == DeclaredKind::strings
                         ? Datum::strings(std::move(texts))
                         : Tensor::of({std::ssize(numbers)}, numbers).cast(key.tensor.element());
  const DatumType& value = type.parts[1];
  return Datum::map(
      keys, joined_scalars(decode_held(bytes_at(message, InMap::values), value, files), value));
}

std::string encode_map(const Datum& map) {
  std::string message;
  protozero::pbf_writer writer(message);
  const Datum& keys = map.keys();
  if (keys.kind() == Datum::Kind::strings) {
    writer.add_int64(InMap::key_type, string_code);
    for (const std::string& key : keys.strings()) writer.add_bytes(InMap::string_keys, key);
  } else {
    writer.add_int64(InMap::key_type, code_of_dtype(keys.tensor().dtype()));
    const Tensor numbers = keys.tensor().cast(DType::i64);
    for (const std::int64_t key : numbers.values<std::int64_t>())
      writer.add_int64(InMap::keys, key);
  }
  std::vector<Datum> scalars(keys.shape()[0]);
  for (std::int64_t i = 0; i < std::ssize(scalars); ++i)
    scalars[i] = part_of_array(map.values(), i, {});
  writer.add_bytes(InMap::values, encode_held(scalars, {}));
  return message;
}

std::string encode_string_tensor(const Datum& strings) {
  std::string message;
  protozero::pbf_writer writer(message);
  for (const std::int64_t size : strings.shape()) writer.add_int64(InTensor::dims, size);
  writer.add_int64(InTensor::data_type, string_code);
  for (const std::string& text : strings.strings()) writer.add_bytes(InTensor::string_data, text);
  return message;
}

}  // namespace

DatumType decode_datum_type(std::string_view message) { return decode_nested_type(message, 0); }

bool is_optional_type(std::string_view message) {
  return !bytes_at(message, InType::optional).empty();
}

bool holds_strings(std::string_view message) {
  return integer_at(message, InTensor::data_type) == string_code;
}

Datum decode_strings(std::string_view message) {
  std::vector<std::int64_t> shape;
  std::vector<std::string> texts;
  for_each_field(message, [&](const Field& field) {
    if (field.number() == InTensor::dims) field.append_to(shape);
    if (field.number() == InTensor::string_data) texts.emplace_back(field.bytes());
  });
  return Datum::strings(Ints::from(shape), std::move(texts));
}

Datum decode_datum(std::string_view message, const DatumType& type, SourceFiles& files) {
  if (detail::is_array(type))
    return holds_strings(message) ? decode_strings(message) : decode_tensor(message, files);
  if (type.kind == DeclaredKind::map) return decode_map(message, type, files);
  std::vector<Datum> items = decode_held(message, type.parts.at(0), files);
  if (type.kind == DeclaredKind::sequence) return Datum::sequence(std::move(items));
  return items.empty() ? Datum() : items.back();
}

std::string encode_datum(const Datum& datum, const DatumType& type) {
  if (type.kind == DeclaredKind::optional)
    return encode_held({&datum, datum ? 1U : 0U}, type.parts.at(0));
  switch (datum.kind()) {
    case Datum::Kind::strings: return encode_string_tensor(datum);
    case Datum::Kind::map: return encode_map(datum);
    case Datum::Kind::sequence: {
      const std::vector<Datum>& items = datum.items();
      const bool has_maps = items.empty() ? is_map_rows(type) : items[0].kind() == Datum::Kind::map;
      return encode_held(items, {has_maps ? DeclaredKind::map : DeclaredKind::tensor});
    }
    default: return encode_tensor(datum.tensor());
  }
}

}  // namespace tenon::detail::onnx
