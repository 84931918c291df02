/// Prints a depthwise convolution together with its epilogue, which gets the sums unrounded.

#include "cuda/convolution.hpp"
#include "cuda/generated/source.hpp"
#include "cuda/products/epilogue.hpp"
#include "cuda/products/rearranged.hpp"
#include "cuda/steps.hpp"
#include "cuda/windows/slide.hpp"

namespace tenon::detail::kernels::cuda {
namespace {

/// The outputs of one thread.
constexpr int strip_length = 4;

/// The kernel has a copy of the formula for each of a thread's 32 results, and finds other inputs
/// only by their channel or by their place in the output.
bool fits_depthwise(const MapCall& epilogue, std::int64_t channels) {
  constexpr std::size_t most_instructions = 32;
  constexpr std::size_t most_inputs = 5;
  const auto is_reachable = [&](const Operand& input) {
    return size_of(input.dtype) <= size_of(DType::f32) &&
           (input.is_dense() || is_repeated_row(input, channels));
  };
  const auto is_f32 = [](const Instruction& each) { return each.lane == DType::f32; };
  return epilogue.formula.code.size() <= most_instructions &&
         epilogue.inputs.size() <= most_inputs && epilogue.outputs[0].is_dense() &&
         std::ranges::all_of(epilogue.formula.code, is_f32) &&
         std::ranges::all_of(epilogue.inputs, is_reachable);
}

std::string depthwise_text(const Convolution& c, const MapCall& epilogue, int width) {
  // A row of a strip's inputs must fit in registers.
  constexpr std::int64_t longest_span = 12;
  const std::int64_t taps = c.window.taps[2];
  const std::int64_t stride = c.window.stride[2];
  const bool shares_loads = c.window.dilation[2] == 1 && stride < taps &&
                            (strip_length - 1) * stride + taps <= longest_span;
  const auto& code = epilogue.formula.code;
  Source source;
  source.line("struct Parameters {");
  source.line("Depthwise<", c.output.dtype, ", ", width, ", ", strip_length, ", ",
              shares_loads ? taps : 0, ", ", shares_loads ? stride : 0, "> convolution;");
  for (std::size_t k = 1; k < epilogue.inputs.size(); ++k)
    source.line("const ", epilogue.inputs[k].dtype, "* a", k, ";");
  for (std::size_t i = 0; i < code.size(); ++i) {
    if (code[i].primitive == Primitive::literal) source.line("u64 literal", i, ";");
  }
  source.line("};");

  source.line("__device__ void run(const Parameters& p) {");
  source.line("p.convolution.run([&](f32* sums, i64 channel, i64 index) {");
  for (std::size_t k = 1; k < epilogue.inputs.size(); ++k) {
    source.line("const auto x", k, " = pack_at<", width, ">(p.a", k, " + ",
                is_repeated_row(epilogue.inputs[k], c.groups) ? "channel" : "index", ");");
  }
  source.line("#pragma unroll");
  source.line("for (int e = 0; e < ", width, "; ++e) {");
  print_formula(source, epilogue.formula, [&](int i) -> std::string {
    if (code[i].primitive == Primitive::literal)
      return literal_from(concat("p.literal", i), DType::f32);
    const int input = code[i].arguments[0];
    return input == 0 ? "sums[e]" : concat("convert<f32>(x", input, ".items[e])");
  });
  source.line("sums[e] = v", epilogue.formula.results[0], ";");
  source.line("}");
  source.line("});");
  source.line("}");
  return source.text();
}

}  // namespace

Step prepare_depthwise(const Convolution& c, Resources& resources, Scratch& scratch) {
  constexpr int threads = 128;
  const std::int64_t channels = c.groups;
  const bool fuses = c.epilogue && fits_depthwise(*c.epilogue, channels);
  const MapCall epilogue = fuses ? *c.epilogue : unchanged(c.output);
  const Ints by_tap{c.weights.size() / channels, channels};
  Rearranged weights = rearranged({c.weights.address, c.weights.dtype, by_tap, {1, by_tap[0]}},
                                  by_tap, resources, scratch);
  std::vector operands{c.input, weights.operand, c.output};
  operands.insert(operands.end(), epilogue.inputs.begin() + 1, epilogue.inputs.end());
  const int width = pack_width(operands, channels);

  const std::int64_t strips = ceil_div(c.output.shape[3], strip_length);
  const std::int64_t count = c.output.size() / c.output.shape[3] / width * strips;
  Arguments arguments;
  add_slide(arguments, c.window, c.input.shape, c.output.shape);
  arguments.add(Divisor(channels / width));
  arguments.add(Divisor(strips));
  arguments.add(count);
  for (const Operand& operand : operands) arguments.add(resources.resident(operand));
  for (const Instruction& each : epilogue.formula.code) {
    if (each.primitive == Primitive::literal) arguments.add(std::bit_cast<std::int64_t>(each.bits));
  }
  Step step = std::move(weights).then(
      Launch({"depthwise", "depthwise.cuh", threads, depthwise_text(c, epilogue, width)},
             std::move(arguments), ceil_div(count, threads), resources));
  return fuses ? step : with_epilogue(std::move(step), c.epilogue, resources, scratch);
}

}  // namespace tenon::detail::kernels::cuda
