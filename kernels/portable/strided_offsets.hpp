#pragma once

#include <algorithm>

#include "engine/operand.hpp"

namespace tenon::detail::kernels {

/// The offsets of a view's elements in row-major order, over as few axes as describe them.
class StridedOffsets {
 public:
  StridedOffsets() = default;
  StridedOffsets(const Ints& shape, const Ints& strides) {
    for (int i = 0; i < shape.size(); ++i) {
      if (shape[i] == 1) continue;
      if (shape_.back() == 1 || strides_.back() == shape[i] * strides[i]) {
        shape_.back() *= shape[i];
        strides_.back() = strides[i];
      } else {
        shape_.push_back(shape[i]);
        strides_.push_back(strides[i]);
      }
    }
  }
  explicit StridedOffsets(const Operand& operand)
      : StridedOffsets(operand.shape, operand.strides) {}

  std::int64_t size() const { return product(shape_); }
  std::int64_t run_stride() const { return strides_.back(); }
  std::int64_t run_length() const { return shape_.back(); }
  /// Over the first element of each run.
  StridedOffsets over_runs() const { return {shape_.slice(0, shape_.size() - 1), strides_}; }
  bool is_dense() const { return shape_.size() == 1 && run_stride() == 1; }

  std::int64_t offset(std::int64_t index) const {
    std::int64_t offset = 0;
    for (int axis = shape_.size() - 1; axis > 0; --axis) {
      offset += index % shape_[axis] * strides_[axis];
      index /= shape_[axis];
    }
    return offset + index * strides_[0];
  }

  /// Calls `f(offset, done, length)` for the runs along the last axis that make up `count` elements
  /// from `first`. `done` counts the elements in earlier runs.
  template <class F>
  void for_each_run(std::int64_t first, std::int64_t count, const F& f) const {
    const int last = shape_.size() - 1;
    std::int64_t index[max_rank];
    std::int64_t start = 0;
    for (int axis = last; axis >= 0; --axis) {
      index[axis] = first % shape_[axis];
      first /= shape_[axis];
      start += index[axis] * strides_[axis];
    }
    for (std::int64_t done = 0; done < count;) {
      const std::int64_t length = std::min(count - done, shape_[last] - index[last]);
      f(start, done, length);
      done += length;
      index[last] += length;
      start += length * strides_[last];
      for (int axis = last; axis > 0 && index[axis] == shape_[axis]; --axis) {
        start += strides_[axis - 1] - shape_[axis] * strides_[axis];
        index[axis] = 0;
        ++index[axis - 1];
      }
    }
  }

  friend bool operator==(const StridedOffsets&, const StridedOffsets&) = default;

 private:
  Ints shape_{1};
  Ints strides_{1};
};

/// The matrices that an operand's last two axes hold. Along an axis of size 1 the strides are those
/// of a dense matrix.
struct Matrices {
  StridedOffsets batch;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t row_stride;
  std::int64_t column_stride;

  explicit Matrices(const Operand& operand)
      : batch(operand.shape.slice(0, operand.shape.size() - 2), operand.strides),
        rows(operand.shape[operand.shape.size() - 2]),
        columns(operand.shape.back()),
        row_stride(rows == 1 ? columns : operand.strides[operand.shape.size() - 2]),
        column_stride(columns == 1 ? 1 : operand.strides.back()) {}
};

}  // namespace tenon::detail::kernels
