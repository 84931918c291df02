#include "cuda/generated/source.hpp"
#include "cuda/steps.hpp"
#include "cuda/windows/slide.hpp"

namespace tenon::detail::kernels::cuda {
namespace {

/// `kernel` names a template in `headers/pooling.cuh`. Its last operand is the one that it writes.
Step pooling_step(std::string_view kernel, PoolCall::Kind kind, const Window& window,
                  const Ints& input, const Ints& output, std::span<const Operand> operands,
                  Resources& resources) {
  constexpr int threads = 256;
  const Operand& y = operands.back();
  const int width = pack_width(operands, y.shape.back());
  Arguments arguments;
  add_slide(arguments, window, input, output);
  arguments.add(Divisor(y.shape.back() / width));
  arguments.add(y.size() / width);
  arguments.add(kind == PoolCall::Kind::mean_with_padding ? 1 : 0);
  for (const Operand& operand : operands) arguments.add(resources.resident(operand));

  const DType lane = compute_type(y.dtype);
  const bool is_long = product(Ints::from(window.taps)) > longest_run;
  Source source;
  source.line("using Parameters = ", kernel, "<", y.dtype, ", ",
              lane == DType::f32 && is_long ? DType::f64 : lane, ", ", width, ", ",
              kind == PoolCall::Kind::max ? "true" : "false", ">;");
  source.line("__device__ void run(const Parameters& p) { p.run(); }");
  return Launch({"pool", "pooling.cuh", threads, source.text()}, std::move(arguments),
                ceil_div(y.size() / width, threads), resources);
}

}  // namespace

Step prepare(const PoolCall& call, Resources& resources, Scratch& /*scratch*/) {
  return pooling_step("Pool", call.kind, call.window, call.x.shape, call.y.shape,
                      std::array{call.x, call.y}, resources);
}

Step prepare(const UnpoolCall& call, Resources& resources, Scratch& /*scratch*/) {
  // The means do not read x.
  const Operand& x = call.kind == PoolCall::Kind::max ? call.x : call.y;
  return pooling_step("Unpool", call.kind, call.window, call.y.shape, call.gradient.shape,
                      std::array{x, call.gradient, call.y}, resources);
}

}  // namespace tenon::detail::kernels::cuda
