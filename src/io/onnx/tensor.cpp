#include "io/onnx/tensor.hpp"

#include <algorithm>
#include <charconv>
#include <map>

#include <protozero/pbf_writer.hpp>

#include "io/file.hpp"
#include "io/onnx/outline.hpp"
#include "io/onnx/wire.hpp"
#include "io/tensor_bytes.hpp"
#include "op/attributes.hpp"

namespace tenon::detail::onnx {
namespace {

enum TensorField : std::uint8_t {
  dims = 1,
  data_type = 2,
  float_data = 4,
  int32_data = 5,
  int64_data = 7,
  name = 8,
  raw_data = 9,
  double_data = 10,
  uint64_data = 11,
  external_data = 13,
  data_location = 14
};

/// In the order of DType.
constexpr std::int64_t type_codes[dtype_count] = {9,  3,  5,  6,  7,  2,  4,  12, 13, 10, 16, 1, 11,
                                                  14, 15, 17, 18, 19, 20, 24, 23, 22, 21, 26, 25};

/// `onnx.proto` asks that external data start at a page, so that readers can map it.
constexpr std::int64_t external_alignment = 4096;

/// The fields of a `TensorProto`. They give the elements in one of several ways.
struct TensorProto {
  std::int64_t code = 0;
  std::vector<std::int64_t> shape;
  std::string_view raw;
  std::string reals;
  std::vector<std::int64_t> integers;
  /// As `elements_in_file` describes.
  std::vector<std::int64_t> in_file;
  bool is_marked_external = false;
  std::map<std::string_view, std::string_view> external;

  explicit TensorProto(std::string_view message) {
    for_each_field(message, [&](const Field& field) {
      switch (field.number()) {
        case dims: return field.append_to(shape);
        case float_data:
        case double_data: return field.append_to(reals);
        case int32_data:
        case int64_data:
        case uint64_data: return field.append_to(integers);
        case elements_in_file: return field.append_to(in_file);
        case data_type: code = field.integer(); break;
        case data_location: is_marked_external = field.integer() == 1; break;
        case raw_data: raw = field.bytes(); break;
        case external_data:
          external[bytes_at(field.bytes(), 1)] = bytes_at(field.bytes(), 2);
          break;
        default: break;
      }
    });
  }

  bool is_external() const {
    return !external.empty() && (is_marked_external || (raw.empty() && in_file.empty()));
  }

  std::string_view location() const {
    require(external.contains("location"), "its external data has no location");
    return external.at("location");
  }

  /// 0 if it is not given.
  std::int64_t external_number(std::string_view key) const {
    std::int64_t number = 0;
    if (!external.contains(key)) return number;
    const std::string_view text = external.at(key);
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    require(error == std::errc() && end == text.data() + text.size() && number >= 0,
            "its external data has a malformed ", key);
    return number;
  }
};

Tensor read_external(const TensorProto& proto, DType dtype, const Ints& shape, SourceFiles& files) {
  const std::int64_t needed = TensorType{dtype, shape}.byte_size();
  // As in ONNX Runtime, a length of 0 stands for whatever the tensor needs.
  const std::int64_t length = proto.external_number("length");
  if (needed == 0 && length == 0) return tensor_from_bytes(dtype, shape, {});
  const std::int64_t offset = proto.external_number("offset");
  const InputFile& file = files.external(proto.location());
  return about_file(file.path(), [&] {
    return tensor_from_file(dtype, shape, file, offset, length > 0 ? length : needed);
  });
}

Tensor read_elements(TensorProto& proto, DType dtype, const Ints& shape, SourceFiles& files) {
  if (proto.is_external()) return read_external(proto, dtype, shape, files);
  if (!proto.in_file.empty()) {
    if (proto.in_file.size() != 3) fail_damaged();
    const std::int64_t field = proto.in_file[0];
    const std::int64_t offset = proto.in_file[1];
    const std::int64_t size = proto.in_file[2];
    if (field == raw_data || field == float_data || field == double_data) {
      return tensor_from_file(dtype, shape, files.own(), offset, size);
    }
    append_varints(files.own().read(offset, size), proto.integers);
  }
  std::string gathered = std::move(proto.reals);
  // Narrow integers and the bits of half types are the low bytes of these.
  const int width = std::min(size_of(dtype), 8);
  for (const std::int64_t& value : proto.integers) {
    gathered.append(reinterpret_cast<const char*>(&value), width);
  }
  return tensor_from_bytes(dtype, shape, gathered.empty() ? proto.raw : gathered);
}

}  // namespace

DType dtype_from_code(std::int64_t code) {
  const auto* found = std::ranges::find(type_codes, code);
  if (found != std::end(type_codes)) return static_cast<DType>(found - type_codes);
  require(code > 0, "it has no element type");
  require(code < 256, "it is damaged: ONNX has no element type ", code);
  throw Unsupported(code == string_code ? "it holds strings, which are not supported here"
                                        : concat("ONNX element type ", code, " is not supported"));
}

std::int64_t code_of_dtype(DType dtype) { return type_codes[static_cast<int>(dtype)]; }

std::string_view tensor_name(std::string_view message) { return bytes_at(message, name); }

std::optional<std::string_view> tensor_location(std::string_view message) {
  const TensorProto proto(message);
  return proto.is_external() ? std::optional(proto.location()) : std::nullopt;
}

Tensor decode_tensor(std::string_view message, SourceFiles& files) {
  TensorProto proto(message);
  const DType dtype = dtype_from_code(proto.code);
  const Ints shape = Ints::from(proto.shape);
  if (bit_width(dtype) >= 8) return read_elements(proto, dtype, shape, files);
  const std::int64_t bytes = ceil_div(Shape(shape).element_count(), 8 / bit_width(dtype));
  return unpacked(dtype, shape, read_elements(proto, DType::u8, {bytes}, files));
}

std::string encode_tensor(const Tensor& tensor, const std::string& own_name,
                          ExternalData* external) {
  require(external != nullptr || tensor.byte_size() < std::numeric_limits<std::int32_t>::max(),
          "a .pb file holds less than 2 GB; use a .npy file");
  std::string message;
  protozero::pbf_writer writer(message);
  for (const std::int64_t size : tensor.shape()) writer.add_int64(dims, size);
  writer.add_int64(data_type, code_of_dtype(tensor.dtype()));
  if (!own_name.empty()) writer.add_string(name, own_name);
  const Tensor stored = packed(tensor);
  const std::string_view bytes = bytes_of(stored);
  if (external == nullptr) {
    writer.add_bytes(raw_data, bytes.data(), bytes.size());
    return message;
  }
  external->bytes.resize(round_up(std::ssize(external->bytes), external_alignment));
  const std::pair<std::string, std::string> entries[] = {{"location", external->location},
                                                         {"offset", concat(external->bytes.size())},
                                                         {"length", concat(bytes.size())}};
  for (const auto& [key, text] : entries) {
    protozero::pbf_writer entry(writer, external_data);
    entry.add_string(1, key);
    entry.add_string(2, text);
  }
  writer.add_int64(data_location, 1);
  external->bytes += bytes;
  return message;
}

}  // namespace tenon::detail::onnx
