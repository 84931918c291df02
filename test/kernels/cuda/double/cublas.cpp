/// Plain products.

#include "matrices.hpp"

struct cublasContext {
  CUstream stream = nullptr;
  void* workspace = nullptr;
  std::int64_t workspace_bytes = 0;
  cublasMath_t math = CUBLAS_DEFAULT_MATH;
};

using namespace tenon::test::gpu;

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

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t math) {
  handle->math = math;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  *handle = {.stream = stream, .math = handle->math};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetStream(cublasHandle_t handle, cudaStream_t* stream) {
  *stream = handle->stream;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, std::size_t bytes) {
  *handle = {handle->stream, workspace, static_cast<std::int64_t>(bytes), handle->math};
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
  // Without a workspace cuBLAS allocates one for each graph.
  if (handle->workspace == nullptr && is_capturing(handle->stream))
    return CUBLAS_STATUS_ALLOC_FAILED;
  const Matrix result{c, dtype_from(c_type), CUBLAS_OP_N, m, n, ldc, c_stride};
  const Multiplication product{
      {a, dtype_from(a_type), a_operation, m, k, lda, a_stride},
      {b, dtype_from(b_type), b_operation, k, n, ldb, b_stride},
      result,
      result,
      count,
      compute,
      (handle->math & CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) == 0};
  return product.add_to(handle->stream, alpha, beta, handle->workspace, handle->workspace_bytes);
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
