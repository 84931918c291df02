#include "io/onnx/outline.hpp"

#include <set>
#include <utility>

#include <protozero/pbf_writer.hpp>

#include "io/file.hpp"
#include "io/onnx/tensor.hpp"
#include "io/onnx/wire.hpp"

namespace tenon::detail::onnx {
namespace {

/// The kinds of message that lead to a tensor's elements.
enum class Holder : std::uint8_t {
  model,
  function,
  graph,
  node,
  attribute,
  sparse,
  tensor,
  elements,
  other
};

/// What a field of such a message holds, by the numbers in `onnx.proto`.
Holder held_in(Holder outer, std::uint64_t field) {
  using enum Holder;
  struct Nesting {
    Holder outer;
    std::uint8_t field;
    Holder inner;
  };
  static constexpr Nesting nestings[] = {
      {model, 7, graph},     {model, 25, function}, {function, 7, node},   {graph, 1, node},
      {graph, 5, tensor},    {graph, 15, sparse},   {node, 5, attribute},  {attribute, 5, tensor},
      {attribute, 6, graph}, {sparse, 1, tensor},   {sparse, 2, tensor},   {tensor, 4, elements},
      {tensor, 5, elements}, {tensor, 7, elements}, {tensor, 9, elements}, {tensor, 10, elements},
      {tensor, 11, elements}};
  for (const Nesting& each : nestings) {
    if (each.outer == outer && each.field == field) return each.inner;
  }
  return other;
}

/// Bounds the recursion on a hostile file. Three messages make one level of subgraphs.
constexpr int deepest_message = 256;

class OutlineReader {
 public:
  explicit OutlineReader(const InputFile& file) : file_(file) {}

  std::string read() && {
    // Only the pages that get used take memory, and growing would copy them.
    outline_.reserve(file_.size() + page_size);
    add_message(Holder::model, 0, file_.size(), 0);
    return std::move(outline_);
  }

 private:
  /// A smaller field is copied into the outline whole, which is quicker than a system call for it.
  static constexpr std::int64_t page_size = 4096;

  /// A field's number, and where its value lies in the file.
  struct Header {
    unsigned number;
    std::int64_t offset;
    std::int64_t size;

    std::int64_t end() const { return offset + size; }
  };

  /// Appends the outline of the message between these positions.
  void add_message(Holder kind, std::int64_t begin, std::int64_t end, int depth) {
    const std::size_t size_before = outline_.size();
    std::int64_t copied = begin;
    int lists = 0;
    for (std::int64_t at = begin; at < end;) {
      const Header field = header_at(at, end);
      const Holder inner = held_in(kind, field.number);
      // An attribute's floats, ints or strings come one to a field, and are no tensor.
      const bool is_list = kind == Holder::attribute && field.number >= 7 && field.number <= 9;
      if (is_list || (inner == Holder::elements && ++lists > 1)) {
        // Elements that come in several lists cannot be read in one piece, so they stay.
        outline_.resize(size_before);
        return add_bytes(begin, end);
      }
      if (inner != Holder::other && field.size >= page_size && depth < deepest_message) {
        add_bytes(copied, at);
        add_large_field(field, inner, depth);
        copied = field.end();
      }
      at = field.end();
    }
    add_bytes(copied, end);
  }

  void add_large_field(const Header& field, Holder kind, int depth) {
    protozero::pbf_writer out(outline_);
    if (kind != Holder::elements) {
      // When this ends, it writes the length of all that has been appended meanwhile.
      const protozero::pbf_writer nested(out, field.number);
      return add_message(kind, field.offset, field.end(), depth + 1);
    }
    for (const std::int64_t each : {std::int64_t{field.number}, field.offset, field.size}) {
      out.add_int64(elements_in_file, each);
    }
  }

  void add_bytes(std::int64_t begin, std::int64_t end) {
    if (is_buffered(begin, end)) {
      outline_.append(buffer_, begin - buffer_offset_, end - begin);
      return;
    }
    outline_.resize(outline_.size() + (end - begin));
    file_.read(begin, std::span(outline_).last(end - begin));
  }

  bool is_buffered(std::int64_t begin, std::int64_t end) const {
    return begin >= buffer_offset_ && end <= buffer_offset_ + std::ssize(buffer_);
  }

  Header header_at(std::int64_t at, std::int64_t end) {
    // A key and a length take at most ten bytes each.
    const std::int64_t longest = std::min<std::int64_t>(end - at, 20);
    if (!is_buffered(at, at + longest)) {
      buffer_ = file_.read(at, std::min(page_size, file_.size() - at));
      buffer_offset_ = at;
    }
    const char* start = buffer_.data() + (at - buffer_offset_);
    const char* next = start;
    const std::uint64_t key = protozero::decode_varint(&next, start + longest);
    std::uint64_t size = 0;
    switch (static_cast<protozero::pbf_wire_type>(key % 8)) {
      using enum protozero::pbf_wire_type;
      case varint: protozero::skip_varint(&next, start + longest); break;
      case fixed32: size = 4; break;
      case fixed64: size = 8; break;
      case length_delimited: size = protozero::decode_varint(&next, start + longest); break;
      default: fail_damaged();
    }
    const std::int64_t offset = at + (next - start);
    if (key < 8 || key > UINT32_MAX || std::cmp_greater(size, end - offset)) fail_damaged();
    return {static_cast<unsigned>(key / 8), offset, static_cast<std::int64_t>(size)};
  }

  const InputFile& file_;
  std::string outline_;
  /// One read of the file serves many small fields.
  std::string buffer_;
  std::int64_t buffer_offset_ = 0;
};

void add_locations(Holder kind, std::string_view message, int depth,
                   std::set<std::string_view>& locations) {
  if (depth > deepest_message) fail_damaged();
  if (kind == Holder::tensor) {
    if (const auto location = tensor_location(message)) locations.insert(*location);
    return;
  }
  for_each_field(message, [&](const Field& field) {
    const Holder inner = held_in(kind, field.number());
    if (inner != Holder::other) add_locations(inner, field.bytes(), depth + 1, locations);
  });
}

}  // namespace

std::string read_outline(const InputFile& file) {
  check_kind(file);
  try {
    std::string outline = OutlineReader(file).read();
    file.check_unchanged();
    return outline;
  } catch (const protozero::exception&) {
    fail_damaged();
  }
}

std::vector<std::filesystem::path> external_files(const std::filesystem::path& model) {
  const std::string outline = read_outline(InputFile(model));
  std::set<std::string_view> locations;
  add_locations(Holder::model, outline, 0, locations);
  std::vector<std::filesystem::path> files;
  for (const std::string_view location : locations) files.push_back(external_file(model, location));
  return files;
}

}  // namespace tenon::detail::onnx
