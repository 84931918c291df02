#include "io/input_file.hpp"

#include <cerrno>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <tenon/core/error.hpp>

namespace tenon::detail {
namespace {

void check_read(bool succeeded) {
  if (!succeeded) fail("cannot be read: ", std::generic_category().message(errno));
}

void check_steady(bool is_steady) { require(is_steady, "it changed while it was being read"); }

FileVersion version_of(const struct stat& status) {
  return {status.st_dev,  status.st_ino,  status.st_nlink,
          status.st_size, status.st_mtim, status.st_ctim};
}

bool is_same_version(const FileVersion& a, const FileVersion& b) {
  const auto equal = [](const std::timespec& x, const std::timespec& y) {
    return x.tv_sec == y.tv_sec && x.tv_nsec == y.tv_nsec;
  };
  // A writer can set the time of modification back, but not the time of change. That one also moves
  // when the file gains or loses a name, which leaves its bytes alone.
  return a.device == b.device && a.inode == b.inode && a.size == b.size &&
         equal(a.modified, b.modified) && (equal(a.changed, b.changed) || a.links != b.links);
}

}  // namespace

void check_not_replaced(const std::filesystem::path& file, const FileVersion& version) {
  struct stat status{};
  check_steady(::stat(file.c_str(), &status) == 0 && is_same_version(version_of(status), version));
}

// Without O_NONBLOCK, opening a pipe would wait for a writer.
InputFile::InputFile(std::filesystem::path file)
    : path_(std::move(file)),
      descriptor_(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status{};
  check_read(descriptor_ && ::fstat(descriptor_.get(), &status) == 0);
  require(S_ISREG(status.st_mode), "cannot be read: it is ",
          S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
  version_ = version_of(status);
  // A write moves the file's times as it begins, so one that is under way would go unnoticed. This
  // call needs the lock that the write holds, and so waits for its end.
  ::lseek(descriptor_.get(), 0, SEEK_DATA);
}

void InputFile::check_holds(std::int64_t offset, std::int64_t count) const {
  require(offset >= 0 && count >= 0 && offset <= size() && count <= size() - offset,
          "it is truncated: ", size(), " bytes cannot hold ", count, " from position ", offset);
}

void InputFile::read(std::int64_t offset, std::span<char> into) const {
  check_holds(offset, std::ssize(into));
  while (!into.empty()) {
    const ssize_t count = ::pread(descriptor_.get(), into.data(), into.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    check_read(count >= 0);
    check_steady(count > 0);
    into = into.subspan(count);
    offset += count;
  }
}

std::string InputFile::read(std::int64_t offset, std::int64_t count) const {
  check_holds(offset, count);
  std::string bytes(count, '\0');
  read(offset, bytes);
  return bytes;
}

std::shared_ptr<std::byte> InputFile::map() const {
  void* start = ::mmap(nullptr, size(), PROT_READ, MAP_SHARED, descriptor_.get(), 0);
  check_read(start != MAP_FAILED);
#ifdef MADV_HUGEPAGE
  // What has to come from the disk is then cached in huge pages, which are quick to map again.
  ::madvise(start, size(), MADV_HUGEPAGE);
#endif
  return {static_cast<std::byte*>(start),
          [bytes = size()](std::byte* own) { ::munmap(own, bytes); }};
}

void InputFile::check_unchanged() const {
  struct stat status{};
  check_read(::fstat(descriptor_.get(), &status) == 0);
  check_steady(is_same_version(version_of(status), version_));
}

}  // namespace tenon::detail
