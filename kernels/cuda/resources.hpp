#pragma once

#include <map>

#include <tenon/core/cuda_options.hpp>

#include "core/fork.hpp"
#include "cuda/gpu.hpp"
#include "cuda/products/memo.hpp"
#include "engine/engines.hpp"

struct cublasContext;
struct cublasLtContext;
struct cudnnContext;

namespace tenon::detail::kernels::cuda {

struct LoopSchedule;

/// What all the steps of one back end share. Threads may use it at once.
class Resources {
 public:
  explicit Resources(const CudaOptions& options);

  const CudaOptions& options() const { return options_; }
  const std::shared_ptr<const Gpu>& gpu() const { return gpu_; }
  const std::shared_ptr<cublasContext>& cublas() const { return cublas_; }
  const std::shared_ptr<cublasLtContext>& cublas_lt() const { return cublas_lt_; }
  /// Null if cuDNN is missing or unwanted.
  const std::shared_ptr<cudnnContext>& cudnn() const { return cudnn_; }
  Memo& memo() { return memo_; }

  /// Where a step finds the operand. A constant is uploaded, unless some step still holds a copy.
  Address resident(const Operand& operand);
  /// By the text of their programs. Making one takes far longer than binding it to new sizes.
  auto& loop_schedules() { return loop_schedules_; }

  /// The back end's one `T`, which is made from its GPU when it is first asked for.
  template <class T>
  std::shared_ptr<T> shared() {
    static constinit char tag = 0;
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<void>& held = shared_[&tag];
    if (!held) held = std::make_shared<T>(gpu_);
    return std::static_pointer_cast<T>(held);
  }

 private:
  struct Upload {
    /// Once this expires, the address may belong to other weights.
    std::weak_ptr<std::byte> source;
    std::weak_ptr<std::byte> copy;
    std::int64_t bytes = 0;
  };

  /// At least this much of 0, 1, 2 and so on. Positions are counted anew for each size, and all
  /// share this copy so that none has to be uploaded.
  std::shared_ptr<std::byte> counting(std::int64_t bytes);

  std::shared_ptr<std::byte> counting_;
  std::int64_t counting_bytes_ = 0;
  CudaOptions options_;
  std::shared_ptr<const Gpu> gpu_;
  std::shared_ptr<cublasContext> cublas_;
  std::shared_ptr<cublasLtContext> cublas_lt_;
  std::shared_ptr<cudnnContext> cudnn_;
  Memo memo_;
  std::mutex mutex_;
  std::map<const std::byte*, Upload> uploads_;
  Guarded<std::map<std::string, std::shared_ptr<const LoopSchedule>>> loop_schedules_;
  std::map<const void*, std::shared_ptr<void>> shared_;
};

/// `engines` are those of a GPU.
Resources& resources_of(const Engines& engines);

/// Scratch space for cuBLAS or cuDNN, which want more alignment than an arena has.
class Workspace {
 public:
  Workspace() = default;
  Workspace(Scratch& scratch, std::int64_t bytes)
      : start_(scratch.allocate(bytes + boundary)), bytes_(bytes) {}

  std::int64_t bytes() const { return bytes_; }
  std::byte* at(const Frame& frame) const {
    std::byte* start = frame.at(start_);
    return start + (0 - reinterpret_cast<std::uintptr_t>(start)) % boundary;
  }

 private:
  static constexpr int boundary = 256;

  Address start_;
  std::int64_t bytes_ = 0;
};

}  // namespace tenon::detail::kernels::cuda
