#include "cuda/operators/step_list.hpp"

namespace tenon::detail::kernels::cuda {

Operand StepList::temporary(DType dtype, const Ints& shape) const {
  return {scratch_.allocate(checked_multiply(product(shape), size_of(dtype))), dtype, shape};
}

void StepList::clear(const Operand& y) {
  if (y.size() > 0) add(prepare_zeros(y));
}

void StepList::copy(const Operand& from, const Operand& to) {
  if (to.size() > 0 && from.address != to.address)
    add(prepare(CopyCall{from, to}, resources_, scratch_));
}

Operand StepList::running_sums(const Operand& x) {
  const Operand sums = temporary(DType::i64, {1, x.size(), 1});
  add(prepare(ScanCall{.x = {x.address, x.dtype, sums.shape}, .y = sums, .host = nullptr},
              resources_, scratch_));
  return sums;
}

void StepList::launch_with(const Instance& kernel, std::int64_t threads, Arguments arguments) {
  if (threads == 0) return;
  const std::string text =
      concat("using Parameters = ", kernel.type,
             ";\nstatic_assert(sizeof(Parameters) == ", arguments.size() * sizeof(std::int64_t),
             ");\n__device__ void run(const Parameters& p) { p.run(); }\n");
  add(Launch({kernel.kind, kernel.header, kernel.threads, text}, std::move(arguments),
             ceil_div(threads, kernel.threads), resources_));
}

OperatorStep prepare_operator(const OperatorCall& call, const Engines& engines, Scratch& scratch) {
  StepList steps(resources_of(engines), scratch);
  const auto add = [&]<class Kind>(const Kind& kind) {
    if constexpr (requires { add_steps(kind, steps); }) {
      add_steps(kind, steps);
    } else {
      const char* library = std::is_same_v<Kind, FourierCall> ? "cuFFT"
                            : requires { kind.a; }            ? "cuSOLVER"
                                                              : "NCCL";
      fail("on a GPU it needs ", library, ", and Tenon was built without its header");
    }
  };
  std::visit(add, call);
  return std::move(steps).finish();
}

}  // namespace tenon::detail::kernels::cuda
