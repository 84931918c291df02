#include "io/cpp/history.hpp"

#include "ahead/calls.hpp"
#include "op/views.hpp"

namespace tenon::detail::cpp {
namespace {

/// What `Ring` in `ahead/headers/movement.hpp` takes.
struct RingSizes {
  int axis;
  /// [signals, block, elements of a step]
  Ints x;
  std::string type;

  explicit RingSizes(const HistoryCall& history)
      : axis(Shape(history.x.shape).axis(history.op.axis)),
        x(grouped(history.x, axis, axis + 1).shape) {
    const ops::History& op = history.op;
    type = concat("Ring<", x[2] * size_of(history.x.dtype), ", ", x[1], ", ",
                  history.memory.shape[axis], ", ", (op.taps - 1) * op.dilation + op.delay, ", ",
                  op.dilation, ">");
  }
};

}  // namespace

void print_history(kernels::ahead::Code& code, const HistoryCall& history) {
  const auto& [op, memory, x, position, window] = history;
  const RingSizes ring(history);
  const std::int64_t block = ring.x[1];
  const bool has_gaps = op.dilation > block;
  kernels::ahead::Source step;
  step.line(ring.type, "::copy_window<", ring.x[0], ", ", has_gaps ? op.taps : 1, ", ",
            has_gaps ? block : window.shape[ring.axis], ", ", op.spacing > 0 ? op.spacing : block,
            ">(a0, a1, *a2, a3);");
  code.call(step, {memory, x, position, window});
}

bool print_history_in_place(kernels::ahead::Code& code, const HistoryCall& history,
                            std::span<const Call> reader, Scratch& scratch) {
  const auto& [op, memory, x, position, window] = history;
  const auto* conv = reader.size() == 1 ? std::get_if<ConvCall>(reader.data()) : nullptr;
  const RingSizes ring(history);
  const std::int64_t block = ring.x[1];
  if (conv == nullptr || conv->x.address != window.address || op.taps == 1 || op.dilation < block)
    return false;
  const Window& w = conv->window;
  const bool reads_whole_blocks =
      ring.x[0] == 1 && conv->x.shape == Ints{1, 1, 1, op.taps * block, ring.x[2]} &&
      conv->y.shape.slice(0, 4) == Ints{1, 1, 1, block} &&
      w.taps == Window::Triple{1, 1, op.taps} && w.dilation[2] == block && w.stride[2] == 1 &&
      w.pad_begin == Window::Triple{};
  if (!reads_whole_blocks) return false;

  const Operand table{scratch.allocate(op.taps * size_of(DType::i64)), DType::i64};
  kernels::ahead::Source step;
  step.line(ring.type, "::find_taps<", op.taps, ">(a0, a1, *a2, a3, a4);");
  code.call(step, {memory, x, position, window, table});
  kernels::ahead::print_conv(code, *conv, scratch, table.address);
  return true;
}

}  // namespace tenon::detail::cpp
