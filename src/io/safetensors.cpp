#include "io/safetensors.hpp"

#include <numeric>
#include <set>

#include <nlohmann/json.hpp>

#include "core/limits.hpp"
#include "io/file.hpp"
#include "io/tensor_bytes.hpp"
#include "op/attributes.hpp"

namespace tenon::detail {
namespace {

using nlohmann::json;

/// The header follows its length, which is a u64.
constexpr std::int64_t header_start = 8;
/// The format's own limit.
constexpr std::int64_t most_header_bytes = 100'000'000;
constexpr std::string_view metadata_key = "__metadata__";

// clang-format off
constexpr std::pair<std::string_view, DType> type_names[] = {
    {"BOOL", DType::boolean},
    {"I8", DType::i8}, {"I16", DType::i16}, {"I32", DType::i32}, {"I64", DType::i64},
    {"U8", DType::u8}, {"U16", DType::u16}, {"U32", DType::u32}, {"U64", DType::u64},
    {"F16", DType::f16}, {"BF16", DType::bf16}, {"F32", DType::f32}, {"F64", DType::f64},
    {"C64", DType::c64},
    {"F8_E4M3", DType::f8e4m3}, {"F8_E4M3FNUZ", DType::f8e4m3uz},
    {"F8_E5M2", DType::f8e5m2}, {"F8_E5M2FNUZ", DType::f8e5m2uz},
    {"F8_E8M0", DType::f8e8m0}, {"F4", DType::f4e2m1}};
// clang-format on

DType dtype_named(std::string_view name) {
  for (const auto& [known, dtype] : type_names) {
    if (known == name) return dtype;
  }
  throw Unsupported(concat("the element type ", in_quotes(name), " is not supported"));
}

std::string_view name_of_dtype(DType dtype) {
  for (const auto& [name, known] : type_names) {
    if (known == dtype) return name;
  }
  throw Unsupported(concat("safetensors has no type for ", dtype, "; use a .params file"));
}

std::int64_t stored_bytes(const TensorType& type) {
  const std::int64_t bits = type.shape.element_count() * bit_width(type.element());
  require(bits % 8 == 0, type, " does not fill whole bytes");
  return bits / 8;
}

struct StoredArray {
  std::string name;
  DType dtype = DType::f32;
  Ints shape{};
  /// Where its bytes begin and end, counted from the end of the header.
  List<std::int64_t, 2> offsets{};

  std::int64_t size() const { return offsets[1] - offsets[0]; }
};

struct Header {
  std::vector<StoredArray> arrays;
  ArrayMetadata metadata;
  /// The position in the file that offsets count from.
  std::int64_t end = 0;
};

/// Takes the header a token at a time. A tree of JSON would hide a key that occurs twice, and could
/// be made to take far more memory than the file has bytes.
class HeaderParser : public json::json_sax_t {
 public:
  HeaderParser(Header& header, const Limits& limits) : header_(header), limits_(limits) {}

  void parse(std::string_view text) {
    within([&] { return place(); }, [&] { json::sax_parse(text, this); });
  }

  bool start_object(std::size_t /*count*/) override {
    expect(level_ == Level::outside || level_ == Level::names);
    level_ = level_ == Level::outside ? Level::names : Level::fields;
    fields_.clear();
    return true;
  }
  bool end_object() override {
    if (level_ == Level::fields && !is_metadata()) check_array();
    level_ = level_ == Level::fields ? Level::names : Level::outside;
    name_.reset();
    return true;
  }
  bool key(std::string& text) override {
    if (level_ == Level::names) {
      name_ = text;
      require(names_.insert(text).second, "it occurs twice");
      if (!is_metadata()) header_.arrays.push_back({text});
      return true;
    }
    field_ = text;
    require(fields_.insert(text).second, "it has ", in_quotes(text), " twice");
    if (is_metadata() || text == "dtype" || text == "shape" || text == "data_offsets") return true;
    throw Unsupported(concat("the field ", in_quotes(text), " is not understood"));
  }
  bool start_array(std::size_t /*count*/) override {
    expect(level_ == Level::fields && !is_metadata() && field_ != "dtype");
    level_ = Level::numbers;
    return true;
  }
  bool end_array() override {
    level_ = Level::fields;
    return true;
  }
  bool string(std::string& text) override {
    expect(level_ == Level::fields && (is_metadata() || field_ == "dtype"));
    if (is_metadata()) {
      header_.metadata[field_] = text;
    } else {
      header_.arrays.back().dtype = dtype_named(text);
    }
    return true;
  }
  bool number_unsigned(std::uint64_t number) override {
    expect(level_ == Level::numbers && std::in_range<std::int64_t>(number));
    StoredArray& array = header_.arrays.back();
    if (field_ == "shape") {
      check_limit({}, &Limits::rank, array.shape.size() + 1);
      array.shape.push_back(static_cast<std::int64_t>(number));
    } else {
      expect(array.offsets.size() < 2);
      array.offsets.push_back(static_cast<std::int64_t>(number));
    }
    return true;
  }
  bool null() override {
    expect(level_ == Level::names && is_metadata());
    name_.reset();
    return true;
  }

