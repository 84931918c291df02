#pragma once

/// Includes pocketfft, and makes it take its temporary arrays from memory that the caller lends.
/// Left alone, it would call `malloc` for each line that it transforms.

#include <cstddef>
#include <cstdlib>
#include <span>

#include <tenon/core/list.hpp>

namespace tenon::detail {

/// While one exists, pocketfft allocates from it on this thread. Arrays end in the reverse of the
/// order that they began in, so it is a stack. What does not fit comes from the heap.
class LentMemory {
 public:
  explicit LentMemory(std::span<std::byte> bytes) : bytes_(bytes) { current = this; }
  LentMemory(const LentMemory&) = delete;
  LentMemory& operator=(const LentMemory&) = delete;
  ~LentMemory() { current = nullptr; }

  static void* allocate(std::size_t size) {
    LentMemory* const self = current;
    size = round_up(static_cast<std::int64_t>(size), alignof(std::max_align_t));
    if (self == nullptr || size > self->bytes_.size() - self->used_) return std::malloc(size);
    self->used_ += size;
    return self->bytes_.data() + (self->used_ - size);
  }

  static void release(void* block) {
    LentMemory* const self = current;
    if (self == nullptr) return std::free(block);
    const std::size_t offset = reinterpret_cast<std::uintptr_t>(block) -
                               reinterpret_cast<std::uintptr_t>(self->bytes_.data());
    if (offset >= self->bytes_.size()) return std::free(block);
    self->used_ = offset;
  }

 private:
  static inline constinit thread_local LentMemory* current = nullptr;

  std::span<std::byte> bytes_;
  std::size_t used_ = 0;
};

}  // namespace tenon::detail

// Under another name, the linker cannot confuse it with a copy in the user's program.
#define pocketfft tenon_pocketfft
#define POCKETFFT_NO_MULTITHREADING

// Its unqualified calls find these first.
namespace pocketfft::detail {
inline void* malloc(std::size_t size) { return tenon::detail::LentMemory::allocate(size); }
inline void free(void* block) { tenon::detail::LentMemory::release(block); }
}  // namespace pocketfft::detail

#include <pocketfft_hdronly.h>
