#include "io/mapped_file.hpp"

#include <cerrno>

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "io/file.hpp"

namespace tenon::detail {

MappedFile::MappedFile(const std::filesystem::path& file) {
  check_kind(file);
  std::error_code error;
  const auto size = static_cast<std::int64_t>(std::filesystem::file_size(file, error));
  if (size == 0) return;

  const int descriptor = ::open(file.c_str(), O_RDONLY | O_CLOEXEC);
  void* start = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  error.assign(errno, std::generic_category());
  ::close(descriptor);
  require(start != MAP_FAILED, "cannot be read: ", error.message());
  bytes_ = {static_cast<const char*>(start), static_cast<std::size_t>(size)};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) ::munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

void MappedFile::release(std::string_view part) const {
  // The next read would fetch so few pages again, along with its own.
  if (part.size() < 64 << 10) return;
  const std::int64_t page = ::sysconf(_SC_PAGESIZE);
  const std::int64_t first = (part.data() - bytes_.data()) / page * page;
  ::madvise(const_cast<char*>(bytes_.data()) + first,
            part.data() + part.size() - (bytes_.data() + first), MADV_DONTNEED);
}

}  // namespace tenon::detail
