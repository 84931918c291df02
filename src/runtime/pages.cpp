#include "runtime/pages.hpp"

#include <algorithm>
#include <new>
#include <utility>

#include <sys/mman.h>

#include <tenon/core/tensor.hpp>

namespace tenon::detail {
namespace {

constexpr std::int64_t huge_page_bytes = std::int64_t{2} << 20;

/// The mapping starts at a multiple of a huge page, so that those can be moved into it whole.
std::byte* map_huge_pages(std::int64_t bytes) {
  void* mapped = mmap(nullptr, checked_add(bytes, huge_page_bytes), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  const auto skipped =
      static_cast<std::int64_t>(-reinterpret_cast<std::uintptr_t>(mapped) % huge_page_bytes);
  std::byte* start = static_cast<std::byte*>(mapped) + skipped;
  if (skipped > 0) munmap(mapped, skipped);
  munmap(start + bytes, huge_page_bytes - skipped);
#ifdef MADV_HUGEPAGE
  madvise(start, bytes, MADV_HUGEPAGE);
#endif
  return start;
}

}  // namespace

Pages::Pages(std::int64_t bytes)
    : bytes_(round_up(bytes, huge_page_bytes)), data_(map_huge_pages(bytes_)) {}

Pages::~Pages() {
  if (data_ != nullptr) munmap(data_, bytes_);
}

void Pages::grow(std::int64_t bytes) {
  if (bytes <= bytes_) return;
  Pages larger(bytes);
#ifdef MREMAP_FIXED
  if (mremap(data_, bytes_, larger.bytes_, MREMAP_MAYMOVE | MREMAP_FIXED, larger.data_) ==
      MAP_FAILED) {
    // The target may have been unmapped already, and its addresses given to another thread.
    larger.data_ = nullptr;
    throw std::bad_alloc();
  }
  data_ = nullptr;
#else
  std::copy_n(data_, bytes_, larger.data_);
#endif
  std::swap(data_, larger.data_);
  std::swap(bytes_, larger.bytes_);
}

}  // namespace tenon::detail
