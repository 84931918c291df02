/// The routines of cuBLAS that factorise and solve.

#include <cublas_v2.h>

#include "dense.hpp"

namespace tenon::test::gpu {
namespace {

cublasStatus_t submit(cublasHandle_t handle, bool is_valid, Work work) {
  if (!has_current_context()) return CUBLAS_STATUS_NOT_INITIALIZED;
  if (!is_valid) return CUBLAS_STATUS_INVALID_VALUE;
  cudaStream_t stream = nullptr;
  cublasGetStream(handle, &stream);
  enqueue(stream, std::move(work));
  return CUBLAS_STATUS_SUCCESS;
}

/// An argument that the documentation puts on the host.
bool clears_on_host(int* info) {
  if (info == nullptr || holds(info, 1)) return false;
  *info = 0;
  return true;
}

template <class T>
cublasStatus_t trsm(cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t fill,
                    cublasOperation_t operation, cublasDiagType_t diagonal, const T* alpha,
                    bool is_valid, int count, const auto& matrices) {
  const bool only_transposes = operation == CUBLAS_OP_T && sizeof(T) > sizeof(double);
  if (side != CUBLAS_SIDE_LEFT || only_transposes || Dense(alpha, 1, 1, 1)(0, 0) != 1.0)
    return CUBLAS_STATUS_NOT_SUPPORTED;
  return submit(handle, is_valid, [=] {
    for (int i = 0; i < count; ++i) {
      const auto [a, b] = matrices(i);
      substitute(checked(a), fill == CUBLAS_FILL_MODE_LOWER, operation != CUBLAS_OP_N,
                 diagonal == CUBLAS_DIAG_UNIT, checked(b));
    }
  });
}

}  // namespace
}  // namespace tenon::test::gpu

using namespace tenon::test::gpu;

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TENON_ROUTINES(LETTER, T)                                                                  \
  cublasStatus_t cublas##LETTER##trsm_v2(cublasHandle_t handle, cublasSideMode_t side,             \
                                         cublasFillMode_t fill, cublasOperation_t operation,       \
                                         cublasDiagType_t diagonal, int m, int n, const T* alpha,  \
                                         const T* a, int lda, T* b, int ldb) {                     \
    return trsm(handle, side, fill, operation, diagonal, alpha, true, 1,                           \
                [=](int) { return std::pair(Dense(a, m, m, lda), Dense(b, m, n, ldb)); });         \
  }                                                                                                \
  cublasStatus_t cublas##LETTER##trsmBatched(                                                      \
      cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t fill,                         \
      cublasOperation_t operation, cublasDiagType_t diagonal, int m, int n, const T* alpha,        \
      const T* const a[], int lda, T* const b[], int ldb, int count) {                             \
    return trsm(handle, side, fill, operation, diagonal, alpha,                                    \
                holds(a, count) && holds(b, count), count,                                         \
                [=](int i) { return std::pair(Dense(a[i], m, m, lda), Dense(b[i], m, n, ldb)); }); \
  }                                                                                                \
  cublasStatus_t cublas##LETTER##getrfBatched(cublasHandle_t handle, int n, T* const a[], int lda, \
                                              int* pivots, int* info, int count) {                 \
    const bool is_valid =                                                                          \
        holds(a, count) && holds(pivots, std::int64_t{n} * count) && holds(info, count);           \
    return submit(handle, is_valid, [=] {                                                          \
      for (int i = 0; i < count; ++i)                                                              \
        info[i] = factorise_lu(checked({a[i], n, n, lda}), pivots + std::int64_t{i} * n);          \
    });                                                                                            \
  }                                                                                                \
  cublasStatus_t cublas##LETTER##getrsBatched(                                                     \
      cublasHandle_t handle, cublasOperation_t operation, int n, int k, const T* const a[],        \
      int lda, const int* pivots, T* const b[], int ldb, int* info, int count) {                   \
    const bool is_valid = operation == CUBLAS_OP_N && holds(a, count) && holds(b, count) &&        \
                          holds(pivots, std::int64_t{n} * count) && clears_on_host(info);          \
    return submit(handle, is_valid, [=] {                                                          \
      for (int i = 0; i < count; ++i)                                                              \
        solve_lu(checked({a[i], n, n, lda}), pivots + std::int64_t{i} * n,                         \
                 checked({b[i], n, k, ldb}));                                                      \
    });                                                                                            \
  }                                                                                                \
  cublasStatus_t cublas##LETTER##geqrfBatched(cublasHandle_t handle, int m, int n, T* const a[],   \
                                              int lda, T* const taus[], int* info, int count) {    \
    return submit(handle, holds(a, count) && holds(taus, count) && clears_on_host(info), [=] {     \
      const int k = std::min(m, n);                                                                \
      for (int i = 0; i < count; ++i)                                                              \
        factorise_qr(checked({a[i], m, n, lda}), checked({taus[i], k, 1, k}));                     \
    });                                                                                            \
  }
// NOLINTEND(bugprone-macro-parentheses)

TENON_ROUTINES(D, double)
TENON_ROUTINES(Z, cuDoubleComplex)
