#include "cuda/product.hpp"

#include "cuda/nvidia/cublas.hpp"
#include "cuda/steps.hpp"
#include "engine/joint_axes.hpp"

namespace tenon::detail::kernels::cuda {
namespace {

/// cuBLAS keeps partial sums there when it splits a deep product.
std::int64_t workspace_bytes(std::int64_t output_bytes) {
  constexpr std::int64_t least = 128 << 10;
  constexpr std::int64_t most = most_workspace_bytes;
  constexpr std::int64_t splits = 128;
  return std::clamp(std::min(output_bytes, most) * splits, least, most);
}

cublasOperation_t operation(const Matrices& matrices) {
  return matrices.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

/// The last two axes of an operand, which are dense or the transpose of that.
Matrices matrices_of(const Operand& operand, std::int64_t stride) {
  const int last = operand.shape.size() - 1;
  const std::int64_t rows = operand.shape[last - 1];
  const std::int64_t columns = operand.shape[last];
  const bool is_transposed = rows > 1 && columns > 1 && operand.strides[last] != 1;
  return {nullptr, is_transposed ? rows : columns, stride, is_transposed};
}

/// The terms in a slice of a deep product.
constexpr std::int64_t slice_depth = 1024;

/// The same product over `depth` of its terms, from term `first` on.
Product slice_of(Product product, std::int64_t first, std::int64_t depth, DType dtype) {
  product.k = depth;
  product.a.data += first * (product.a.is_transposed ? product.a.pitch : 1) * size_of(dtype);
  product.b.data += first * (product.b.is_transposed ? 1 : product.b.pitch) * size_of(dtype);
  return product;
}

}  // namespace

cudaDataType data_type(DType dtype) {
  if (is_complex(dtype)) return dtype == DType::c64 ? CUDA_C_32F : CUDA_C_64F;
  if (size_of(dtype) == 2) return dtype == DType::f16 ? CUDA_R_16F : CUDA_R_16BF;
  return dtype == DType::f32 ? CUDA_R_32F : CUDA_R_64F;
}

Multiplier::Multiplier(DType dtype, std::int64_t count, std::int64_t output_size,
                       std::int64_t depth, Resources& resources, Scratch& scratch,
                       std::optional<DType> result)
    : dtype_(dtype),
      result_(result.value_or(dtype)),
      tf32_(resources.options().tf32 && size_of(dtype) > 2),
      gpu_(resources.gpu()) {
  if (is_integer(dtype)) return;
  handle_ = resources.cublas();
  workspace_ = {scratch, workspace_bytes(output_size * size_of(compute_type(dtype)))};
  if (depth <= longest_library_sum(dtype) || count > 1) return;
  constexpr std::int64_t most_bytes = 64 << 20;
  constexpr std::int64_t most_parts = 256;
  const std::int64_t bytes = output_size * size_of(result_);
  parts_ = std::min({most_bytes / bytes, depth / slice_depth, most_parts});
  if (parts_ > 1) part_sums_ = scratch.allocate(parts_ * bytes);
}

void Multiplier::launch(const Frame& frame, const Product& product, bool adds_to_y) const {
  const auto& [count, m, k, n, a, b, y] = product;
  if (!handle_) {
    return Stream::of(frame).launch(IntegerProduct{product, Divisor(m), Divisor(n)}, count * m * n);
  }
  if (k <= longest_library_sum(dtype_)) return launch_cublas(frame, product, adds_to_y);
  if (parts_ > 1) return launch_in_parts(frame, product, adds_to_y);
  // There are outputs enough to fill the GPU, so the slices can take turns.
  constexpr std::int64_t depth = 2 * slice_depth;
  for (std::int64_t first = 0; first < k; first += depth) {
    launch_cublas(frame, slice_of(product, first, std::min(depth, k - first), dtype_),
                  adds_to_y || first > 0);
  }
}

/// The slices are the batch of one product, which adds each to one of the parts.
void Multiplier::launch_in_parts(const Frame& frame, const Product& product, bool adds_to_y) const {
  const std::int64_t slices = product.k / slice_depth;
  const std::int64_t parts = std::min(parts_, slices);
  Product batch = product;
  batch.a.stride = slice_depth * (product.a.is_transposed ? product.a.pitch : 1);
  batch.b.stride = slice_depth * (product.b.is_transposed ? 1 : product.b.pitch);
  batch.y = {frame.at(part_sums_), product.n, product.m * product.n};
  for (std::int64_t slice = 0; slice < slices; slice += parts) {
    batch.count = std::min(parts, slices - slice);
    launch_cublas(frame, slice_of(batch, slice * slice_depth, slice_depth, dtype_), slice > 0);
  }
  if (const std::int64_t rest = product.k % slice_depth; rest > 0) {
    batch.count = 1;
    launch_cublas(frame, slice_of(batch, product.k - rest, rest, dtype_), true);
  }

  const std::int64_t size = batch.y.stride * parts_of(dtype_);
  const auto sum = [&]<class T>(T* y) {
    Stream::of(frame).launch(SumParts<T, T>{frame.at<T>(part_sums_), parts, size, y, adds_to_y},
                             size);
  };
  if (real_type(result_) == DType::f32) return sum(reinterpret_cast<float*>(product.y.data));
  sum(reinterpret_cast<double*>(product.y.data));
}

void Multiplier::launch_cublas(const Frame& frame, const Product& product, bool adds_to_y) const {
  const auto& [count, m, k, n, a, b, y] = product;
  // A real factor is the first half of a complex one.
  alignas(c128) static constexpr c64 single_factors[] = {0, 1};
  alignas(sizeof(c128)) static constexpr c128 double_factors[] = {0, 1};
  const bool is_single = compute_type(real_type(dtype_)) == DType::f32;
  const auto factor = [&](int value) -> const void* {
    return is_single ? static_cast<const void*>(&single_factors[value]) : &double_factors[value];
  };
  const void* alpha = factor(1);
  const void* beta = factor(adds_to_y ? 1 : 0);
  const cudaDataType type = data_type(dtype_);
  const cublasComputeType_t single = tf32_ ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  const cublasComputeType_t compute = is_single ? single : CUBLAS_COMPUTE_64F;

  const Cublas& cublas = Cublas::open();
  const std::scoped_lock lock(gpu_->handle_mutex());
  const Current current = gpu_->current();
  // In this order, since setting the stream resets the workspace.
  cublas.cublasSetStream(handle_.get(), Stream::of(frame).handle());
  cublas.cublasSetWorkspace(handle_.get(), workspace_.at(frame), workspace_.bytes());
  // cuBLAS is column-major, so it sees each matrix transposed and is asked for y' = b' a'.
  if (count == 1) {
    cublas.cublasGemmEx_64(handle_.get(), operation(b), operation(a), n, m, k, alpha, b.data, type,
                           b.pitch, a.data, type, a.pitch, beta, y.data, data_type(result_),
                           y.pitch, compute, CUBLAS_GEMM_DEFAULT);
  } else {
    cublas.cublasGemmStridedBatchedEx_64(handle_.get(), operation(b), operation(a), n, m, k, alpha,
                                         b.data, type, b.pitch, b.stride, a.data, type, a.pitch,
                                         a.stride, beta, y.data, data_type(result_), y.pitch,
                                         y.stride, count, compute, CUBLAS_GEMM_DEFAULT);
  }
}

Step prepare(const MatMulCall& call, Resources& resources, Scratch& scratch) {
  if (call.a.size() == 0) {
    return with_epilogue(prepare_zeros(call.y), call.epilogue, resources, scratch);
  }
  const bool is_deep = call.a.shape.back() > longest_library_sum(call.a.dtype);
  if (is_deep && size_of(call.y.dtype) == 2) {
    return summed_in_f32(call.y, call.epilogue, resources, scratch, [&](const Operand& sums) {
      return prepare(MatMulCall{call.a, call.b, sums}, resources, scratch);
    });
  }
  const int batch_rank = call.y.shape.size() - 2;
  std::vector<JointAxis> loops;
  for (int i = 0; i < batch_rank; ++i) {
    loops.push_back({call.y.shape[i], call.a.strides[i], call.b.strides[i]});
  }
  // One launch covers the innermost axis of the batch, if it runs forwards.
  loops = merged(loops);
  JointAxis batch;
  if (loops.back().first >= 0 && loops.back().second >= 0) batch = std::exchange(loops.back(), {});

  const std::int64_t m = call.y.shape[batch_rank];
  const std::int64_t k = call.a.shape.back();
  const std::int64_t n = call.y.shape.back();
  Product product{batch.size,
                  m,
                  k,
                  n,
                  matrices_of(call.a, batch.first),
                  matrices_of(call.b, batch.second),
                  matrices_of(call.y, m * n)};
  if (batch.second == 0 && batch.first == m * k && !product.a.is_transposed) {
    product.m *= std::exchange(product.count, 1);
  }

  const std::int64_t size = batch.size * m * n;
  if (call.epilogue && !is_deep && size == call.y.size()) {
    if (const std::optional<LinearEpilogue> linear = as_linear(*call.epilogue, call.y, resources)) {
      if (Step fused = prepare_fused(call, product, *linear, resources, scratch)) return fused;
    }
  }
  const Multiplier multiplier(call.a.dtype, product.count, size, k, resources, scratch,
                              call.y.dtype);
  Step step = [=, a = resources.resident(call.a), b = resources.resident(call.b),
               y = call.y.address, launches = call.y.size() / size, bytes = size_of(call.a.dtype),
               y_bytes = size * size_of(call.y.dtype)](const Frame& frame) {
    for (std::int64_t launch = 0; launch < launches; ++launch) {
      Product each = product;
      each.a.data = frame.at(a);
      each.b.data = frame.at(b);
      each.y.data = frame.at(y) + launch * y_bytes;
      std::int64_t rest = launch;
      for (auto axis = loops.rbegin(); axis != loops.rend(); rest /= axis->size, ++axis) {
        each.a.data += rest % axis->size * axis->first * bytes;
        each.b.data += rest % axis->size * axis->second * bytes;
      }
      multiplier.launch(frame, each);
    }
  };
  return with_epilogue(std::move(step), call.epilogue, resources, scratch);
}

}  // namespace tenon::detail::kernels::cuda
