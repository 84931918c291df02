#include "cuda/resources.hpp"

#include "cuda/convolution.hpp"
#include "cuda/nvidia/cublas.hpp"
#include "cuda/nvidia/cublas_lt.hpp"

namespace tenon::detail::kernels::cuda {
namespace {

/// From the start of its buffer to the end of its last element.
std::int64_t reach_in_bytes(const Operand& operand) {
  if (operand.size() == 0) return 0;
  std::int64_t last = 0;
  for (int axis = 0; axis < operand.shape.size(); ++axis) {
    last += std::max<std::int64_t>((operand.shape[axis] - 1) * operand.strides[axis], 0);
  }
  return operand.address.offset + (last + 1) * size_of(operand.dtype);
}

std::shared_ptr<cublasContext> open_cublas(const Gpu& gpu) {
  const Cublas& cublas = Cublas::open();
  const Current current = gpu.current();
  cublasHandle_t handle = nullptr;
  cublas.cublasCreate(&handle);
  auto owner = gpu.own(handle, cublas.cublasDestroy);
  // Otherwise the parts of a split sum may be rounded to a half type.
  cublas.cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
  return owner;
}

std::shared_ptr<cublasLtContext> open_cublas_lt(const Gpu& gpu) {
  const CublasLt& library = CublasLt::open();
  const Current current = gpu.current();
  cublasLtHandle_t handle = nullptr;
  library.cublasLtCreate(&handle);
  return gpu.own(handle, library.cublasLtDestroy);
}

}  // namespace

Resources::Resources(const CudaOptions& options)
    : options_(options),
      gpu_(std::make_shared<const Gpu>(options)),
      cublas_(open_cublas(*gpu_)),
      cublas_lt_(open_cublas_lt(*gpu_)),
      cudnn_(options.cudnn ? open_cudnn(*gpu_) : nullptr) {}

Address Resources::resident(const Operand& operand) {
  const std::shared_ptr<std::byte>& source = operand.address.constant;
  if (!source) return operand.address;
  const std::int64_t bytes = reach_in_bytes(operand);
  if (bytes == 0) return {};

  const std::scoped_lock lock(mutex_);
  Upload& upload = uploads_[source.get()];
  std::shared_ptr<std::byte> copy = upload.copy.lock();
  if (!copy || upload.source.expired() || upload.bytes < bytes) {
    copy = gpu_->upload({source.get(), static_cast<std::size_t>(bytes)});
    upload = {source, copy, bytes};
    // Sweeping only at powers of two keeps its cost in proportion to the uploads.
    if (std::has_single_bit(uploads_.size())) {
      std::erase_if(uploads_, [](const auto& each) { return each.second.copy.expired(); });
    }
  }
  return {.offset = operand.address.offset, .constant = copy};
}

}  // namespace tenon::detail::kernels::cuda
