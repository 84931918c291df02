#include "io/onnx/tensor.hpp"

#include <algorithm>
#include <charconv>
#include <map>

#include <protozero/pbf_writer.hpp>

#include "io/file.hpp"
#include "io/onnx/external.hpp"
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

std::string read_external(const std::map<std::string_view, std::string_view>& entries,
                          const std::filesystem::path& file, std::int64_t size) {
  const auto number = [&](std::string_view key, std::int64_t fallback) {
    if (!entries.contains(key)) return fallback;
    const std::string_view text = entries.at(key);
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), fallback);
    require(error == std::errc() && end == text.data() + text.size() && fallback >= 0,
            "its external data has a malformed ", key);
    return fallback;
  };
  require(entries.contains("location"), "its external data has no location");
  const std::filesystem::path data = external_file(file, entries.at("location"));
  const std::int64_t offset = number("offset", 0);
  const std::int64_t length = number("length", size);
  return about_file(data, [&] { return read_part(data, offset, length); });
}

/// Files hold elements of under 8 bits several to a byte, the first in the lowest bits.
Tensor unpacked(DType dtype, const Ints& shape, std::string_view bytes) {
  const int width = bit_width(dtype);
  if (width >= 8) return tensor_from_bytes(dtype, shape, bytes);
  const std::int64_t count = TensorType{dtype, shape}.byte_size();
  const Tensor packed = tensor_from_bytes(DType::u8, {ceil_div(count, 8 / width)}, bytes);
  Tensor tensor = Tensor::uninitialised(dtype, shape);
  for (std::int64_t i = 0; i < count; ++i) {
    tensor.data()[i] =
        (packed.data()[i * width / 8] >> (i * width % 8)) & std::byte((1 << width) - 1);
  }
  return tensor;
}

Tensor packed(const Tensor& tensor) {
  const int width = bit_width(tensor.dtype());
  if (width >= 8) return tensor;
  Tensor bytes(DType::u8, {ceil_div(tensor.size(), 8 / width)});
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    bytes.data()[i * width / 8] |= (tensor.data()[i] & std::byte((1 << width) - 1))
                                   << (i * width % 8);
  }
  return bytes;
}

}  // namespace

DType dtype_from_code(std::int64_t code) {
  const auto* found = std::ranges::find(type_codes, code);
  if (found != std::end(type_codes)) return static_cast<DType>(found - type_codes);
  constexpr std::int64_t string_code = 8;
  require(code > 0, "it has no element type");
  require(code < 256, "it is damaged: ONNX has no element type ", code);
  throw Unsupported(code == string_code ? "tensors of strings are not supported"
                                        : concat("ONNX element type ", code, " is not supported"));
}

std::int64_t code_of_dtype(DType dtype) { return type_codes[static_cast<int>(dtype)]; }

std::string_view tensor_name(std::string_view message) { return bytes_at(message, name); }

Tensor decode_tensor(std::string_view message, const std::filesystem::path& file) {
  std::int64_t code = 0;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> integers;
  std::string gathered;
  std::string_view raw;
  bool is_external = false;
  std::map<std::string_view, std::string_view> external;
  for_each_field(message, [&](const Field& field) {
    switch (field.number()) {
      case dims: return field.append_to(shape);
      case float_data:
      case double_data: return field.append_to(gathered);
      case int32_data:
      case int64_data:
      case uint64_data: return field.append_to(integers);
      case data_type: code = field.integer(); break;
      case data_location: is_external = field.integer() == 1; break;
      case raw_data: raw = field.bytes(); break;
      case external_data: external[bytes_at(field.bytes(), 1)] = bytes_at(field.bytes(), 2); break;
      default: break;
    }
  });

  const DType dtype = dtype_from_code(code);
  // Narrow integers and the bits of half types are the low bytes of these.
  for (const std::int64_t& value : integers) {
    gathered.append(reinterpret_cast<const char*>(&value), std::min(size_of(dtype), 8));
  }
  if (!external.empty() && (is_external || raw.empty())) {
    const std::int64_t bits =
        checked_multiply(Shape(Ints::from(shape)).element_count(), bit_width(dtype));
    gathered = read_external(external, file, ceil_div(bits, 8));
  }
  return unpacked(dtype, Ints::from(shape), gathered.empty() ? raw : gathered);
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
