#include "io/npy.hpp"

#include <algorithm>
#include <charconv>

#include "io/tensor_bytes.hpp"
#include "op/attributes.hpp"

namespace tenon::detail {
namespace {

constexpr std::string_view magic = "\x93NUMPY";

/// NumPy's kind and size, as in "f4". It has none for bf16 and the compact types.
std::string type_code(DType dtype) {
  if (dtype == DType::bf16 || is_compact(dtype)) return "";
  return concat(to_string(dtype).substr(0, 1), size_of(dtype));
}

std::string_view skip(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

/// What follows `key` in the header, which is a Python dictionary.
std::string_view value_of(std::string_view header, std::string_view key) {
  const std::size_t found = header.find(key);
  require(found != std::string_view::npos, "its header has no ", key);
  return skip(header.substr(found + key.size()), "'\": ");
}

DType parse_dtype(std::string_view descr) {
  for (int i = 0; i < dtype_count; ++i) {
    const std::string code = type_code(static_cast<DType>(i));
    if (!code.empty() && skip(descr, "<>|=") == code) return static_cast<DType>(i);
  }
  throw Unsupported(concat("NumPy's type ", in_quotes(descr), " is not a tensor element type"));
}

Ints parse_header_shape(std::string_view text) {
  require(text.starts_with('('), "its header has no shape");
  Ints shape;
  // Python 2 wrote an L after each size.
  for (text = skip(text, "( "); !text.starts_with(')'); text = skip(text, "L, ")) {
    std::int64_t size = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
    require(error == std::errc(), "the shape in its header is malformed");
    shape.push_back(size);
    text.remove_prefix(end - text.data());
  }
  return shape;
}

void swap_bytes(const Tensor& tensor) {
  const int width = size_of(real_type(tensor.dtype()));
  for (std::int64_t at = 0; at < tensor.byte_size(); at += width) {
    std::reverse(tensor.data() + at, tensor.data() + at + width);
  }
}

Tensor from_column_major(const Tensor& stored) {
  const Ints& shape = stored.shape();
  const std::int64_t width = size_of(stored.dtype());
  Tensor result = Tensor::uninitialised(stored.dtype(), shape);
  for (std::int64_t from = 0; from < stored.size(); ++from) {
    std::int64_t to = 0;
    std::int64_t rest = from;
    for (const std::int64_t size : shape) {
      to = to * size + rest % size;
      rest /= size;
    }
    std::copy_n(stored.data() + from * width, width, result.data() + to * width);
  }
  return result;
}

}  // namespace

Tensor decode_npy(std::string_view bytes) {
  const auto take = [&](std::size_t count) {
    require(count <= bytes.size(), "it is truncated inside its header");
    const std::string_view front = bytes.substr(0, count);
    bytes.remove_prefix(count);
    return front;
  };
  require(take(magic.size()) == magic, "it is not a .npy file");
  const int version = static_cast<unsigned char>(take(2)[0]);
  if (version < 1 || version > 3)
    throw Unsupported(concat(".npy version ", version, " is unknown"));
  std::uint32_t header_size = 0;
  std::ranges::copy(take(version == 1 ? 2 : 4), reinterpret_cast<char*>(&header_size));
  const std::string_view header = take(header_size);

  std::string_view descr = value_of(header, "descr");
  if (descr.starts_with('[')) throw Unsupported("NumPy's structured arrays are not tensors");
  descr = descr.substr(0, descr.find_first_of("'\""));
  const Tensor tensor =
      tensor_from_bytes(parse_dtype(descr), parse_header_shape(value_of(header, "shape")), bytes);
  if (descr.starts_with('>')) swap_bytes(tensor);
  return value_of(header, "fortran_order").starts_with("True") ? from_column_major(tensor) : tensor;
}

std::string encode_npy(const Tensor& tensor) {
  const std::string code = type_code(tensor.dtype());
  require(!code.empty(), "NumPy has no type for ", tensor.dtype(), "; use a .pb file");
  std::string header = concat("{'descr': '", size_of(tensor.dtype()) == 1 ? "|" : "<", code,
                              "', 'fortran_order': False, 'shape': (", join(tensor.shape(), ", "),
                              tensor.shape().size() == 1 ? "," : "", "), }");
  // The elements start at a multiple of 64, after the magic, the version and the header's size.
  const std::int64_t preamble = std::ssize(magic) + 4;
  header.resize(round_up(preamble + std::ssize(header) + 1, 64) - preamble, ' ');
  header.back() = '\n';
  const std::string version_and_size{1, 0, static_cast<char>(header.size() % 256),
                                     static_cast<char>(header.size() / 256)};
  return concat(magic, version_and_size, header, bytes_of(tensor));
}

}  // namespace tenon::detail
