#include "runtime/tiles.hpp"

namespace tenon::detail {
namespace {

class LoopBuilder {
 public:
  LoopBuilder(const ops::Tiled& op, const Lowering& node, StepBuilder& work)
      : op_(op), node_(node), work_(work) {}

  Step build(const LowerBody& lower_body) {
    std::vector<Operand> sums(op_.output_count());
    for (int i = 0; i < op_.output_count(); ++i) {
      const Operand& y = node_.output(i);
      if (op_.output_axes[i] >= 0) continue;
      const DType total = total_type(y.dtype);
      sums[i] = total == y.dtype ? y : work_->temporary(total, y.shape);
      work_->copy(constant_operand(Tensor(sums[i].dtype, {})), sums[i]);
    }
    const Step begin = work_.take();
    const std::int64_t rest = op_.size % op_.step;
    const auto parts = part_steps(*op_.body, op_.step, sums, lower_body);
    const auto last =
        rest > 0 ? part_steps(*op_.rest, rest, sums, lower_body) : std::vector<PartStep>();
    for (int i = 0; i < op_.output_count(); ++i) {
      if (op_.output_axes[i] < 0) work_->copy(sums[i], node_.output(i));
    }
    return [=, end = work_.take(), size = op_.size, step = op_.step](const Frame& frame) {
      begin(frame);
      for (std::int64_t start = 0; start < size; start += step) {
        for (const PartStep& each : start + step <= size ? parts : last) each(frame, start);
      }
      end(frame);
    };
  }

 private:
  /// The type in which the parts of a result are added. Each addition rounds, so beyond a few of
  /// them single precision accumulates in double.
  DType total_type(DType dtype) const {
    constexpr std::int64_t few_parts = 16;
    const DType lane = compute_type(dtype);
    if (op_.size / op_.step <= few_parts || real_type(lane) != DType::f32) return lane;
    return is_complex(lane) ? DType::c128 : DType::f64;
  }

  std::vector<PartStep> part_steps(const Graph& body, std::int64_t length,
                                   const std::vector<Operand>& sums, const LowerBody& lower_body) {
    const auto temporary = [&](Entry entry) {
      return work_->temporary(body.type(entry).element(), body.type(entry).shape.sizes());
    };
    std::vector<PartStep> steps;
    std::vector<Address> inputs;
    for (int i = 0; i < op_.input_count(); ++i) {
      const Operand& whole = node_.input(i);
      const std::int64_t axis = op_.input_axes[i];
      const Operand part = axis < 0 ? whole : temporary({body.inputs()[i]});
      inputs.push_back(part.address);
      if (axis < 0) continue;
      work_->copy(StepBuilder::moving_part(whole, axis, length), part);
      steps.push_back(work_.take_along(whole, axis));
    }

    std::vector<PartStep> stores;
    std::vector<Address> outputs;
    for (int i = 0; i < op_.output_count(); ++i) {
      const Operand part = temporary(body.outputs()[i].entry);
      outputs.push_back(part.address);
      if (const std::int64_t axis = op_.output_axes[i]; axis >= 0) {
        work_->copy(part, StepBuilder::moving_part(node_.output(i), axis, length));
        stores.push_back(work_.take_along(node_.output(i), axis));
      } else {
        const Traced sum = Traced::input(0, sums[i].dtype) + Traced::input(1, part.dtype);
        work_->map(sum, std::array{sums[i], part}, sums[i]);
        stores.emplace_back([add = work_.take()](const Frame& frame, std::int64_t) { add(frame); });
      }
    }

    steps.emplace_back(
        [tasks = lower_body(body, inputs, outputs)](const Frame& frame, std::int64_t) {
          for (const Task& task : tasks) task.run(frame);
        });
    steps.insert(steps.end(), stores.begin(), stores.end());
    return steps;
  }

  const ops::Tiled& op_;
  const Lowering& node_;
  StepBuilder& work_;
};

}  // namespace

Step tiled_step(const ops::Tiled& op, const Lowering& node, StepBuilder& work,
                const LowerBody& lower_body) {
  return LoopBuilder(op, node, work).build(lower_body);
}

}  // namespace tenon::detail
