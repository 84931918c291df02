/// Column-major matrix products.

#include <complex>
#include <vector>

#include <cublas_v2.h>

#include "device.hpp"

struct cublasContext {
  CUstream stream = nullptr;
  void* workspace = nullptr;
  std::int64_t workspace_bytes = 0;
};

namespace {

using namespace tenon::test::gpu;

/// `rows` and `columns` are those of the matrix after its operation.
struct Matrix {
  const void* data;
  cublasOperation_t operation;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t leading;
  std::int64_t stride;

  template <class T>
  T& at(std::int64_t batch, std::int64_t row, std::int64_t column) const {
    if (operation == CUBLAS_OP_T) std::swap(row, column);
    return static_cast<T*>(const_cast<void*>(data))[batch * stride + column * leading + row];
  }

  template <class T>
  bool is_valid(std::int64_t count) const {
    if (rows <= 0 || columns <= 0 || leading < (operation == CUBLAS_OP_T ? columns : rows)) {
      return false;
    }
    const T* end = &at<T>(count - 1, rows - 1, columns - 1) + 1;
    return reinterpret_cast<std::uintptr_t>(data) % sizeof(T) == 0 &&
           is_on_device(data, (end - static_cast<const T*>(data)) * std::int64_t{sizeof(T)});
  }
};

template <class T>
void multiply(T alpha, const Matrix& a, const Matrix& b, T beta, const Matrix& c,
              std::int64_t batch, bool tf32) {
  const auto rounded = [&](T value) { return tf32 ? as_tf32(value) : value; };
  std::vector<T> left(a.rows * a.columns);
  for (std::int64_t k = 0; k < a.columns; ++k) {
    for (std::int64_t i = 0; i < a.rows; ++i) left[k * a.rows + i] = rounded(a.at<T>(batch, i, k));
  }
  std::vector<T> sums;
  for (std::int64_t j = 0; j < c.columns; ++j) {
    sums.assign(c.rows, T{});
    for (std::int64_t k = 0; k < a.columns; ++k) {
      const T factor = rounded(b.at<T>(batch, k, j));
      for (std::int64_t i = 0; i < a.rows; ++i) sums[i] += left[k * a.rows + i] * factor;
    }
    for (std::int64_t i = 0; i < c.rows; ++i) {
      T& result = c.at<T>(batch, i, j);
      result = beta == T{} ? alpha * sums[i] : alpha * sums[i] + beta * result;
    }
  }
}

template <class T>
cublasStatus_t enqueue_product(const cublasContext& handle, const void* alpha, const Matrix& a,
                               const Matrix& b, const void* beta, const Matrix& c,
                               std::int64_t count, cublasComputeType_t compute) {
  const bool is_double = sizeof(std::real(T{})) == sizeof(double);
  if ((compute == CUBLAS_COMPUTE_64F) != is_double) return CUBLAS_STATUS_NOT_SUPPORTED;
  if (!a.is_valid<T>(count) || !b.is_valid<T>(count) || !c.is_valid<T>(count)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  // Without a workspace cuBLAS allocates one for each graph.
  if (handle.workspace == nullptr && is_capturing(handle.stream)) return CUBLAS_STATUS_ALLOC_FAILED;
  enqueue(handle.stream,
          [=, alpha = *static_cast<const T*>(alpha), beta = *static_cast<const T*>(beta)] {
            spoil(handle.workspace, handle.workspace_bytes);
            for (std::int64_t batch = 0; batch < count; ++batch) {
              multiply(alpha, a, b, beta, c, batch, compute == CUBLAS_COMPUTE_32F_FAST_TF32);
            }
          });
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

const char* cublasGetStatusString(cublasStatus_t /*status*/) {
  return "the test double refuses this";
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  if (!has_current_context()) return CUBLAS_STATUS_NOT_INITIALIZED;
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  *handle = {stream};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetStream(cublasHandle_t handle, cudaStream_t* stream) {
  *stream = handle->stream;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, std::size_t bytes) {
  *handle = {handle->stream, workspace, static_cast<std::int64_t>(bytes)};
  const bool is_valid = reinterpret_cast<std::uintptr_t>(workspace) % 256 == 0 &&
                        is_on_device(workspace, handle->workspace_bytes);
  return is_valid ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t handle, cublasOperation_t a_operation, cublasOperation_t b_operation,
    std::int64_t m, std::int64_t n, std::int64_t k, const void* alpha, const void* a,
    cudaDataType a_type, std::int64_t lda, long long a_stride, const void* b, cudaDataType b_type,
    std::int64_t ldb, long long b_stride, const void* beta, void* c, cudaDataType c_type,
    std::int64_t ldc, long long c_stride, std::int64_t count, cublasComputeType_t compute,
    cublasGemmAlgo_t /*algorithm*/) {
  if (!has_current_context()) return CUBLAS_STATUS_NOT_INITIALIZED;
  if (a_type != c_type || b_type != c_type) return CUBLAS_STATUS_NOT_SUPPORTED;
  const auto run = [&]<class T>(T) {
    return enqueue_product<T>(*handle, alpha, {a, a_operation, m, k, lda, a_stride},
                              {b, b_operation, k, n, ldb, b_stride}, beta,
                              {c, CUBLAS_OP_N, m, n, ldc, c_stride}, count, compute);
  };
  switch (c_type) {
    case CUDA_R_32F: return run(float{});
    case CUDA_R_64F: return run(double{});
    case CUDA_C_32F: return run(std::complex<float>{});
    case CUDA_C_64F: return run(std::complex<double>{});
    default: return CUBLAS_STATUS_NOT_SUPPORTED;
  }
}

cublasStatus_t cublasGemmEx_64(cublasHandle_t handle, cublasOperation_t a_operation,
                               cublasOperation_t b_operation, std::int64_t m, std::int64_t n,
                               std::int64_t k, const void* alpha, const void* a,
                               cudaDataType a_type, std::int64_t lda, const void* b,
                               cudaDataType b_type, std::int64_t ldb, const void* beta, void* c,
                               cudaDataType c_type, std::int64_t ldc, cublasComputeType_t compute,
                               cublasGemmAlgo_t algorithm) {
  return cublasGemmStridedBatchedEx_64(handle, a_operation, b_operation, m, n, k, alpha, a, a_type,
                                       lda, 0, b, b_type, ldb, 0, beta, c, c_type, ldc, 0, 1,
                                       compute, algorithm);
}
