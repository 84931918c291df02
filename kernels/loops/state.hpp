#pragma once

#include "loops/schedule.hpp"

namespace tenon::detail::loops {

/// What one task knows as it runs a schedule. It all lives in the task's scratch space.
struct TaskState {
  /// The current block of an axis.
  struct Cursor {
    std::int64_t start;
    std::int64_t count;
    /// Within the block, while an action goes through its rows.
    std::int64_t at;
    /// Which of the axis's parts is this task's.
    std::int64_t part;
  };
  /// Where a buffer's block is: in its own memory, or in an array's.
  struct View {
    std::byte* data;
    const std::int64_t* strides;
  };

  const Program& program;
  const Schedule& schedule;
  std::span<Cursor> cursors;
  std::span<View> views;
  /// By array.
  std::span<std::byte*> arrays;
  /// Of the buffers.
  std::byte* memory;
  /// Room for a row each.
  std::int64_t* offsets;
  std::byte* row;

  /// The length of a block's rows, if it has these axes.
  std::int64_t lanes(std::span<const int> axes) const {
    return axes.empty() ? 1 : cursors[axes[0]].count;
  }

  /// The element of a buffer that the cursors are at.
  std::byte* at(int buffer) const {
    std::byte* data = views[buffer].data;
    for (const int axis : schedule.buffers[buffer].axes)
      data += cursors[axis].at * views[buffer].strides[axis];
    return data;
  }

  /// Calls `f` with the cursors at each position of the axes after the first `skipped`.
  template <class F>
  void for_each_position(std::span<const int> axes, std::size_t skipped, const F& f) const {
    for (std::size_t i = skipped;;) {
      if (i == skipped) f();
      if (i >= axes.size()) return;
      Cursor& cursor = cursors[axes[i]];
      if (++cursor.at < cursor.count) {
        i = skipped;
      } else {
        cursor.at = 0;
        ++i;
      }
    }
  }
};

}  // namespace tenon::detail::loops
