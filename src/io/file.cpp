#include "io/file.hpp"

#include <bit>
#include <cerrno>
#include <fstream>

#include <unistd.h>

namespace tenon::detail {
namespace {

static_assert(std::endian::native == std::endian::little, "files are read as they lie in memory");

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace

std::string read_file(const std::filesystem::path& file, std::int64_t offset, std::int64_t size) {
  std::error_code error;
  const auto length = static_cast<std::int64_t>(std::filesystem::file_size(file, error));
  require(!error, "cannot be read: ", error.message());
  require(offset >= 0 && offset <= length && size <= length - offset, "it is truncated: ", length,
          " bytes cannot hold ", size, " from position ", offset);

  std::string bytes(size < 0 ? length - offset : size, '\0');
  std::ifstream in(file, std::ios::binary);
  if (!in.seekg(offset).read(bytes.data(), std::ssize(bytes)))
    fail("cannot be read: ", last_error());
  require(!bytes.starts_with("version https://git-lfs"),
          "this is a Git LFS pointer, not the file itself; run `git lfs pull`");
  return bytes;
}

void write_file(const std::filesystem::path& file, std::string_view bytes) {
  std::filesystem::path draft = file;
  draft += concat(".", ::getpid(), ".tmp");
  std::ofstream out(draft, std::ios::binary);
  out << bytes;
  out.close();
  std::error_code error(out ? 0 : errno, std::generic_category());
  if (out) std::filesystem::rename(draft, file, error);
  if (out && !error) return;
  const std::string reason = error.message();
  std::filesystem::remove(draft, error);
  fail("cannot be written: ", reason);
}

Tensor tensor_from_bytes(DType dtype, const Ints& shape, std::string_view bytes) {
  const TensorType type{dtype, shape};
  const std::int64_t needed = type.byte_size();
  require(std::ssize(bytes) == needed, std::ssize(bytes) < needed ? "it is truncated: " : "", type,
          " takes ", needed, " bytes, but there are ", bytes.size());
  Tensor tensor = Tensor::uninitialised(dtype, shape);
  if (dtype == DType::boolean) {
    std::ranges::transform(bytes, tensor.values<bool>().begin(), [](char c) { return c != 0; });
  } else {
    std::ranges::copy(bytes, reinterpret_cast<char*>(tensor.data()));
  }
  return tensor;
}

}  // namespace tenon::detail
