#include "runtime/binding/kernel_step.hpp"

#include <algorithm>

#include <tenon/op/cuda_kernel.hpp>
#include <tenon/op/workspace.hpp>

#include "engine/device.hpp"
#include "plan/plan.hpp"
#include "portable/workers.hpp"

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

/// The threads of a kernel, and where its scratch space is.
class WorkspacePlan {
 public:
  WorkspacePlan(const ScratchSizes& sizes, const kernels::Workers* workers, Scratch& scratch)
      : workers_(workers != nullptr ? *workers : kernels::Workers()),
        shared_bytes_(sizes.shared),
        // No two threads share a cache line.
        own_bytes_(checked_multiply(round_up(sizes.per_thread, alignment), workers_.count())),
        shared_(scratch.allocate(shared_bytes_)),
        own_(scratch.allocate(own_bytes_)) {}

  Workspace in(const Frame& frame) const {
    const auto run = [](const void* pool, std::int64_t tasks, const void* closure,
                        TaskRunner::Task task) {
      static_cast<const kernels::Workers*>(pool)->parallel_for(
          tasks, [&](std::int64_t each, int worker) { task(closure, each, worker); });
    };
    const Frame& host = frame.memories[host_memory];
    return {{workers_.count(), &workers_, run},
            {host.at(shared_), static_cast<std::size_t>(shared_bytes_)},
            {host.at(own_), static_cast<std::size_t>(own_bytes_)}};
  }

 private:
  kernels::Workers workers_;
  std::int64_t shared_bytes_;
  std::int64_t own_bytes_;
  Address shared_;
  Address own_;
};

ScratchSizes scratch_sizes(const Op& op, const NodeOperands& operands) {
  if (op.record().scratch == nullptr) return {};
  RecycledVector<std::optional<TensorType>> inputs;
  RecycledVector<TensorType> outputs;
  for (const std::optional<Operand>& x : operands.inputs) {
    inputs.push_back(x ? std::optional(TensorType{x->dtype, x->shape}) : std::nullopt);
  }
  for (const Operand& y : operands.outputs) outputs.push_back({y.dtype, y.shape});
  const ScratchSizes sizes =
      op.record().scratch(op.descriptor(), {std::move(inputs), std::move(outputs)});
  require(sizes.shared >= 0 && sizes.per_thread >= 0, "its scratch() gives a negative size");
  return sizes;
}

}  // namespace

Step host_kernel_step(const Op& op, const Registry& registry, const NodeOperands& operands,
                      const Engines& engines, Scratch& host_scratch) {
  const auto* attached = registry.property<CpuKernel>(op);
  const WorkspacePlan room(scratch_sizes(op, operands), engines.workers(), host_scratch);
  return [op, room, kernel = attached != nullptr ? attached->run : op.record().compute,
          table = TensorTable(operands, host_scratch)](const Frame& frame) {
    const auto [inputs, outputs] = table.bind(frame);
    Workspace workspace = room.in(frame);
    kernel(op.descriptor(), inputs, outputs, workspace);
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
