#include "core/recycler.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>
#include <utility>

namespace tenon::detail {
namespace {

constinit thread_local Recycler* current_recycler = nullptr;

}  // namespace

/// Its blocks follow it in memory.
struct alignas(std::max_align_t) Recycler::Slab {
  /// Its blocks, whether in use or on a free list, and the pool that is still cutting it.
  std::atomic<std::size_t> holders = 1;

  void release() {
    if (--holders == 0) ::operator delete(this);
  }
};

/// It comes just before the memory that is handed out.
struct alignas(std::max_align_t) Recycler::Header {
  /// Null for a block from the heap.
  Slab* slab;
  /// From the start of the block to that memory.
  std::uint32_t offset;
  std::uint32_t log_size;
};

struct Recycler::FreeBlock {
  Slab* slab;
  FreeBlock* next;
};

Recycler::~Recycler() {
  for (FreeBlock* block : free_) {
    while (block != nullptr) std::exchange(block, block->next)->slab->release();
  }
  if (slab_ != nullptr) slab_->release();
}

void Recycler::reserve(std::size_t bytes) {
  if (bytes <= rest_bytes_) return;
  Slab* fresh = ::new (::operator new(sizeof(Slab) + bytes)) Slab;
  if (slab_ != nullptr) slab_->release();
  slab_ = fresh;
  rest_ = reinterpret_cast<std::byte*>(fresh + 1);
  rest_bytes_ = bytes;
}

Recycler::FreeBlock* Recycler::cut(std::size_t bytes) {
  constexpr std::size_t least_slab = 16 << 10;
  if (bytes > rest_bytes_) reserve(std::max({bytes, least_slab, used_bytes_ / 2}));
  ++slab_->holders;
  used_bytes_ += bytes;
  rest_bytes_ -= bytes;
  return ::new (std::exchange(rest_, rest_ + bytes)) FreeBlock{slab_, nullptr};
}

void* allocate_recycled(std::size_t bytes, std::size_t alignment) {
  using Header = Recycler::Header;
  // Blocks are aligned as headers are, so this has room for the header and for any gap.
  const std::size_t needed = bytes + std::max(alignment, sizeof(Header));
  const auto log_size = static_cast<std::uint32_t>(std::bit_width(needed - 1));
  void* block = nullptr;
  Recycler::Slab* slab = nullptr;
  if (Recycler* pool = current_recycler; pool != nullptr && log_size < pool->free_.size()) {
    Recycler::FreeBlock*& first = pool->free_[log_size];
    if (first == nullptr) first = pool->cut(std::size_t{1} << log_size);
    slab = first->slab;
    block = std::exchange(first, first->next);
  } else {
    block = ::operator new(needed);
  }
  const std::size_t gap =
      -(reinterpret_cast<std::uintptr_t>(block) + sizeof(Header)) & (alignment - 1);
  return ::new (static_cast<std::byte*>(block) + gap)
             Header{slab, static_cast<std::uint32_t>(gap + sizeof(Header)), log_size} +
         1;
}

void free_recycled(void* memory) noexcept {
  const auto [slab, offset, log_size] = static_cast<const Recycler::Header*>(memory)[-1];
  void* block = static_cast<std::byte*>(memory) - offset;
  if (slab == nullptr) return ::operator delete(block);
  if (current_recycler == nullptr) return slab->release();
  Recycler::FreeBlock*& first = current_recycler->free_[log_size];
  first = ::new (block) Recycler::FreeBlock{slab, first};
}

std::shared_ptr<void> own_recycled(void* object, void (*destroy)(void*)) {
  const auto deleter = [destroy](void* owned) {
    destroy(owned);
    free_recycled(owned);
  };
  return {object, deleter, RecyclingAllocator<std::byte>()};
}

Recycling::Recycling(Recycler* recycler) : outer_(std::exchange(current_recycler, recycler)) {}
Recycling::~Recycling() { current_recycler = outer_; }
bool Recycling::is_on() { return current_recycler != nullptr; }

}  // namespace tenon::detail
