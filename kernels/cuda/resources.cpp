#include "cuda/resources.hpp"

#include <numeric>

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

/// Whether the first bytes of a buffer are 0, 1, 2 and so on in i64, and are not very many.
bool is_counting(const std::byte* data, std::int64_t bytes) {
  constexpr std::int64_t most_bytes = 8 << 20;
  const std::span numbers(reinterpret_cast<const std::int64_t*>(data), bytes / 8);
  std::int64_t next = 0;
  return bytes <= most_bytes && std::ranges::all_of(numbers, [&](auto n) { return n == next++; });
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
  if (operand.dtype == DType::i64 && is_counting(source.get(), bytes))
    return {.offset = operand.address.offset, .constant = counting(bytes)};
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

std::shared_ptr<std::byte> Resources::counting(std::int64_t bytes) {
  constexpr std::int64_t least_bytes = 32 << 10;
  if (bytes <= counting_bytes_) return counting_;
  std::vector<std::int64_t> numbers(std::bit_ceil<std::uint64_t>(std::max(bytes, least_bytes)) / 8);
  std::iota(numbers.begin(), numbers.end(), 0);
  counting_ = gpu_->upload(std::as_bytes(std::span(numbers)));
  counting_bytes_ = 8 * std::ssize(numbers);
  return counting_;
}

}  // namespace tenon::detail::kernels::cuda
