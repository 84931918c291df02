#pragma once

#include <mutex>
#include <vector>

#include <tenon/core/cuda_options.hpp>

#include "cuda/generated/compiler.hpp"
#include "cuda/nvidia/driver.hpp"
#include "engine/device.hpp"

namespace tenon::detail::kernels::cuda {

/// Owns one of NVIDIA's opaque pointers.
template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

/// Makes a context current on this thread while it lives, and gives access to the driver. So
/// `gpu.current()->cuMemAlloc(...)` leaves the caller's own choice of GPU as it was.
class [[nodiscard]] Current {
 public:
  explicit Current(CUcontext context) { Driver::open().cuCtxPushCurrent(context); }
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current() { Driver::open().cuCtxPopCurrent.unchecked(nullptr); }

  const Driver* operator->() const { return &Driver::open(); }
};

/// A GPU with Tenon's kernels loaded. It uses the primary context, as the CUDA runtime does, so the
/// caller's pointers and streams are valid in it.
class Gpu final : public Device, public std::enable_shared_from_this<Gpu> {
 public:
  explicit Gpu(const CudaOptions& options);

  std::shared_ptr<std::byte> allocate(std::int64_t bytes) const override;
  std::unique_ptr<Queue> make_queue() const override;
  void finish_preparing() const override { compiler_.finish(); }
  /// The copy is complete when this returns.
  std::shared_ptr<std::byte> upload(std::span<const std::byte> bytes) const;

  const std::string& name() const { return name_; }
  /// As in 90 for an H100.
  int compute_capability() const { return compute_capability_; }
  /// Whether its queues may capture their work as CUDA graphs.
  bool records_graphs() const { return records_graphs_; }
  Current current() const { return Current(context_.get()); }
  CUfunction kernel(int index) const { return kernels_[index]; }
  Compiler& compiler() const { return compiler_; }
  Owned<CUstream> make_stream() const;
  Owned<CUevent> make_event() const;

  /// To be held while using a cuBLAS or cuDNN handle, and throughout a capture, which may draw in
  /// streams that those keep to themselves.
  std::recursive_mutex& handle_mutex() const { return handle_mutex_; }

  /// Arranges for `destroy(handle)` to be called in this context, which lasts until then.
  template <class T, class Destroy>
  std::shared_ptr<T> own(T* handle, Destroy destroy) const {
    return {handle, [context = context_, destroy](T* held) {
              const Driver& driver = Driver::open();
              if (driver.cuCtxPushCurrent.unchecked(context.get()) != CUDA_SUCCESS) return;
              destroy(held);
              driver.cuCtxPopCurrent.unchecked(nullptr);
            }};
  }
  template <class T, class Signature>
  std::shared_ptr<T> own(T* handle, const Function<Signature>& destroy) const {
    return own(handle, [&destroy](T* held) { destroy.unchecked(held); });
  }

 private:
  CUmodule load_kernels() const;

  bool records_graphs_;
  std::string name_;
  int compute_capability_ = 0;
  Owned<CUcontext> context_;
  Owned<CUmodule> module_;
  std::vector<CUfunction> kernels_;
  Owned<CUstream> uploads_;
  mutable Compiler compiler_{*this};
  mutable std::recursive_mutex handle_mutex_;
};

}  // namespace tenon::detail::kernels::cuda
