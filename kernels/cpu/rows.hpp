#pragma once

/// The left side of a product. Each kind fills a table with the start of every segment of some
/// rows, so that the micro-kernel reads the input where it lies.

#include <cstring>
#include <optional>

#include "cpu/inner_loops.hpp"
#include "portable/sliding.hpp"
#include "portable/strided_offsets.hpp"

namespace tenon::detail::kernels::simd {

inline IndirectionShape evenly_spaced(std::int64_t rows, std::int64_t stride) {
  return rows > most_tile_rows ? IndirectionShape{most_tile_rows, stride} : IndirectionShape{rows};
}

/// The rows of a whole product, where they have a few segments and are all the same distance apart.
struct EvenRows {
  static constexpr int most_segments = 7;

  std::int64_t stride;
  std::int64_t segment_length;
  /// Of the first row's segments.
  List<std::int64_t, most_segments> offsets;

  IndirectionShape locate(const float* x, std::int64_t count, const float** starts) const {
    const IndirectionShape indirection = evenly_spaced(count, stride);
    for (const std::int64_t offset : offsets) {
      for (std::int64_t i = 0; i < indirection.rows; ++i) *starts++ = x + (offset + i * stride);
    }
    return indirection;
  }
};

/// Rows that are rows in memory too.
template <class T>
struct MatrixRows {
  using Element = T;

  /// All three count real numbers.
  StridedOffsets matrices;
  std::int64_t length;
  std::int64_t stride;

  static std::int64_t step() { return 1; }
  static std::int64_t segments() { return 1; }
  std::int64_t segment_length() const { return length; }
  static std::int64_t patch_size(std::int64_t /*count*/) { return 0; }

  IndirectionShape locate(const T* x, std::int64_t matrix, std::int64_t first, std::int64_t count,
                          const T** starts, T* /*patches*/) const {
    x += matrices.offset(matrix);
    const IndirectionShape indirection = evenly_spaced(count, stride);
    for (std::int64_t i = 0; i < indirection.rows; ++i) starts[i] = x + (first + i) * stride;
    return indirection;
  }
  std::optional<EvenRows> even() const { return EvenRows{stride, length, {0}}; }

  /// As many rows again, after those located.
  Upcoming following(const T* const* starts, std::int64_t count) const {
    return {reinterpret_cast<std::uintptr_t>(starts[0] + (count - 1) * stride + length),
            count * stride * std::int64_t{sizeof(T)}};
  }
};

/// Rows that are columns in memory. A complex one has a segment for each part.
///
/// Read in place, each step would miss the cache, so they are copied into strips one cache line
/// wide, unless they are so long that those would not stay in cache either.
template <class T>
class TransposedRows {
 public:
  using Element = T;

  TransposedRows(const Matrices& matrices, std::int64_t parts) : a_(matrices), parts_(parts) {}

  std::int64_t step() const { return copies() ? line : a_.column_stride * parts_; }
  std::int64_t segments() const { return parts_; }
  std::int64_t segment_length() const { return a_.columns; }
  std::int64_t patch_size(std::int64_t count) const {
    return copies() ? ceil_div(count * parts_, line) * strip_size() : 0;
  }

  IndirectionShape locate(const T* x, std::int64_t matrix, std::int64_t first, std::int64_t count,
                          const T** starts, T* patches) const {
    x += (a_.batch.offset(matrix) + first) * parts_;
    const std::int64_t across = count * parts_;
    for (std::int64_t part = 0; part < parts_; ++part) {
      for (std::int64_t i = part; i < across; i += parts_) {
        *starts++ = copies() ? patches + i / line * strip_size() + i % line : x + i;
      }
    }
    for (std::int64_t k = 0; copies() && k < a_.columns; ++k, x += a_.column_stride * parts_) {
      T* to = patches + k * line;
      std::int64_t i = 0;
      for (; i + line <= across; i += line, to += strip_size()) std::memcpy(to, x + i, alignment);
      std::copy(x + i, x + across, to);
    }
    return {count};
  }

  static Upcoming following(const T* const* starts, std::int64_t /*count*/) {
    return {reinterpret_cast<std::uintptr_t>(starts[0]), 0};
  }

 private:
  static constexpr std::int64_t line = alignment / sizeof(T);

  bool copies() const { return a_.columns <= 4096 && a_.rows * parts_ > line; }
  /// An odd number of lines, so that strips start in different sets of the cache.
  std::int64_t strip_size() const { return (a_.columns | 1) * line; }

  Matrices a_;
  std::int64_t parts_;
};

/// A row is what a window covers of one group's channels, and a segment is a tap. Padding points
/// at zeros.
///
/// With few channels a tap is too short to repay its pointer, so a segment is all the taps along
/// the width. One that crosses the edge is then put together in a patch.
class WindowRows {
 public:
  using Element = float;

  [[gnu::cold]] explicit WindowRows(const ConvCall& call);

  static std::int64_t step() { return 1; }
  std::int64_t segments() const { return std::ssize(segments_); }
  std::int64_t segment_length() const { return std::ssize(zeros_); }
  /// The elements of `patches` that `count` rows may use.
  std::int64_t patch_size(std::int64_t count) const {
    return merged_taps_ > 1 ? count * segments() * segment_length() : 0;
  }

  IndirectionShape locate(const float* x, std::int64_t group, std::int64_t first,
                          std::int64_t count, const float** starts, float* patches) const;
  const std::optional<EvenRows>& even() const { return even_; }
  /// Windows overlap, so little of what follows is new.
  static Upcoming following(const float* const* starts, std::int64_t /*count*/) {
    return {reinterpret_cast<std::uintptr_t>(starts[0]), 0};
  }

 private:
  struct Segment {
    /// From the corner of its window.
    std::int64_t offset;
    /// Its taps on the other two axes.
    std::int64_t depth;
    std::int64_t height;
  };

  /// How many windows, from this one along the width, cross neither its start nor its end.
  std::int64_t uncut_run(const Sliding::Position& position) const;
  void locate_cut(const float* x, const Sliding::Position& position, const float** starts,
                  std::int64_t stride, float* patch) const;

  Sliding sliding_;
  std::int64_t pixel_stride_;
  std::int64_t group_channels_;
  std::int64_t merged_taps_;
  RecycledVector<Segment> segments_;
  RecycledVector<float> zeros_;
  std::optional<EvenRows> even_;
};

}  // namespace tenon::detail::kernels::simd
