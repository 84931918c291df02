#include "io/draft.hpp"

#include <cerrno>
#include <cstdio>
#include <memory>
#include <random>
#include <utility>

#include <unistd.h>

#include <tenon/core/error.hpp>

namespace tenon::detail {
namespace {

namespace fs = std::filesystem;

void check(const std::error_code& error) {
  require(!error, "cannot be written: ", error.message());
}
void check(bool succeeded) {
  if (!succeeded) check(std::error_code(errno, std::generic_category()));
}

void write_to(const fs::path& file, std::string_view bytes, bool is_new) {
  const auto close = [](std::FILE* stream) { std::fclose(stream); };
  const std::unique_ptr<std::FILE, decltype(close)> out(
      std::fopen(file.c_str(), is_new ? "wxe" : "we"));
  check(out != nullptr);
  check(std::fwrite(bytes.data(), 1, bytes.size(), out.get()) == bytes.size());
  check(std::fflush(out.get()) == 0);
  if (is_new) check(::fsync(::fileno(out.get())) == 0);
}

}  // namespace

Draft::Draft(const fs::path& file) {
  std::error_code error;
  // A link stays one.
  file_ = fs::weakly_canonical(file, error);
  check(error);
  require(!fs::is_directory(file_, error), "cannot be written: it is a folder");
}

// Once the constructor above has run, so will the destructor, even if writing fails.
Draft::Draft(const fs::path& file, std::string_view bytes, const fs::path& own_name) : Draft(file) {
  draft_ = file_.parent_path() / concat(".tenon-", ::getpid(), "-", std::random_device()());
  write_to(draft_, bytes, true);
  std::error_code error;
  if (const fs::file_status old = fs::status(file_, error); fs::exists(old)) {
    fs::permissions(draft_, old.permissions(), error);
  }
  if (own_name.empty()) return;
  fs::rename(draft_, own_name, error);
  check(error);
  draft_ = own_name;
  is_named_ = true;
}

Draft::~Draft() {
  std::error_code ignored;
  if (!draft_.empty()) fs::remove(draft_, ignored);
}

void Draft::commit() {
  const fs::path from = is_named_ ? std::exchange(draft_, {}) : draft_;
  std::error_code error;
  fs::rename(from, file_, error);
  check(error);
  draft_.clear();
}

void write_file(const fs::path& file, std::string_view bytes) {
  std::error_code ignored;
  if (fs::is_other(file, ignored)) return write_to(file, bytes, false);
  Draft(file, bytes).commit();
}

}  // namespace tenon::detail
