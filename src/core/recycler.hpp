#pragma once

/// The pool behind `RecycledVector` and its kin:
///
///     Recycler recycler;
///     const Recycling scope(&recycler);
///     RecycledVector<int>(100);  // Takes a block from the pool, and gives it back.
///     RecycledVector<int>(90);   // Takes the same block.
///
/// Blocks have sizes that are powers of two, with a free list for each, and are cut from *slabs*. A
/// slab lives until all its blocks are gone. So an object may outlive the pool that it came from,
/// or end on another thread, and code that runs within a scope need not know that it does.

#include <array>
#include <map>

#include <tenon/core/recycled.hpp>

namespace tenon::detail {

template <class Key, class Value>
using RecycledMap =
    std::map<Key, Value, std::less<>, RecyclingAllocator<std::pair<const Key, Value>>>;

/// One thread uses it at a time.
class Recycler {
 public:
  Recycler() = default;
  Recycler(const Recycler&) = delete;
  Recycler& operator=(const Recycler&) = delete;
  ~Recycler();

  /// The bytes of all the blocks that it has cut.
  std::size_t used_bytes() const { return used_bytes_; }
  /// Makes sure that it can cut so many more without allocating.
  void reserve(std::size_t bytes);

 private:
  friend void* allocate_recycled(std::size_t bytes, std::size_t alignment);
  friend void free_recycled(void* memory) noexcept;

  struct Slab;
  struct Header;
  struct FreeBlock;

  FreeBlock* cut(std::size_t bytes);

  /// By the logarithm of their size.
  std::array<FreeBlock*, 32> free_{};
  /// The slab that is being cut, and what is left of it.
  Slab* slab_ = nullptr;
  std::byte* rest_ = nullptr;
  std::size_t rest_bytes_ = 0;
  std::size_t used_bytes_ = 0;
};

/// While it lives, this thread's recycled objects use that pool. With null they use the heap, which
/// suits what will last, such as packed weights.
class Recycling {
 public:
  explicit Recycling(Recycler* recycler);
  Recycling(const Recycling&) = delete;
  Recycling& operator=(const Recycling&) = delete;
  ~Recycling();

  static bool is_on();

 private:
  Recycler* outer_;
};

}  // namespace tenon::detail
