#include "io/values/parts.hpp"

#include "op/attributes.hpp"
#include "ops/values/sequence_table.hpp"
#include "ops/values/string_access.hpp"

namespace tenon {
namespace detail {
namespace {

using TypeKind = DatumType::Kind;

DatumType plain_type(DType dtype, Shape shape) {
  return {TypeKind::tensor, {dtype, std::move(shape)}};
}

DatumType with_rank(DatumType array, int rank) {
  array.tensor.shape = Shape::of_rank(rank);
  return array;
}

/// Reads one value from a list of ports. Each function gives nothing if the names do not fit.
class PortParser {
 public:
  explicit PortParser(std::span<const NamedType> ports) : rest_(ports) {}

  std::size_t left() const { return rest_.size(); }

  std::optional<DatumType> value(const std::string& name) {
    if (!take(name + "#present", DType::boolean)) return required(name);
    return holding(TypeKind::optional, required(name + "#value"));
  }

 private:
  std::optional<DatumType> required(const std::string& name) {
    if (take(name + "#table", DType::i64))
      return holding(TypeKind::sequence, element(name + "#elements"));
    if (starts(name + "#keys")) return map(name + "#keys", name + "#values");
    if (starts(name + "#columns"))
      return holding(TypeKind::sequence, map(name + "#columns", name + "#rows"));
    return array(name);
  }

  std::optional<DatumType> map(const std::string& keys_name, const std::string& values_name) {
    const std::optional<DatumType> keys = element(keys_name);
    const std::optional<DatumType> values = element(values_name);
    if (!keys || !values) return std::nullopt;
    return DatumType{TypeKind::map, {}, {*keys, *values}};
  }

  /// An array whose shape is that of the encoding, and says nothing of the value.
  std::optional<DatumType> element(const std::string& name) {
    std::optional<DatumType> type = array(name);
    if (type) type->tensor.shape = Shape::unknown();
    return type;
  }

  std::optional<DatumType> array(const std::string& name) {
    if (const std::optional<TensorType> type = take(name))
      return DatumType{TypeKind::tensor, *type};
    const std::optional<TensorType> spans = take(name + "#spans", DType::i64);
    if (!spans || !take(name + "#characters", DType::u8)) return std::nullopt;
    return DatumType{TypeKind::strings, {{}, spans->shape}};
  }

  static std::optional<DatumType> holding(TypeKind kind, const std::optional<DatumType>& part) {
    return part ? std::optional(DatumType{kind, {}, {*part}}) : std::nullopt;
  }

  bool starts(const std::string& name) const {
    return !rest_.empty() && rest_[0].name.starts_with(name);
  }

  std::optional<TensorType> take(const std::string& name, std::optional<DType> dtype = {}) {
    if (rest_.empty() || rest_[0].name != name || (dtype && rest_[0].type.dtype != dtype))
      return std::nullopt;
    return std::exchange(rest_, rest_.subspan(1))[0].type;
  }

