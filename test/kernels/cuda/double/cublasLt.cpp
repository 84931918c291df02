/// Products with epilogues. Like the real library, it has no algorithm for some problems: here,
/// those whose bias is not aligned to 4 bytes, or which sum over 13 terms.

#include <array>
#include <cstring>

#include <cublasLt.h>

#include "matrices.hpp"

struct cublasLtContext {};

namespace {

using namespace tenon::test::gpu;

constexpr std::size_t needed_workspace = 512;

struct Operation {
  cublasComputeType_t compute;
  std::int32_t a_operation = CUBLAS_OP_N;
  std::int32_t b_operation = CUBLAS_OP_N;
  std::uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;

  bool has_bias() const { return (epilogue & CUBLASLT_EPILOGUE_BIAS) != 0; }
};

struct Layout {
  cudaDataType type;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t leading;
  std::int32_t count = 1;
  std::int64_t stride = 0;

  Matrix at(const void* data, std::int32_t operation = CUBLAS_OP_N) const {
    Matrix matrix{data,  dtype_from(type), static_cast<cublasOperation_t>(operation),
                  rows,  columns,          leading,
                  stride};
    if (operation == CUBLAS_OP_T) std::swap(matrix.rows, matrix.columns);
    return matrix;
  }
};

struct Preference {
  std::uint64_t workspace_bytes = 0;
  std::uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
  /// Of a, b, c and d.
  std::array<std::uint32_t, 4> alignments{256, 256, 256, 256};
};

/// It makes use of all that the preference allowed.
struct Algorithm {
  Preference preference;
  std::int64_t bias_alignment;
};

template <class T>
T& as(void* handle) {
  return *static_cast<T*>(handle);
}

template <class Handle, class T>
cublasStatus_t create(Handle* handle, const T& value) {
  *handle = reinterpret_cast<Handle>(new T(value));
  return CUBLAS_STATUS_SUCCESS;
}

template <class T>
cublasStatus_t destroy(void* handle) {
  delete static_cast<T*>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

template <class T>
cublasStatus_t assign(T& attribute, const void* value, std::size_t bytes) {
  if (bytes != sizeof(T)) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(static_cast<void*>(&attribute), value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

/// Nothing, if the shapes do not agree.
std::optional<Multiplication> problem(const Operation& operation,
                                      const std::array<cublasLtMatrixLayout_t, 4>& layouts,
                                      const std::array<const void*, 4>& data) {
  const auto layout = [&](int i) { return as<Layout>(layouts[i]); };
  const Multiplication p{layout(0).at(data[0], operation.a_operation),
                         layout(1).at(data[1], operation.b_operation),
                         layout(2).at(data[2]),
                         layout(3).at(data[3]),
                         layout(3).count,
                         operation.compute,
                         false,
                         operation.has_bias() ? operation.bias : nullptr,
                         (operation.epilogue & CUBLASLT_EPILOGUE_RELU) != 0};
  bool agrees = p.a.rows == p.d.rows && p.a.columns == p.b.rows && p.b.columns == p.d.columns &&
                p.c.rows == p.d.rows && p.c.columns == p.d.columns;
  for (int i = 0; i < 3; ++i) agrees = agrees && layout(i).count == p.count;
  return agrees ? std::optional(p) : std::nullopt;
}

}  // namespace

const char* cublasLtGetStatusString(cublasStatus_t /*status*/) {
  return "the test double refuses this";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return has_current_context() ? create(handle, cublasLtContext{}) : CUBLAS_STATUS_NOT_INITIALIZED;
}
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return destroy<cublasLtContext>(handle); }

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation,
                                        cublasComputeType_t compute, cudaDataType scale_type) {
  return scale_type == CUDA_R_32F ? create(operation, Operation{compute})
                                  : CUBLAS_STATUS_NOT_SUPPORTED;
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  return destroy<Operation>(operation);
}
cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t name,
                                              const void* value, std::size_t bytes) {
  auto& own = as<Operation>(operation);
  switch (name) {
    case CUBLASLT_MATMUL_DESC_TRANSA: return assign(own.a_operation, value, bytes);
    case CUBLASLT_MATMUL_DESC_TRANSB: return assign(own.b_operation, value, bytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE: return assign(own.epilogue, value, bytes);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return assign(own.bias, value, bytes);
    default: return CUBLAS_STATUS_NOT_SUPPORTED;
  }
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          std::uint64_t rows, std::uint64_t columns,
                                          std::int64_t leading) {
  return create(layout, Layout{type, static_cast<std::int64_t>(rows),
                               static_cast<std::int64_t>(columns), leading});
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return destroy<Layout>(layout);
}
cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t name,
                                                const void* value, std::size_t bytes) {
  auto& own = as<Layout>(layout);
  if (name == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) return assign(own.count, value, bytes);
  if (name == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET) return assign(own.stride, value, bytes);
  return CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return create(preference, Preference{});
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy<Preference>(preference);
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void* value, std::size_t bytes) {
  auto& own = as<Preference>(preference);
  switch (name) {
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: return assign(own.workspace_bytes, value, bytes);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK: return assign(own.reductions, value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES: return assign(own.alignments[0], value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES: return assign(own.alignments[1], value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES: return assign(own.alignments[2], value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES: return assign(own.alignments[3], value, bytes);
    default: return CUBLAS_STATUS_NOT_SUPPORTED;
  }
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t /*handle*/,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int requested,
                                              cublasLtMatmulHeuristicResult_t results[],
                                              int* count) {
  const auto found = problem(as<Operation>(operation), {a, b, c, d}, {});
  if (!has_current_context() || !found || requested < 1) return CUBLAS_STATUS_INVALID_VALUE;
  const auto bias = reinterpret_cast<std::uintptr_t>(found->bias);
  const Algorithm algorithm{as<Preference>(preference), 1 << std::countr_zero(bias | 256U)};
  *count = 0;
  if (!found->has_supported_types() || found->a.columns == 13 || algorithm.bias_alignment < 4 ||
      algorithm.preference.workspace_bytes < needed_workspace) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  *count = 1;
  results[0] = {};
  results[0].workspaceSize = needed_workspace;
  static_assert(sizeof algorithm <= sizeof results[0].algo);
  std::memcpy(&results[0].algo, &algorithm, sizeof algorithm);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* chosen,
                              void* workspace, std::size_t bytes, cudaStream_t stream) {
  const std::array<const void*, 4> data{a, b, c, d};
  const auto& own = as<Operation>(operation);
  auto found = problem(own, {a_layout, b_layout, c_layout, d_layout}, data);
  if (!found || chosen == nullptr) return CUBLAS_STATUS_INVALID_VALUE;
  Algorithm algorithm{};
  std::memcpy(static_cast<void*>(&algorithm), chosen, sizeof algorithm);
  bool is_valid = bytes >= needed_workspace && is_aligned(workspace, 256) &&
                  is_on_device(workspace, needed_workspace);
  for (int i = 0; i < 4; ++i)
    is_valid = is_valid && is_aligned(data[i], algorithm.preference.alignments[i]);
  if (own.has_bias()) {
    is_valid = is_valid && is_aligned(own.bias, algorithm.bias_alignment) &&
               is_on_device(own.bias, found->d.rows * size_of(found->d.dtype));
  }
  if (!is_valid) return CUBLAS_STATUS_INVALID_VALUE;
  found->rounds_parts =
      (algorithm.preference.reductions & ~CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) != 0;
  return found->add_to(stream, alpha, beta, workspace, needed_workspace);
}
