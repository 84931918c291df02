#include "runtime/binding/kernel_step.hpp"

#include <algorithm>

#include <tenon/op/cuda_kernel.hpp>

#include "engine/device.hpp"
#include "plan/plan.hpp"

namespace tenon::detail {
namespace {

class TensorTable {
 public:
  struct Bound {
    std::span<const RawTensor> inputs;
    std::span<const RawTensor> outputs;
  };

  TensorTable(const NodeOperands& operands, Scratch& host_scratch)
      : operands_(operands.inputs), input_count_(operands_.size()) {
    operands_.insert(operands_.end(), operands.outputs.begin(), operands.outputs.end());
    table_ = host_scratch.allocate(std::ssize(operands_) * std::int64_t{sizeof(RawTensor)});
  }

  Bound bind(const Frame& frame) const {
    const std::span tensors(frame.memories[host_memory].at<RawTensor>(table_), operands_.size());
    std::ranges::transform(operands_, tensors.begin(), [&](const std::optional<Operand>& each) {
      return each ? RawTensor{frame.at(each->address), &each->shape, each->dtype} : RawTensor{};
    });
    return {tensors.first(input_count_), tensors.subspan(input_count_)};
  }

 private:
  RecycledVector<std::optional<Operand>> operands_;
  std::size_t input_count_;
  Address table_;
};

}  // namespace

Step host_kernel_step(const Op& op, const Registry& registry, const NodeOperands& operands,
                      Scratch& host_scratch) {
  const auto* attached = registry.property<CpuKernel>(op);
  return [op, kernel = attached != nullptr ? attached->run : op.record().compute,
          table = TensorTable(operands, host_scratch)](const Frame& frame) {
    const auto [inputs, outputs] = table.bind(frame);
    kernel(op.descriptor(), inputs, outputs);
  };
}

bool has_device_kernel(const Op& op, const Registry& registry) {
  return registry.property<CudaKernel>(op) != nullptr;
}

Step device_kernel_step(const Op& op, const Registry& registry, NodeOperands operands,
                        const Engines& engines, Scratch& host_scratch) {
  for (std::optional<Operand>& input : operands.inputs) {
    if (input) input->address = engines.resident(*input);
  }
  return [op, kernel = *registry.property<CudaKernel>(op),
          table = TensorTable(operands, host_scratch)](const Frame& frame) {
    const TensorTable::Bound tensors = table.bind(frame);
    const auto launch = [&](void* stream) {
      kernel.launch(op.descriptor(), stream, tensors.inputs, tensors.outputs);
    };
    frame.queue->lend(std::cref(launch));
  };
}

}  // namespace tenon::detail
