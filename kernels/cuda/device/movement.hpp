#pragma once

/// Kernels that move elements. All but Scatter see only words of bytes, so one serves every type.

#include <tenon/core/list.hpp>

#include "cuda/device/indexing.hpp"

namespace tenon::detail::kernels::cuda {

/// Strides count bytes.
struct CopyAxis {
  Divisor size;
  std::int64_t from = 0;
  std::int64_t to = 0;
};

struct CopyViews {
  const std::byte* from;
  std::byte* to;
  int word;
  /// The innermost first. One of them may count the words of an element.
  List<CopyAxis, max_rank + 1> axes;

  /// Moves the pointers to the position `index` of the axes from `first_axis` on.
  TENON_FN void locate(std::int64_t index, int first_axis, const std::byte*& source,
                       std::byte*& target) const {
    for (int axis = first_axis; axis < axes.size(); ++axis) {
      const std::int64_t position = axes[axis].size.peel(index);
      source += position * axes[axis].from;
      target += position * axes[axis].to;
    }
  }
};

struct StridedCopy {
  static constexpr int max_threads = 256;

  CopyViews views;
  std::int64_t words;

  TENON_FN void operator()(const Block& block) const {
    block.each_index(words, [&](std::int64_t index) {
      const std::byte* from = views.from;
      std::byte* to = views.to;
      views.locate(index, 0, from, to);
      move_word(views.word, to, from);
    });
  }
};

/// A copy that writes fastest along axis 0 and reads fastest along axis 1. Square tiles pass
/// through shared memory, so that a warp touches neighbouring words on both sides.
struct TransposingCopy {
  static constexpr int max_threads = 256;
  static constexpr int side = 32;
  /// One more than the side, so that a column lies in different banks.
  static constexpr int pitch = side + 1;

  CopyViews views;
  /// The tiles along axes 0 and 1, and in all.
  Divisor across;
  Divisor down;
  std::int64_t tiles;

  TENON_FN void operator()(const Block& block) const {
    const CopyAxis& columns = views.axes[0];
    const CopyAxis& rows = views.axes[1];
    for (std::int64_t tile = block.index; tile < tiles; tile += block.count) {
      std::int64_t rest = tile;
      const std::int64_t left = across.peel(rest) * side;
      const std::int64_t top = down.peel(rest) * side;
      const std::byte* from = views.from + top * rows.from + left * columns.from;
      std::byte* to = views.to + top * rows.to + left * columns.to;
      views.locate(rest, 2, from, to);

      const auto pass = [&](bool is_reading) {
        block.phase([&](int thread) {
          for (int i = thread; i < side * side; i += block.threads) {
            const int row = is_reading ? i % side : i / side;
            const int column = is_reading ? i / side : i % side;
            if (top + row >= rows.size.size() || left + column >= columns.size.size()) continue;
            std::byte* held = block.shared + std::ptrdiff_t{row * pitch + column} * views.word;
            if (is_reading) {
              move_word(views.word, held, from + row * rows.from + column * columns.from);
            } else {
              move_word(views.word, to + row * rows.to + column * columns.to, held);
            }
          }
        });
      };
      pass(true);
      pass(false);
    }
  }
};

/// An index that was out of range, for the host to report.
struct IndexFault {
  /// The extent that stands for a reduction which needs a term and has none.
  static constexpr std::int64_t no_terms = -1;

  std::int32_t has_happened;
  const std::string* task;
  std::int64_t index;
  std::int64_t extent;
};

/// Pairs `picked[o, j, i]` with `table[o, indices[j], i]`.
struct Picking {
  const std::int64_t* indices;
  std::int64_t extent;
  Divisor picks;
  Divisor inner;
  /// The size of `picked`.
  std::int64_t count;
  IndexFault* fault;
  const std::string* task;

  /// Calls `f(position in picked, position in table)`.
  template <class F>
  TENON_FN void each_pair(const Block& block, const F& f) const {
    block.each_index(count, [&](std::int64_t position) {
      std::int64_t outer = position;
      const std::int64_t i = inner.peel(outer);
      const std::int64_t index = indices[picks.peel(outer)];
      if (index >= -extent && index < extent) {
        f(position, (outer * extent + (index < 0 ? index + extent : index)) * inner.size() + i);
      } else if (i == 0 && outer == 0 && fault->has_happened == 0) {
        *fault = {1, task, index, extent};
      }
    });
  }
};

struct Gather {
  static constexpr int max_threads = 256;

  Picking picking;
  const std::byte* x;
  std::byte* y;
  int word;

  TENON_FN void operator()(const Block& block) const {
    picking.each_pair(block, [&](std::int64_t picked, std::int64_t source) {
      move_word(word, y + picked * word, x + source * word);
    });
  }
};

/// Adds to `y`, in no fixed order.
template <class T, class Sum = T>
struct Scatter {
  static constexpr int max_threads = 256;

  Picking picking;
  const T* x;
  Sum* y;

  TENON_FN void operator()(const Block& block) const {
    picking.each_pair(block, [&](std::int64_t picked, std::int64_t target) {
      add_atomically<Sum>(y + target, x[picked]);
    });
  }
};

}  // namespace tenon::detail::kernels::cuda