  bool boolean(bool /*value*/) override { refuse_token(); }
  bool number_integer(std::int64_t /*negative*/) override { refuse_token(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { refuse_token(); }
  bool binary(json::binary_t& /*bytes*/) override { refuse_token(); }
  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const json::exception& /*error*/) override {
    fail("it is not valid JSON, at byte ", position, " of the header");
  }

 private:
  enum class Level : std::uint8_t { outside, names, fields, numbers };

  bool is_metadata() const { return name_ == metadata_key; }
  std::string place() const {
    if (!name_) return "the header";
    return is_metadata() ? "the metadata" : "array " + in_quotes(*name_);
  }

  void expect(bool is_expected) const {
    if (!is_expected) refuse_token();
  }
  [[noreturn]] void refuse_token() const {
    require(level_ >= Level::fields, "it must be a JSON object");
    fail(in_quotes(field_), " must be ",
         is_metadata() || field_ == "dtype" ? "a string"
         : field_ == "shape"                ? "a list of sizes"
                                            : "two positions in rising order");
  }

  void check_array() {
    for (const char* field : {"dtype", "shape", "data_offsets"}) {
      require(fields_.contains(field), "it has no ", in_quotes(field));
    }
    const StoredArray& array = header_.arrays.back();
    field_ = "data_offsets";
    expect(array.offsets.size() == 2 && array.size() >= 0);
    const TensorType type{array.dtype, array.shape};
    check_extent(limits_, type.shape);
    const std::int64_t needed = stored_bytes(type);
    require(array.size() == needed, type, " takes ", needed, " bytes, but its offsets span ",
            array.size());
  }

  Header& header_;
  const Limits& limits_;
  Level level_ = Level::outside;
  /// The key that is being read in the outer object, and the one in the inner.
  std::optional<std::string> name_;
  std::string field_;
  std::set<std::string> names_;
  std::set<std::string> fields_;
};

/// Each byte after the header must belong to exactly one array. So the tensors take no more memory
/// than the file, and the file hides nothing else.
void check_coverage(const std::vector<StoredArray>& arrays, std::int64_t data_bytes) {
  std::vector<const StoredArray*> in_order;
  for (const StoredArray& array : arrays) in_order.push_back(&array);
  std::ranges::sort(in_order, {}, [](const StoredArray* array) {
    return std::pair(array->offsets[0], array->offsets[1]);
  });
  std::int64_t covered = 0;
  std::string_view previous;
  for (const StoredArray* array : in_order) {
    const std::string name = in_quotes(array->name);
    if (array->offsets[0] < covered) fail("array ", name, " overlaps ", in_quotes(previous));
    require(array->offsets[0] == covered, "there is a gap of ", array->offsets[0] - covered,
            " bytes before array ", name);
    covered = array->offsets[1];
    require(covered <= data_bytes, "it is truncated: array ", name, " needs ", covered - data_bytes,
            " more bytes");
    previous = array->name;
  }
  require(covered == data_bytes, "it goes on for ", data_bytes - covered,
          " bytes after the last array");
}

/// `read(offset, count)` returns a part of a file that has `size` bytes.
template <class Read>
Header read_header(std::int64_t size, const Read& read, const Limits& limits) {
  require(size >= header_start, "it is truncated before its header");
  std::uint64_t length = 0;
  std::ranges::copy(read(0, header_start), reinterpret_cast<char*>(&length));
  require(length <= most_header_bytes, "it is not a safetensors file: its header would have ",
          length, " bytes, and the most is ", most_header_bytes);
  Header header{{}, {}, header_start + static_cast<std::int64_t>(length)};
  require(header.end <= size, "it is truncated inside its header");
  HeaderParser(header, limits).parse(read(header_start, header.end - header_start));
  check_coverage(header.arrays, size - header.end);
  return header;
}

Header read_header(const InputFile& file, const Limits& limits) {
  try {
    return read_header(
        file.size(), [&](std::int64_t at, std::int64_t count) { return file.read(at, count); },
        limits);
  } catch (const Error&) {
    // This cannot come first, since a valid length may look like the mark of another format.
    check_kind(file);
    file.check_unchanged();
    throw;
  }
}

/// `read(dtype, shape, offset, count)` makes a tensor of a part of the file.
template <class Read>
std::vector<NamedTensor> read_arrays(const Header& header, const Read& read) {
  std::vector<NamedTensor> arrays;
  for (const StoredArray& array : header.arrays) {
    const auto read_as = [&](DType dtype, const Ints& shape) {
      return read(dtype, shape, header.end + array.offsets[0], array.size());
    };
    arrays.push_back(
        {array.name, bit_width(array.dtype) < 8
                         ? unpacked(array.dtype, array.shape, read_as(DType::u8, {array.size()}))
                         : read_as(array.dtype, array.shape)});
  }
  return arrays;
}

std::string json_string(const std::string& text) {
  try {
    return json(text).dump();
  } catch (const json::type_error&) {
    fail(in_quotes(text), " is not valid UTF-8, which safetensors needs");
  }
}

std::string header_entry(const NamedTensor& array, std::int64_t offset) {
  const auto& [name, tensor] = array;
  require(name != metadata_key, "safetensors keeps that name for the metadata");
  require(static_cast<bool>(tensor), "safetensors cannot hold a placeholder");
  const std::string_view dtype = name_of_dtype(tensor.dtype());
  return concat(json_string(name), R"(:{"dtype":")", dtype, R"(","shape":[)",
                join(tensor.shape(), ","), R"(],"data_offsets":[)", offset, ",",
                offset + stored_bytes(tensor.type()), "]}");
}

}  // namespace

std::vector<NamedTensor> decode_safetensors(std::string_view bytes, const Limits& limits) {
  const auto part = [&](std::int64_t at, std::int64_t count) { return bytes.substr(at, count); };
  return read_arrays(read_header(std::ssize(bytes), part, limits),
                     [&](DType dtype, const Ints& shape, std::int64_t at, std::int64_t count) {
                       return tensor_from_bytes(dtype, shape, part(at, count));
                     });
}

std::vector<NamedTensor> read_safetensors(const InputFile& file, const Limits& limits) {
  std::vector<NamedTensor> arrays =
      read_arrays(read_header(file, limits),
                  [&](DType dtype, const Ints& shape, std::int64_t at, std::int64_t count) {
                    return tensor_from_file(dtype, shape, file, at, count);
                  });
  file.check_unchanged();
  return arrays;
}

ArrayMetadata read_safetensors_metadata(const InputFile& file) {
  ArrayMetadata metadata = read_header(file, {}).metadata;
  file.check_unchanged();
  return metadata;
}

std::string encode_safetensors(const std::vector<NamedTensor>& arrays,
                               const ArrayMetadata& metadata) {
  // The widest elements come first, after a header that is padded to 8 bytes. Each array is then
  // aligned for the readers that map the file into memory.
  std::vector<std::size_t> by_width(arrays.size());
  std::iota(by_width.begin(), by_width.end(), 0);
  std::ranges::stable_sort(by_width, std::greater(),
                           [&](std::size_t i) { return size_of(arrays[i].tensor.dtype()); });
  std::vector<std::string> entries(arrays.size());
  std::set<std::string_view> names;
  std::int64_t data_bytes = 0;
  for (const std::size_t i : by_width) {
    const std::string& name = arrays[i].name;
    require(names.insert(name).second,
            "safetensors needs a name for each array, but two are named ", in_quotes(name));
    entries[i] = within([&] { return "array " + in_quotes(name); },
                        [&] { return header_entry(arrays[i], data_bytes); });
    data_bytes += stored_bytes(arrays[i].tensor.type());
  }
  if (!metadata.empty()) {
    const auto member = [](const auto& pair) {
      return concat(json_string(pair.first), ":", json_string(pair.second));
    };
    entries.insert(entries.begin(),
                   concat("\"", metadata_key, "\":{", join(metadata, ",", member), "}"));
  }
  std::string header = concat("{", join(entries, ","), "}");
  const std::int64_t length = round_up(std::ssize(header), 8);
  require(length <= most_header_bytes, "its header would have ", length, " bytes, and the most is ",
          most_header_bytes);
  header.resize(length, ' ');

  std::string out(reinterpret_cast<const char*>(&length), sizeof length);
  out.reserve(header_start + length + data_bytes);
  out += header;
  for (const std::size_t i : by_width) out += bytes_of(packed(arrays[i].tensor));
  return out;
}

}  // namespace tenon::detail
