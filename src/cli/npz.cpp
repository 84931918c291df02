/// The records are those of PKWARE's APPNOTE.TXT. An archive ends with a pointer to its central
/// directory, which lists the members. A number too large for its field is written as all ones, and
/// its value is then in a Zip64 record.

#include "cli/npz.hpp"

#include <climits>

#define ZLIB_CONST
#include <zlib.h>

#include "io/file.hpp"

namespace tenon::cli {
namespace {

constexpr std::uint64_t see_zip64 = 0xFFFF'FFFF;

void check_archive(bool is_sound) {
  require(is_sound, "it is truncated, damaged, or not a .npz file");
}

std::string_view bytes_in(std::string_view record, std::size_t offset, std::size_t size) {
  check_archive(offset <= record.size() && size <= record.size() - offset);
  return record.substr(offset, size);
}

std::uint64_t number_in(std::string_view record, std::size_t offset, std::size_t size) {
  std::uint64_t number = 0;
  bytes_in(record, offset, size).copy(reinterpret_cast<char*>(&number), size);
  return number;
}

std::string read_record(const detail::InputFile& file, std::uint64_t offset, std::uint64_t size) {
  return file.read(static_cast<std::int64_t>(offset), static_cast<std::int64_t>(size));
}

std::string read_central_directory(const detail::InputFile& file) {
  constexpr std::size_t locator_size = 20;
  // The end record may be followed by a comment of up to 64 KiB.
  const std::int64_t reach = std::min<std::int64_t>(file.size(), locator_size + 22 + 0xFFFF);
  const std::string tail = file.read(file.size() - reach, reach);
  const std::size_t end = tail.rfind("PK\5\6");
  check_archive(end != std::string::npos);
  if (end < locator_size || bytes_in(tail, end - locator_size, 4) != "PK\6\7") {
    return read_record(file, number_in(tail, end + 16, 4), number_in(tail, end + 12, 4));
  }
  const std::string zip64 = read_record(file, number_in(tail, end - locator_size + 8, 8), 56);
  check_archive(zip64.starts_with("PK\6\6"));
  return read_record(file, number_in(zip64, 48, 8), number_in(zip64, 40, 8));
}

/// Each extra field is a tag, a size and that many bytes.
void apply_zip64_field(std::string_view extra, Npz::Array& array) {
  while (!extra.empty()) {
    const std::string_view body = bytes_in(extra, 4, number_in(extra, 2, 2));
    std::size_t next = 0;
    for (std::uint64_t* number : {&array.size, &array.compressed_size, &array.offset}) {
      if (number_in(extra, 0, 2) == 1 && *number == see_zip64)
        *number = number_in(body, 8 * next++, 8);
    }
    extra.remove_prefix(4 + body.size());
  }
}

std::string inflated(std::string_view compressed, std::uint64_t size) {
  // Deflate cannot compress by more than this, so a false size allocates nothing.
  constexpr std::uint64_t best_ratio = 1032;
  check_archive(size / best_ratio <= compressed.size());
  std::string bytes(size, '\0');
  z_stream stream{};
  stream.next_in = reinterpret_cast<const Bytef*>(compressed.data());
  stream.next_out = reinterpret_cast<Bytef*>(bytes.data());
  // A negative window size means that there is no zlib header.
  int status = inflateInit2(&stream, -MAX_WBITS);
  while (status == Z_OK) {
    // zlib counts these in 32 bits.
    stream.avail_in = std::min<std::uint64_t>(compressed.size() - stream.total_in, UINT_MAX);
    stream.avail_out = std::min<std::uint64_t>(size - stream.total_out, UINT_MAX);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  inflateEnd(&stream);
  if (status == Z_MEM_ERROR) throw std::bad_alloc();
  check_archive(status == Z_STREAM_END && stream.total_out == size);
  return bytes;
}

}  // namespace

Npz::Npz(const std::filesystem::path& file) : file_(file) {
  detail::check_not_lfs_pointer(file_);
  const std::string directory = read_central_directory(file_);
  for (std::string_view rest = directory; !rest.empty();) {
    check_archive(rest.starts_with("PK\1\2"));
    constexpr std::size_t fixed_size = 46;
    std::string_view name = bytes_in(rest, fixed_size, number_in(rest, 28, 2));
    const std::string_view extra = bytes_in(rest, fixed_size + name.size(), number_in(rest, 30, 2));
    const std::size_t size = fixed_size + name.size() + extra.size() + number_in(rest, 32, 2);
    if (name.ends_with(".npy")) name.remove_suffix(4);
    arrays_.push_back({.name = std::string(name),
                       .method = number_in(rest, 10, 2),
                       .crc = number_in(rest, 16, 4),
                       .size = number_in(rest, 24, 4),
                       .compressed_size = number_in(rest, 20, 4),
                       .offset = number_in(rest, 42, 4)});
    apply_zip64_field(extra, arrays_.back());
    rest.remove_prefix(bytes_in(rest, 0, size).size());
  }
}

std::string Npz::read(const Array& array) const {
  if (array.method != 0 && array.method != Z_DEFLATED) {
    throw Unsupported(detail::concat("it is compressed by ZIP's method ", array.method,
                                     ", and only NumPy's own, deflate, is supported"));
  }
  const std::string header = read_record(file_, array.offset, 30);
  check_archive(header.starts_with("PK\3\4"));
  const std::uint64_t start =
      array.offset + header.size() + number_in(header, 26, 2) + number_in(header, 28, 2);
  std::string bytes = read_record(file_, start, array.compressed_size);
  file_.check_unchanged();
  if (array.method == Z_DEFLATED) bytes = inflated(bytes, array.size);
  require(crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()) == array.crc,
          "it is damaged: its checksum is wrong");
  return bytes;
}

}  // namespace tenon::cli
