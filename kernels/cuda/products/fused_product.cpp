/// A product and its epilogue as one kernel of cuBLASLt's. That is column-major, so it sees each
/// matrix transposed and is asked for y' = b' a'. Its bias, one for each row of y', is then ours.

#include "cuda/nvidia/cublas_lt.hpp"
#include "cuda/product.hpp"

namespace tenon::detail::kernels::cuda {
namespace {

/// Where the operands are. Without a residual or a bias, those are `y`.
struct ProductPlaces {
  Address a;
  Address b;
  Address residual;
  Address y;
  Address bias;
};

/// What all the products of one shape share.
class ProductPlan {
 public:
  ProductPlan(const Product& product, DType dtype, const LinearEpilogue& epilogue,
              const Resources& resources)
      : gpu_(resources.gpu()), handle_(resources.cublas_lt()) {
    const bool tf32 = dtype == DType::f32 && resources.options().tf32;
    cublasLtMatmulDesc_t operation = nullptr;
    lt_.cublasLtMatmulDescCreate(
        &operation, tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F);
    operation_ = gpu_->own(operation, lt_.cublasLtMatmulDescDestroy);
    set(CUBLASLT_MATMUL_DESC_TRANSA, product.b.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_TRANSB, product.a.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE,
        epilogue.has_relu ? (epilogue.bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU)
                          : (epilogue.bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT));
    a_ = layout(product.a, product.m, product.k, product.count, dtype);
    b_ = layout(product.b, product.k, product.n, product.count, dtype);
    y_ = layout(product.y, product.m, product.n, product.count, dtype);
  }

  /// Takes the first algorithm that the heuristics offer, if there is one. Nothing is timed.
  bool choose(const ProductPlaces& places, bool has_bias) {
    cublasLtMatmulPreference_t preference = nullptr;
    lt_.cublasLtMatmulPreferenceCreate(&preference);
    const auto owner = gpu_->own(preference, lt_.cublasLtMatmulPreferenceDestroy);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
      lt_.cublasLtMatmulPreferenceSetAttribute(preference, name, &value, sizeof value);
    };
    const auto alignment = [](const Address& address) -> std::uint32_t {
      return common_word(address.offset);
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{most_workspace_bytes});
    // The other ways to join the parts of a split sum round them to the type of the result.
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
           std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment(places.b));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment(places.a));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment(places.residual));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment(places.y));
    // The heuristics look only at how this pointer is aligned.
    if (has_bias) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, std::uintptr_t{alignment(places.bias)});

    const std::scoped_lock lock(gpu_->handle_mutex());
    const Current current = gpu_->current();
    int count = 0;
    const cublasStatus_t status = lt_.cublasLtMatmulAlgoGetHeuristic.unchecked(
        handle_.get(), operation_.get(), b_.get(), a_.get(), y_.get(), y_.get(), preference, 1,
        &choice_, &count);
    return status == CUBLAS_STATUS_SUCCESS && count > 0 && choice_.state == CUBLAS_STATUS_SUCCESS;
  }

  std::int64_t workspace_bytes() const { return static_cast<std::int64_t>(choice_.workspaceSize); }

  void launch(const Frame& frame, const ProductPlaces& places, bool has_bias, float alpha,
              float beta, const Workspace& workspace) const {
    // The lock also guards the bias pointer, since other steps share the descriptor.
    const std::scoped_lock lock(gpu_->handle_mutex());
    const Current current = gpu_->current();
    if (has_bias) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, frame.at<void>(places.bias));
    lt_.cublasLtMatmul(handle_.get(), operation_.get(), &alpha, frame.at(places.b), b_.get(),
                       frame.at(places.a), a_.get(), &beta, frame.at(places.residual), y_.get(),
                       frame.at(places.y), y_.get(), &choice_.algo, workspace.at(frame),
                       workspace.bytes(), Stream::of(frame).handle());
  }

 private:
  template <class T>
  void set(cublasLtMatmulDescAttributes_t name, T value) const {
    lt_.cublasLtMatmulDescSetAttribute(operation_.get(), name, &value, sizeof value);
  }

  Owned<cublasLtMatrixLayout_t> layout(const Matrices& matrices, std::int64_t rows,
                                       std::int64_t columns, std::int64_t count,
                                       DType dtype) const {
    if (!matrices.is_transposed) std::swap(rows, columns);
    cublasLtMatrixLayout_t layout = nullptr;
    lt_.cublasLtMatrixLayoutCreate(&layout, data_type(dtype), rows, columns, matrices.pitch);
    auto owner = gpu_->own(layout, lt_.cublasLtMatrixLayoutDestroy);
    if (count == 1) return owner;
    const auto batch = static_cast<std::int32_t>(count);
    lt_.cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch,
                                         sizeof batch);
    lt_.cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                         &matrices.stride, sizeof matrices.stride);
    return owner;
  }

  const CublasLt& lt_ = CublasLt::open();
  std::shared_ptr<const Gpu> gpu_;
  std::shared_ptr<cublasLtContext> handle_;
  Owned<cublasLtMatmulDesc_t> operation_;
  Owned<cublasLtMatrixLayout_t> a_;
  Owned<cublasLtMatrixLayout_t> b_;
  Owned<cublasLtMatrixLayout_t> y_;
  cublasLtMatmulHeuristicResult_t choice_{};
};

/// Releases of cuBLASLt have failed on vectors and on sizes that overflow an axis of a grid, even
/// after offering an algorithm.
bool has_usual_sizes(const Product& product) {
  constexpr std::int64_t grid = 65535;
  return product.k > 1 && product.n > 1 && product.count <= grid &&
         std::max(product.m, product.n) < 32 * grid;
}

}  // namespace

Step prepare_fused(const MatMulCall& call, const Product& product, const LinearEpilogue& epilogue,
                   Resources& resources, Scratch& scratch) {
  if (!has_usual_sizes(product)) return {};
  const bool has_bias = epilogue.bias.has_value();
  const ProductPlaces places{resources.resident(call.a), resources.resident(call.b),
                             resources.resident(epilogue.residual.value_or(call.y)), call.y.address,
                             resources.resident(epilogue.bias.value_or(call.y))};
  Memo::Key key{product.count, product.m, product.k, product.n, static_cast<int>(call.y.dtype)};
  key.insert(key.end(), {has_bias ? 1 : 0, epilogue.has_relu ? 1 : 0});
  for (const Matrices& each : {product.a, product.b})
    key.insert(key.end(), {each.pitch, each.stride, each.is_transposed ? 1 : 0});
  for (const Address& each : {places.a, places.b, places.residual, places.y, places.bias})
    key.push_back(common_word(each.offset));
  const auto plan = resources.memo().find<ProductPlan>(key, [&] {
    auto made = std::make_shared<ProductPlan>(product, call.y.dtype, epilogue, resources);
    return made->choose(places, has_bias) ? made : nullptr;
  });
  if (!plan) return {};
  return [=, alpha = epilogue.scale, beta = epilogue.residual ? 1.0F : 0.0F,
          workspace = Workspace(scratch, plan->workspace_bytes())](const Frame& frame) {
    plan->launch(frame, places, has_bias, alpha, beta, workspace);
  };
}

}  // namespace tenon::detail::kernels::cuda
