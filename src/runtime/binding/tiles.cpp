/// A Tiled node. For each part it copies the arguments' slices, runs a body on those, and stores or
/// adds up the results.

#include <tenon/ops/structural.hpp>

#include "core/limits.hpp"
#include "runtime/binding/control.hpp"

namespace tenon::detail {
namespace {

/// A step on the part of a tensor that begins at `start` along some axis.
using PartStep = std::function<void(const Frame&, std::int64_t start)>;

/// The work for the parts of one length.
struct TilePart {
  std::vector<PartStep> loads;
  std::vector<Operand> arguments;
  std::vector<Address> results;
  std::vector<PartStep> stores;

  void run(const Invocation& caller, Activation& body, std::int64_t start) const {
    const Frame& frame = caller.frame();
    for (const PartStep& load : loads) load(frame, start);
    for (std::size_t i = 0; i < arguments.size(); ++i) give(body, i, frame, arguments[i]);
    run_body(caller, body,
             [&](std::size_t i, const Extent& /*extent*/) { return frame.at(results[i]); });
    for (const PartStep& store : stores) store(frame, start);
  }
};

class TileBuilder {
 public:
  explicit TileBuilder(const ControlNode& node)
      : node_(node), op_(*node.op.as<ops::Tiled>()), operands_(node.operands), work_(node) {}

  Control build() {
    check_limit(node_.target.registry.limits(), &Limits::loop_trips, op_.size / op_.step);
    std::vector<Operand> sums(op_.output_count());
    for (int i = 0; i < op_.output_count(); ++i) {
      const Operand& y = operands_.output(i);
      if (op_.output_axes[i] >= 0) continue;
      const DType total = total_type(y.dtype);
      sums[i] = total == y.dtype ? y : work_->temporary(total, y.shape);
      work_->copy(constant_operand(Tensor(sums[i].dtype, {})), sums[i]);
    }
    const Step begin = work_.take();
    const std::vector<std::shared_ptr<const Plan>>& bodies = node_.instruction.bodies;
    std::vector<TilePart> parts{part(*bodies[0], op_.step, sums)};
    if (bodies.size() > 1) parts.push_back(part(*bodies[1], op_.size % op_.step, sums));
    for (int i = 0; i < op_.output_count(); ++i) {
      if (op_.output_axes[i] < 0) work_->copy(sums[i], operands_.output(i));
    }
    const Step end = work_.take();
    return [=, workspace = node_.workspace_for(bodies), size = op_.size,
            step = op_.step](Invocation& caller) {
      begin(caller.frame());
      for (std::int64_t start = 0; start < size; start += step) {
        const std::size_t which = start + step <= size ? 0 : 1;
        parts[which].run(caller, caller.body(which, workspace), start);
      }
      end(caller.frame());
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

  /// A part of a tensor, for calls that `take_along` will move. It is at the start of buffer 1.
  static Operand moving_part(Operand whole, std::int64_t axis, std::int64_t length) {
    whole.address = {.buffer = 1};
    return sliced(whole, axis, 0, length);
  }

  /// The calls since the last step, which are on a moving part and scratch space.
  PartStep take_along(const Operand& whole, std::int64_t axis) {
    const std::int64_t stride = whole.strides[axis] * size_of(whole.dtype);
    const Address address = node_.engines().resident(whole);
    return [stride, address, step = work_.take()](Frame frame, std::int64_t start) {
      const std::array buffers{frame.buffers[scratch_buffer], frame.at(address) + start * stride};
      frame.buffers = buffers.data();
      step(frame);
    };
  }

  Operand temporary(const NamedPlace& like) {
    return work_->temporary(like.place.type.element(), like.place.type.shape.sizes());
  }

  TilePart part(const Plan& body, std::int64_t length, const std::vector<Operand>& sums) {
    TilePart part;
    for (int i = 0; i < op_.input_count(); ++i) {
      const Operand& whole = operands_.input(i);
      const std::int64_t axis = op_.input_axes[i];
      part.arguments.push_back(axis < 0 ? as_argument(whole) : temporary(body.inputs[i]));
      if (axis < 0) continue;
      work_->copy(moving_part(whole, axis, length), part.arguments.back());
      part.loads.push_back(take_along(whole, axis));
    }
    for (int i = 0; i < op_.output_count(); ++i) {
      const Operand result = temporary(body.outputs[i]);
      part.results.push_back(result.address);
      if (const std::int64_t axis = op_.output_axes[i]; axis >= 0) {
        work_->copy(result, moving_part(operands_.output(i), axis, length));
        part.stores.push_back(take_along(operands_.output(i), axis));
      } else {
        const Traced sum = Traced::input(0, sums[i].dtype) + Traced::input(1, result.dtype);
        work_->map(sum, std::array{sums[i], result}, sums[i]);
        part.stores.emplace_back(
            [add = work_.take()](const Frame& frame, std::int64_t) { add(frame); });
      }
    }
    return part;
  }

  const ControlNode& node_;
  const ops::Tiled& op_;
  const Lowering& operands_;
  StepBuilder work_;
};

}  // namespace

Control bind_tiles(const ControlNode& node) { return TileBuilder(node).build(); }

}  // namespace tenon::detail
