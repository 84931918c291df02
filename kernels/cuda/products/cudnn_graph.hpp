#pragma once

/// cuDNN's graph interface, in which tensors, operations, engines and plans are all *descriptors*
/// with attributes.

#include <span>

#include "cuda/nvidia/cudnn.hpp"
#include "cuda/resources.hpp"

namespace tenon::detail::kernels::cuda {

/// Copies share one descriptor. It keeps alive those that its attributes name.
class CudnnDescriptor {
 public:
  CudnnDescriptor(const Gpu& gpu, cudnnBackendDescriptorType_t type);

  cudnnBackendDescriptor_t handle() const { return handle_.get(); }

  template <class T>
  CudnnDescriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                       const T* values, std::int64_t count) {
    Cudnn::open().cudnnBackendSetAttribute(handle(), name, type, count,
                                           static_cast<const void*>(values));
    return *this;
  }
  template <class T>
  CudnnDescriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                       T value) {
    return set(name, type, &value, 1);
  }
  CudnnDescriptor& set(cudnnBackendAttributeName_t name, const Ints& values) {
    return set(name, CUDNN_TYPE_INT64, values.begin(), values.size());
  }
  CudnnDescriptor& set(cudnnBackendAttributeName_t name, std::span<const CudnnDescriptor> parts);
  CudnnDescriptor& set(cudnnBackendAttributeName_t name, const CudnnDescriptor& part) {
    return set(name, std::span(&part, 1));
  }

  /// Throws if cuDNN refuses the attributes.
  CudnnDescriptor& finalise();
  /// For the descriptors whose refusal only means that cuDNN has no kernel.
  bool try_finalise() const;

 private:
  std::vector<CudnnDescriptor> parts_;
  std::shared_ptr<void> handle_;
};

/// Which engines may run a graph. Those that round more than a plain sum of products does, or that
/// compile a kernel, which takes a good part of a second, never may.
enum class TensorCores : std::uint8_t { forbidden, allowed, required };

/// A graph of operations, with the engine that cuDNN's heuristics rank first. Nothing is timed.
class CudnnPlan {
 public:
  /// It finalises the operations. The result is null if no engine suits them.
  static std::shared_ptr<const CudnnPlan> make(std::span<const CudnnDescriptor> operations,
                                               TensorCores cores, const Resources& resources);
  CudnnPlan(CudnnDescriptor graph, CudnnDescriptor plan, const Resources& resources);

  std::int64_t workspace_bytes() const { return workspace_bytes_; }
  /// The tensor whose id is `i + 1` is at `addresses[i]`.
  void launch(const Frame& frame, std::span<const Address> addresses,
              const Workspace& workspace) const;

  static constexpr std::size_t most_tensors = 5;

 private:
  std::shared_ptr<const Gpu> gpu_;
  std::shared_ptr<cudnnContext> handle_;
  CudnnDescriptor graph_;
  CudnnDescriptor plan_;
  std::int64_t workspace_bytes_ = 0;
};

}  // namespace tenon::detail::kernels::cuda
