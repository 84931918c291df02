#pragma once

/// Runs one node of an ONNX Runtime session.

#include "bindings/c/handles.hpp"
#include "bindings/hosts/onnxruntime_abi.hpp"

namespace tenon::bindings::ort {

/// Returns 0 for a type that ONNX Runtime's operators do not take.
ElementType element_type(DType dtype);

/// Throws if there is a status, and releases it.
void check(const Api* api, Status* status);

/// Runs `work`, and returns any exception as a status.
Status* status_of(const Api* api, const std::function<void()>& work) noexcept;

class Kernel {
 public:
  /// Gives `op` the node's attributes.
  Kernel(const Api* api, Op op, const KernelInfo* node);

  /// Several threads may call it at once.
  Status* compute(KernelContext* context) const noexcept;

 private:
  Tensor input(const KernelContext* context, std::size_t i) const;
  std::shared_ptr<const Runner> runner_for(const std::vector<TensorType>& types) const;

  const Api* api_;
  Op op_;
  /// By the inputs' dtypes and ranks, which seldom vary. Their sizes are open.
  mutable detail::Guarded<
      std::vector<std::pair<std::vector<TensorType>, std::shared_ptr<const Runner>>>>
      runners_;
};

}  // namespace tenon::bindings::ort
