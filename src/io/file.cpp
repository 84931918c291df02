#include "io/file.hpp"

#include <bit>
#include <cerrno>
#include <fstream>

#include <unistd.h>

namespace tenon::detail {
namespace {

static_assert(std::endian::native == std::endian::little, "files are read as they lie in memory");

std::string last_error() { return std::generic_category().message(errno); }

std::filesystem::path temporary_name(std::filesystem::path file, std::string_view ending) {
  return file += concat(".", ::getpid(), ".", ending);
}

void move_file(const std::filesystem::path& from, const std::filesystem::path& to) {
  std::error_code error;
  std::filesystem::rename(from, to, error);
  require(!error, "cannot be written: ", error.message());
}

/// A file's next contents, which lie beside it until they are committed or dropped.
class Draft {
 public:
  Draft(const std::filesystem::path& file, std::string_view bytes) : Draft(file) {
    std::ofstream out(draft_, std::ios::binary);
    out << bytes;
    out.close();
    if (!out) fail("cannot be written: ", last_error());
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    std::error_code ignored;
    std::filesystem::remove(draft_, ignored);
  }

  void commit() const { move_file(draft_, file_); }

 private:
  /// Once this has run, so will the destructor, even if writing fails.
  explicit Draft(const std::filesystem::path& file)
      : file_(file), draft_(temporary_name(file, "tmp")) {}

  std::filesystem::path file_;
  std::filesystem::path draft_;
};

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
  Draft(file, bytes).commit();
}

void write_pair(const std::filesystem::path& file, std::string_view bytes,
                const std::filesystem::path& companion, std::string_view companion_bytes) {
  const Draft draft(file, bytes);
  const Draft companion_draft =
      about_file(companion, [&] { return Draft(companion, companion_bytes); });
  // No system renames two files in one step, so the first rename must be one that can be undone.
  const std::filesystem::path old = temporary_name(companion, "old");
  std::error_code ignored;
  const bool replaces = std::filesystem::is_regular_file(companion, ignored);
  if (replaces) about_file(companion, [&] { move_file(companion, old); });
  bool committed = false;
  try {
    about_file(companion, [&] { companion_draft.commit(); });
    committed = true;
    draft.commit();
  } catch (const Error&) {
    if (committed) std::filesystem::remove(companion, ignored);
    if (replaces) std::filesystem::rename(old, companion, ignored);
    throw;
  }
  std::filesystem::remove(old, ignored);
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