  std::span<const NamedType> rest_;
};

/// Takes a value's ports from the front.
NamedDatumType take_type(std::span<const NamedType>& ports) {
  // The value's own name may have a # too, and its first part adds one or two.
  const std::string& whole = ports[0].name;
  const std::size_t last = whole.rfind('#');
  const std::size_t before =
      last == std::string::npos || last == 0 ? std::string::npos : whole.rfind('#', last - 1);
  for (const std::size_t end : {before, last}) {
    if (end == std::string::npos) continue;
    PortParser parser(ports);
    std::string name = whole.substr(0, end);
    if (const std::optional<DatumType> type = parser.value(name)) {
      ports = ports.last(parser.left());
      return {std::move(name), *type};
    }
  }
  const NamedType& port = std::exchange(ports, ports.subspan(1))[0];
  return {port.name, {TypeKind::tensor, port.type}};
}

/// What stands in for an optional value that is empty.
Datum placeholder(const DatumType& type) {
  if (type.kind == TypeKind::sequence) return Datum::sequence({});
  if (type.kind == TypeKind::map) {
    const auto none = [](DatumType array) {
      array.tensor.shape = {0};
      return placeholder(array);
    };
    return Datum::map(none(type.parts[0]), none(type.parts[1]));
  }
  Ints sizes;
  for (const Dim& dim : type.tensor.shape) sizes.push_back(dim.known() ? dim.size() : 1);
  if (type.kind == TypeKind::tensor) return Tensor(type.tensor.element(), sizes);
  return Datum::strings(sizes, std::vector<std::string>(Shape(sizes).element_count()));
}

/// The elements of the arrays, one after another, under this shape.
Datum joined_arrays(std::span<const Datum> arrays, const DatumType& type, const Ints& shape) {
  if (type.kind == TypeKind::strings) {
    std::vector<std::string> texts;
    for (const Datum& array : arrays)
      texts.insert(texts.end(), array.strings().begin(), array.strings().end());
    return Datum::strings(shape, std::move(texts));
  }
  const Tensor whole = Tensor::uninitialised(type.tensor.element(), shape);
  std::byte* next = whole.data();
  for (const Datum& array : arrays) {
    const Tensor& tensor = array.tensor();
    require(tensor.dtype() == whole.dtype(), "it must hold ", whole.dtype(), ", not ",
            tensor.dtype());
    next = std::copy_n(tensor.data(), tensor.byte_size(), next);
  }
  return whole;
}

void append_sequence(std::vector<Tensor>& tensors, const std::vector<Datum>& items,
                     const DatumType& element) {
  const Tensor table = Tensor::uninitialised(DType::i64, {std::ssize(items), table_width});
  std::int64_t total = 0;
  for (std::size_t i = 0; i < items.size(); ++i) {
    rows_of(raw(table))[i] = TableRow::of(total, items[i].shape());
    total += product(items[i].shape());
  }
  tensors.push_back(table);
  append_parts(tensors, joined_arrays(items, element, {total}), element);
}

void append_map_rows(std::vector<Tensor>& tensors, const std::vector<Datum>& maps,
                     const DatumType& type) {
  const Datum keys = maps.empty() ? placeholder(type).keys() : maps[0].keys();
  std::vector<Datum> rows;
  for (const Datum& map : maps) {
    if (map.keys() != keys) throw Unsupported("the maps of a sequence must have the same keys");
    rows.push_back(map.values());
  }
  append_parts(tensors, keys, type.parts[0]);
  append_parts(tensors, joined_arrays(rows, type.parts[1], {std::ssize(rows), keys.shape()[0]}),
               type.parts[1]);
}

const Tensor& take_tensor(std::span<const Tensor>& tensors) {
  require(!tensors.empty(), "there are too few tensors");
  return std::exchange(tensors, tensors.subspan(1))[0];
}

const Tensor& take_tensor(std::span<const Tensor>& tensors, const TensorType& type) {
  const Tensor& tensor = take_tensor(tensors);
  require(tensor && type.admits(tensor.type()), "a part must be ", type, ", not ", tensor.type());
  return tensor;
}

Datum take_strings(std::span<const Tensor>& tensors) {
  const Tensor& spans = take_tensor(tensors, {DType::i64});
  const StringReader reader(raw(spans), raw(take_tensor(tensors, {DType::u8})));
  std::vector<std::string> texts(reader.size());
  for (std::int64_t i = 0; i < reader.size(); ++i) texts[i] = reader.bytes(i);
  return Datum::strings(spans.shape(), std::move(texts));
}

Datum take_sequence(std::span<const Tensor>& tensors, const DatumType& element) {
  const Tensor& table = take_tensor(tensors, {DType::i64, {Dim(), table_width}});
  const Datum elements = take_datum(tensors, element);
  std::vector<Datum> items;
  for (const TableRow& row : rows_of(raw(table))) {
    row.size_within(product(elements.shape()));
    items.push_back(part_of_array(elements, row.start, row.shape()));
  }
  return Datum::sequence(std::move(items));
}

Datum take_map_rows(std::span<const Tensor>& tensors, const DatumType& type) {
  const Datum keys = take_datum(tensors, type.parts[0]);
  const Datum rows = take_datum(tensors, type.parts[1]);
  const Ints& shape = rows.shape();
  require(shape.size() == 2 && keys.shape() == Ints{shape[1]}, "its keys are ", keys,
          ", but its rows ", rows);
  std::vector<Datum> maps(shape[0]);
  for (std::int64_t i = 0; i < shape[0]; ++i)
    maps[i] = Datum::map(keys, part_of_array(rows, i * shape[1], {shape[1]}));
  return Datum::sequence(std::move(maps));
}

}  // namespace

Datum part_of_array(const Datum& array, std::int64_t start, const Ints& shape) {
  if (array.kind() == Datum::Kind::strings) {
    const auto first = array.strings().begin() + start;
    return Datum::strings(shape, {first, first + product(shape)});
  }
  const Tensor& whole = array.tensor();
  return Tensor::borrow(whole.dtype(), shape, whole.data() + start * size_of(whole.dtype()),
                        whole.storage());
}

std::vector<NamedType> parts_of(const std::string& name, const DatumType& type) {
  const auto both = [&](const char* first, const DatumType& a, const char* second,
                        const DatumType& b) {
    std::vector<NamedType> parts = parts_of(name + first, a);
    std::ranges::move(parts_of(name + second, b), std::back_inserter(parts));
    return parts;
  };
  switch (type.kind) {
    case TypeKind::tensor: return {{name, type.tensor}};
    case TypeKind::strings:
      return both("#spans", plain_type(DType::i64, type.tensor.shape), "#characters",
                  plain_type(DType::u8, {Dim()}));
    case TypeKind::optional:
      return both("#present", plain_type(DType::boolean, {}), "#value", type.parts[0]);
    case TypeKind::map:
      return both("#keys", with_rank(type.parts[0], 1), "#values", with_rank(type.parts[1], 1));
    default: break;
  }
  const DatumType& element = type.parts[0];
  if (is_map_rows(type))
    return both("#columns", with_rank(element.parts[0], 1), "#rows",
                with_rank(element.parts[1], 2));
  return both("#table", plain_type(DType::i64, {Dim(), table_width}), "#elements",
              with_rank(element, 1));
}

void append_parts(std::vector<Tensor>& tensors, const Datum& datum, const DatumType& type) {
  switch (type.kind) {
    case TypeKind::tensor: return tensors.push_back(datum.tensor());
    case TypeKind::strings: {
      const std::vector<std::string>& texts = datum.strings();
      require(type.tensor.shape.admits(datum.shape()), "it must be ", type, ", not ", datum);
      const auto [spans, characters] = encode_strings(datum.shape(), texts);
      tensors.insert(tensors.end(), {spans, characters});
      return;
    }
    case TypeKind::optional:
      tensors.push_back(Tensor::scalar(static_cast<bool>(datum)));
      return append_parts(tensors, datum ? datum : placeholder(type.parts[0]), type.parts[0]);
    case TypeKind::map:
      append_parts(tensors, datum.keys(), with_rank(type.parts[0], 1));
      return append_parts(tensors, datum.values(), with_rank(type.parts[1], 1));
    default: break;
  }
  if (is_map_rows(type)) return append_map_rows(tensors, datum.items(), type.parts[0]);
  DatumType element = type.parts[0];
  element.tensor.shape = Shape::unknown();
  append_sequence(tensors, datum.items(), element);
}

Datum take_datum(std::span<const Tensor>& tensors, const DatumType& type) {
  switch (type.kind) {
    case TypeKind::tensor: return take_tensor(tensors);
    case TypeKind::strings: return take_strings(tensors);
    case TypeKind::optional: {
      const bool is_present = take_tensor(tensors, {DType::boolean, {}}).values<bool>()[0];
      const Datum value = take_datum(tensors, type.parts[0]);
      return is_present ? value : Datum();
    }
    case TypeKind::map: {
      const Datum keys = take_datum(tensors, type.parts[0]);
      return Datum::map(keys, take_datum(tensors, type.parts[1]));
    }
    default:
      return is_map_rows(type) ? take_map_rows(tensors, type.parts[0])
                               : take_sequence(tensors, type.parts[0]);
  }
}

}  // namespace detail

std::vector<NamedDatumType> datum_types(const std::vector<NamedType>& ports) {
  std::vector<NamedDatumType> types;
  for (std::span rest(ports); !rest.empty();) types.push_back(detail::take_type(rest));
  return types;
}

std::vector<Tensor> to_tensors(const std::vector<NamedType>& ports,
                               const std::vector<Datum>& data) {
  const std::vector<NamedDatumType> types = datum_types(ports);
  require(data.size() == types.size(), "the model takes ", types.size(), " input(s), not ",
          data.size());
  std::vector<Tensor> tensors;
  for (std::size_t i = 0; i < data.size(); ++i) {
    detail::within([&] { return "input " + detail::in_quotes(types[i].name); },
                   [&] { detail::append_parts(tensors, data[i], types[i].type); });
  }
  return tensors;
}

std::vector<Datum> to_data(const std::vector<NamedType>& ports,
                           const std::vector<Tensor>& tensors) {
  require(tensors.size() == ports.size(), "there are ", tensors.size(), " tensors, not ",
          ports.size());
  std::span rest(tensors);
  std::vector<Datum> data;
  for (const NamedDatumType& each : datum_types(ports)) {
    data.push_back(detail::within([&] { return "output " + detail::in_quotes(each.name); },
                                  [&] { return detail::take_datum(rest, each.type); }));
  }
  return data;
}

std::vector<Datum> run_on_data(const Model& model, const std::vector<Datum>& inputs) {
  return to_data(model.outputs(), model.run(to_tensors(model.inputs(), inputs)));
}

}  // namespace tenon
