#include "plan/arena.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include <tenon/core/tensor.hpp>

namespace tenon::detail {
namespace {

/// Placing the largest first packs best but is quadratic, so it is only tried on this many blocks.
constexpr std::size_t max_blocks_by_size = 4096;

std::int64_t padded(const Lifetime& block) {
  return checked_add(block.bytes, alignment - 1) / alignment * alignment;
}

struct Event {
  int step;
  bool is_release;
  int block;

  friend auto operator<=>(const Event&, const Event&) = default;
};

std::vector<Event> timeline(std::span<const Lifetime> blocks) {
  std::vector<Event> events;
  for (int i = 0; i < std::ssize(blocks); ++i) {
    if (blocks[i].bytes == 0) continue;
    events.push_back({blocks[i].first, false, i});
    events.push_back({blocks[i].last, true, i});
  }
  std::ranges::sort(events);
  return events;
}

/// A best-fit allocator. If no gap is large enough, it extends the arena at its top.
class FreeList {
 public:
  std::int64_t allocate(std::int64_t bytes) {
    const auto fit = by_size_.lower_bound({bytes, 0});
    if (fit == by_size_.end()) return std::exchange(top_, checked_add(top_, bytes));
    const auto [size, offset] = *fit;
    remove(offset);
    if (size > bytes) insert(offset + bytes, size - bytes);
    return offset;
  }

  void release(std::int64_t offset, std::int64_t bytes) {
    if (by_offset_.contains(offset + bytes)) bytes += remove(offset + bytes);
    if (const auto next = by_offset_.lower_bound(offset); next != by_offset_.begin()) {
      if (const auto [before, size] = *std::prev(next); before + size == offset) {
        bytes += remove(before);
        offset = before;
      }
    }
    if (offset + bytes == top_) {
      top_ = offset;
    } else {
      insert(offset, bytes);
    }
  }

 private:
  void insert(std::int64_t offset, std::int64_t size) {
    by_offset_.emplace(offset, size);
    by_size_.emplace(size, offset);
  }
  std::int64_t remove(std::int64_t offset) {
    const std::int64_t size = by_offset_.extract(offset).mapped();
    by_size_.erase({size, offset});
    return size;
  }

  std::map<std::int64_t, std::int64_t> by_offset_;
  std::set<std::pair<std::int64_t, std::int64_t>> by_size_;
  std::int64_t top_ = 0;
};

/// Allocates and frees the blocks in the order of the schedule, as a heap would during a run.
ArenaLayout in_order_of_time(std::span<const Lifetime> blocks) {
  ArenaLayout layout{std::vector<std::int64_t>(blocks.size())};
  FreeList heap;
  for (const Event& event : timeline(blocks)) {
    const std::int64_t bytes = padded(blocks[event.block]);
    std::int64_t& offset = layout.offsets[event.block];
    if (event.is_release) {
      heap.release(offset, bytes);
    } else {
      offset = heap.allocate(bytes);
      layout.bytes = std::max(layout.bytes, offset + bytes);
    }
  }
  return layout;
}

/// Greedy by size: from the largest down, each block takes the lowest gap among those that are
/// live with it.
ArenaLayout in_order_of_size(std::span<const Lifetime> blocks) {
  ArenaLayout layout{std::vector<std::int64_t>(blocks.size())};
  std::vector<int> order(blocks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int i) { return std::pair(-blocks[i].bytes, i); });

  struct Placed {
    std::int64_t offset;
    std::int64_t end;
    int first;
    int last;
  };
  std::vector<Placed> placed;  // Sorted by offset.
  for (const int i : order) {
    const Lifetime& block = blocks[i];
    const std::int64_t bytes = padded(block);
    std::int64_t offset = 0;
    for (const Placed& other : placed) {
      if (std::min(other.last, block.last) < std::max(other.first, block.first)) continue;
      if (other.offset - offset >= bytes) break;
      offset = std::max(offset, other.end);
    }
    layout.offsets[i] = offset;
    layout.bytes = std::max(layout.bytes, checked_add(offset, bytes));
    placed.insert(std::ranges::upper_bound(placed, offset, {}, &Placed::offset),
                  {offset, offset + bytes, block.first, block.last});
  }
  return layout;
}

}  // namespace

ArenaLayout lay_out_arena(std::span<const Lifetime> blocks) {
  ArenaLayout by_time = in_order_of_time(blocks);
  const bool is_optimal = by_time.bytes == peak_live_bytes(blocks);
  if (is_optimal || blocks.size() > max_blocks_by_size) return by_time;
  ArenaLayout by_size = in_order_of_size(blocks);
  return by_size.bytes < by_time.bytes ? by_size : by_time;
}

std::int64_t peak_live_bytes(std::span<const Lifetime> blocks) {
  std::int64_t live = 0;
  std::int64_t peak = 0;
  for (const Event& event : timeline(blocks)) {
    live += event.is_release ? -padded(blocks[event.block]) : padded(blocks[event.block]);
    peak = std::max(peak, live);
  }
  return peak;
}

}  // namespace tenon::detail
