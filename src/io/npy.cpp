#include "io/npy.hpp"

#include <algorithm>
#include <charconv>
#include <numeric>

#include <boost/locale/utf.hpp>

#include <tenon/io/datum.hpp>

#include "io/tensor_bytes.hpp"
#include "op/attributes.hpp"
#include "ops/values/string_access.hpp"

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

struct NpyContents {
  std::string_view descr;
  Ints shape;
  std::string_view header;
  std::string_view elements;

  bool is_column_major() const { return value_of(header, "fortran_order").starts_with("True"); }
};

NpyContents parse_npy(std::string_view bytes) {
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
  return {descr, parse_header_shape(value_of(header, "shape")), header, bytes};
}

std::string npy_header(std::string_view descr, const Ints& shape) {
  std::string header = concat("{'descr': '", descr, "', 'fortran_order': False, 'shape': (",
                              join(shape, ", "), shape.size() == 1 ? "," : "", "), }");
  // The elements start at a multiple of 64, after the magic, the version and the header's size.
  const std::int64_t preamble = std::ssize(magic) + 4;
  header.resize(round_up(preamble + std::ssize(header) + 1, 64) - preamble, ' ');
  header.back() = '\n';
  const std::string version_and_size{1, 0, static_cast<char>(header.size() % 256),
                                     static_cast<char>(header.size() / 256)};
  return concat(magic, version_and_size, header);
}

using NpyUtf8 = boost::locale::utf::utf_traits<char>;

/// NumPy fills up each string with zeros.
template <class Unit>
std::string npy_string(std::span<const Unit> units) {
  while (!units.empty() && units.back() == 0) units = units.first(units.size() - 1);
  if constexpr (sizeof(Unit) == 1) return {units.begin(), units.end()};
  std::string text;
  for (const std::uint32_t point : units) {
    require(boost::locale::utf::is_valid_codepoint(point), "it holds ", point,
            ", which is no Unicode character");
    NpyUtf8::encode(point, std::back_inserter(text));
  }
  return text;
}

/// `Unit` is a byte for NumPy's kind S, and a code point for U.
template <class Unit>
Datum decode_npy_strings(const NpyContents& file, std::string_view digits) {
  std::int64_t width = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), width);
  require(error == std::errc() && width > 0, "the type in its header is malformed");
  const std::int64_t count = Shape(file.shape).element_count();
  const Tensor units = tensor_from_bytes(dtype_of<Unit>, {count, width}, file.elements);
  if (file.descr.starts_with('>')) swap_bytes(units);
  Tensor order = Tensor::uninitialised(DType::i64, file.shape);
  std::iota(order.values<std::int64_t>().begin(), order.values<std::int64_t>().end(), 0);
  if (file.is_column_major()) order = from_column_major(order);
  std::vector<std::string> texts;
  for (const std::int64_t i : order.values<std::int64_t>())
    texts.push_back(npy_string<Unit>(units.values<Unit>().subspan(i * width, width)));
  return Datum::strings(file.shape, std::move(texts));
}

std::string encode_npy_strings(const Datum& array) {
  std::vector<std::u32string> texts;
  std::size_t width = 1;
  for (const std::string& text : array.strings()) {
    require(is_utf8(text), "string ", texts.size(), " is not valid UTF-8; use a .pb file");
    require(!text.ends_with('\0'),
            "NumPy would cut the zero from the end of a string; use a .pb file");
    std::u32string& points = texts.emplace_back();
    for (auto next = text.begin(); next != text.end();)
      points += static_cast<char32_t>(NpyUtf8::decode_valid(next));
    width = std::max(width, points.size());
  }
  std::string bytes = npy_header(concat("<U", width), array.shape());
  for (std::u32string points : texts) {
    points.resize(width);
    bytes.append(reinterpret_cast<const char*>(points.data()), width * sizeof(char32_t));
  }
  return bytes;
}

}  // namespace

Tensor decode_npy(std::string_view bytes) {
  const NpyContents file = parse_npy(bytes);
  const Tensor tensor = tensor_from_bytes(parse_dtype(file.descr), file.shape, file.elements);
  if (file.descr.starts_with('>')) swap_bytes(tensor);
  return file.is_column_major() ? from_column_major(tensor) : tensor;
}

std::string encode_npy(const Tensor& tensor) {
  const std::string code = type_code(tensor.dtype());
  require(!code.empty(), "NumPy has no type for ", tensor.dtype(), "; use a .pb file");
  const std::string descr = concat(size_of(tensor.dtype()) == 1 ? "|" : "<", code);
  return concat(npy_header(descr, tensor.shape()), bytes_of(tensor));
}

Datum decode_npy_datum(std::string_view bytes) {
  const NpyContents file = parse_npy(bytes);
  const std::string_view code = skip(file.descr, "<>|=");
  if (code.starts_with('U')) return decode_npy_strings<std::uint32_t>(file, code.substr(1));
  if (code.starts_with('S')) return decode_npy_strings<std::uint8_t>(file, code.substr(1));
  if (code == "O") throw Unsupported("it holds pickled objects; save strings with astype(str)");
  return decode_npy(bytes);
}

std::string encode_npy_datum(const Datum& array) {
  return array.kind() == Datum::Kind::strings ? encode_npy_strings(array)
                                              : encode_npy(array.tensor());
}

}  // namespace tenon::detail
