#pragma once

/// Column-major matrix products, for cuBLAS and cuBLASLt.

#include <complex>
#include <vector>

#include <cublas_v2.h>

#include "numbers.hpp"

namespace tenon::test::gpu {

/// Boolean for a type that Tenon has no use for.
inline DType dtype_from(cudaDataType type) {
  switch (type) {
    case CUDA_R_16F: return DType::f16;
    case CUDA_R_16BF: return DType::bf16;
    case CUDA_R_32F: return DType::f32;
    case CUDA_R_64F: return DType::f64;
    case CUDA_C_32F: return DType::c64;
    case CUDA_C_64F: return DType::c128;
    default: return DType::boolean;
  }
}

/// `rows` and `columns` are those of the matrix after its operation.
struct Matrix {
  const void* data;
  DType dtype;
  cublasOperation_t operation;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t leading;
  std::int64_t stride;

  std::int64_t index(std::int64_t batch, std::int64_t row, std::int64_t column) const {
    if (operation == CUBLAS_OP_T) std::swap(row, column);
    return batch * stride + column * leading + row;
  }
  template <class T>
  T get(std::int64_t batch, std::int64_t row, std::int64_t column) const {
    return Elements<T>{data, dtype}.get(index(batch, row, column));
  }

  bool is_valid(std::int64_t count) const {
    if (rows <= 0 || columns <= 0 || leading < (operation == CUBLAS_OP_T ? columns : rows)) {
      return false;
    }
    return is_aligned(data, size_of(dtype)) &&
           is_on_device(data, (index(count - 1, rows - 1, columns - 1) + 1) * size_of(dtype));
  }
};

/// `d = relu(alpha a b + beta c + bias)`
struct Multiplication {
  Matrix a;
  Matrix b;
  Matrix c;
  Matrix d;
  std::int64_t count;
  cublasComputeType_t compute;
  /// Whether the sums may be rounded to the result's type on the way.
  bool rounds_parts;
  const void* bias = nullptr;
  bool has_relu = false;

  bool has_supported_types() const {
    const bool is_half = size_of(a.dtype) == 2;
    const bool is_double = detail::real_type(a.dtype) == DType::f64;
    return a.dtype != DType::boolean && a.dtype == b.dtype && c.dtype == d.dtype &&
           (d.dtype == a.dtype || (is_half && d.dtype == DType::f32)) &&
           (compute == (is_double ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F) ||
            (compute == CUBLAS_COMPUTE_32F_FAST_TF32 && !is_half && !is_double));
  }

  cublasStatus_t add_to(CUstream stream, const void* alpha, const void* beta, void* workspace,
                        std::int64_t workspace_bytes) const {
    if (!has_current_context()) return CUBLAS_STATUS_NOT_INITIALIZED;
    if (!has_supported_types()) return CUBLAS_STATUS_NOT_SUPPORTED;
    for (const Matrix& each : {a, b, c, d}) {
      if (!each.is_valid(count)) return CUBLAS_STATUS_INVALID_VALUE;
    }
    const auto add = [&]<class T>(T) {
      enqueue(stream, [=, *this, alpha = *static_cast<const T*>(alpha),
                       beta = *static_cast<const T*>(beta)] {
        spoil(workspace, workspace_bytes);
        for (std::int64_t batch = 0; batch < count; ++batch) multiply(alpha, beta, batch);
      });
      return CUBLAS_STATUS_SUCCESS;
    };
    switch (a.dtype) {
      case DType::f64: return add(double{});
      case DType::c64: return add(std::complex<float>{});
      case DType::c128: return add(std::complex<double>{});
      default: return add(float{});
    }
  }

 private:
  template <class T>
  void multiply(T alpha, T beta, std::int64_t batch) const {
    const auto read = [&](const Matrix& matrix, std::int64_t row, std::int64_t column) {
      const T value = matrix.get<T>(batch, row, column);
      return compute == CUBLAS_COMPUTE_32F_FAST_TF32 ? as_tf32(value) : value;
    };
    std::vector<T> left(a.rows * a.columns);
    for (std::int64_t k = 0; k < a.columns; ++k) {
      for (std::int64_t i = 0; i < a.rows; ++i) left[k * a.rows + i] = read(a, i, k);
    }
    std::vector<T> sums;
    for (std::int64_t j = 0; j < d.columns; ++j) {
      sums.assign(d.rows, T{});
      for (std::int64_t k = 0; k < a.columns; ++k) {
        const T factor = read(b, k, j);
        for (std::int64_t i = 0; i < a.rows; ++i) sums[i] += left[k * a.rows + i] * factor;
        if (!rounds_parts || size_of(d.dtype) > 2) continue;
        for (T& sum : sums) sum = rounded_to(d.dtype, sum);
      }
      for (std::int64_t i = 0; i < d.rows; ++i) {
        const T sum = alpha * sums[i];
        store(beta == T{} ? sum : sum + beta * c.get<T>(batch, i, j), batch, i, j);
      }
    }
  }

  template <class T>
  void store(T value, std::int64_t batch, std::int64_t row, std::int64_t column) const {
    if (bias != nullptr) value += Elements<T>{bias, d.dtype}.get(row);
    if constexpr (std::is_floating_point_v<T>) value = has_relu ? library_relu(value) : value;
    Elements<T>{d.data, d.dtype}.set(d.index(batch, row, column), value);
  }
};

}  // namespace tenon::test::gpu
