#pragma once

/// Internal. Containers for the many small objects that binding a plan to new sizes makes.
///
/// They normally use the heap. While a context binds, they take blocks that its earlier bindings
/// gave back instead (see `Recycler`), so that a change of size need not allocate.

#include <cstddef>
#include <iterator>
#include <memory>
#include <vector>

namespace tenon::detail {

void* allocate_recycled(std::size_t bytes, std::size_t alignment);
/// Any thread may call this, at any time.
void free_recycled(void* memory) noexcept;

template <class T>
struct RecyclingAllocator {
  using value_type = T;

  RecyclingAllocator() = default;
  template <class Other>
  RecyclingAllocator(const RecyclingAllocator<Other>& /*other*/) {}

  T* allocate(std::size_t count) {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): T may be a pointer.
    return static_cast<T*>(allocate_recycled(count * sizeof(T), alignof(T)));
  }
  void deallocate(T* memory, std::size_t /*count*/) { free_recycled(static_cast<void*>(memory)); }

  friend bool operator==(RecyclingAllocator /*a*/, RecyclingAllocator /*b*/) { return true; }
};

/// It converts to and from a plain vector, one element at a time.
template <class T>
struct RecycledVector : std::vector<T, RecyclingAllocator<T>> {
  using Base = std::vector<T, RecyclingAllocator<T>>;
  using Base::Base;

  RecycledVector() = default;
  // Calls and shapes hold many, so inlining these would swell every program.
  [[gnu::noinline]] RecycledVector(const RecycledVector&) = default;
  [[gnu::noinline]] ~RecycledVector() = default;
  RecycledVector(RecycledVector&&) noexcept = default;
  RecycledVector& operator=(const RecycledVector&) = default;
  RecycledVector& operator=(RecycledVector&&) noexcept = default;

  RecycledVector(const std::vector<T>& plain) : Base(plain.begin(), plain.end()) {}
  RecycledVector(std::vector<T>&& plain)
      : Base(std::make_move_iterator(plain.begin()), std::make_move_iterator(plain.end())) {}
  operator std::vector<T>() const { return {this->begin(), this->end()}; }
};

/// Takes over an object in a block from `allocate_recycled`. It calls `destroy`, and then frees
/// that.
std::shared_ptr<void> own_recycled(void* object, void (*destroy)(void*));

template <class T>
[[gnu::cold]] void destroy_recycled(void* object) {
  static_cast<T*>(object)->~T();
}

/// Like `std::make_shared`. All types share one kind of control block, which keeps programs small.
template <class T, class... Arguments>
[[gnu::cold]] std::shared_ptr<T> make_recycled(Arguments&&... arguments) {
  std::unique_ptr<void, void (*)(void*)> memory(allocate_recycled(sizeof(T), alignof(T)),
                                                free_recycled);
  ::new (memory.get()) T(std::forward<Arguments>(arguments)...);
  return std::static_pointer_cast<T>(own_recycled(memory.release(), destroy_recycled<T>));
}

}  // namespace tenon::detail
