#pragma once

#include "cuda/device/indexing.hpp"

namespace tenon::detail::kernels::cuda {

/// Row-major matrices, evenly spaced. Distances count elements.
struct Matrices {
  std::byte* data;
  /// From one row to the next as they are stored.
  std::int64_t pitch;
  /// From one matrix to the next.
  std::int64_t stride = 0;
  /// What is stored is the transpose.
  bool is_transposed = false;

  template <class T>
  TENON_FN T& at(std::int64_t matrix, std::int64_t row, std::int64_t column) const {
    const std::int64_t offset = is_transposed ? column * pitch + row : row * pitch + column;
    return reinterpret_cast<T*>(data)[matrix * stride + offset];
  }
};

/// `y[count, m, n] = a[count, m, k] b[count, k, n]`, where no size is zero and `y` is not
/// transposed.
struct Product {
  std::int64_t count;
  std::int64_t m;
  std::int64_t k;
  std::int64_t n;
  Matrices a;
  Matrices b;
  Matrices y;
};

/// Adds up `parts[count, size]` along its first axis, in double precision.
template <class Part, class T>
struct SumParts {
  static constexpr int max_threads = 256;

  const Part* parts;
  std::int64_t count;
  std::int64_t size;
  T* y;
  bool adds_to_y;

  TENON_FN void operator()(const Block& block) const {
    block.each_index(size, [&](std::int64_t i) {
      double total = adds_to_y ? y[i] : 0;
      for (std::int64_t part = 0; part < count; ++part) total += parts[part * size + i];
      y[i] = static_cast<T>(total);
    });
  }
};

/// For 64-bit integers, which cuBLAS lacks. Wrapping makes the signed and unsigned ones alike.
struct IntegerProduct {
  static constexpr int max_threads = 256;

  Product product;
  Divisor rows;
  Divisor columns;

  TENON_FN void operator()(const Block& block) const {
    using T = std::uint64_t;
    block.each_index(product.count * product.m * product.n, [&](std::int64_t matrix) {
      const std::int64_t column = columns.peel(matrix);
      const std::int64_t row = rows.peel(matrix);
      T total = 0;
      for (std::int64_t i = 0; i < product.k; ++i) {
        total += product.a.at<T>(matrix, row, i) * product.b.at<T>(matrix, i, column);
      }
      product.y.at<T>(matrix, row, column) = total;
    });
  }
};

}  // namespace tenon::detail::kernels::cuda
