#include "cuda/convolution.hpp"

#include "cuda/product.hpp"
#include "cuda/steps.hpp"
#include "cuda/stream.hpp"

namespace tenon::detail::kernels::cuda {
namespace {

using Target = Convolution::Target;

/// cuDNN's kernel for these in channels-last is several times slower than memory.
bool suits_depthwise(const Convolution& c) {
  const bool is_aligned =
      common_word(c.input.address.offset, c.output.address.offset) == widest_word;
  return c.target == Target::output && c.input.dtype == DType::f32 && is_aligned &&
         c.input.shape.back() == c.groups && c.output.shape.back() == c.groups &&
         c.groups % Depthwise::width == 0 && c.weights.size() <= c.groups * longest_library_sum;
}

Step prepare_depthwise(const Convolution& c, Resources& resources, Scratch& scratch) {
  const std::int64_t taps = c.weights.size() / c.groups;
  const Operand by_tap{
      scratch.allocate(c.weights.size() * size_of(DType::f32)), DType::f32, {taps, c.groups}};
  const CopyCall regroup{{c.weights.address, DType::f32, by_tap.shape, {1, taps}}, by_tap};
  Step convolve = [slide = Slide(c.window, c.input.shape, c.output.shape),
                   packs = Divisor(c.groups / Depthwise::width),
                   count = c.output.size() / Depthwise::width, x = resources.resident(c.input),
                   weights = by_tap.address, y = c.output.address](const Frame& frame) {
    using Channels = Depthwise::Channels;
    Stream::of(frame).launch(Depthwise{slide, packs, count, frame.at<Channels>(x),
                                       frame.at<Channels>(weights), frame.at<Channels>(y)},
                             count);
  };
  return in_sequence({cuda::prepare(regroup, resources, scratch), std::move(convolve)});
}

/// Whether matrix products beat cuDNN. Without tensor cores it converts to channels-first and back,
/// which costs more than unfolding once the images are small and the channels many.
bool suits_cublas(const Convolution& c, const CudaOptions& options) {
  constexpr std::int64_t many_channels = 256;
  const bool is_deep = c.target == Target::output && c.input.dtype == DType::f32 && !options.tf32 &&
                       c.input.shape.back() >= many_channels;
  // cuDNN sums a whole window in one pass, whereas `Multiplier` cuts a deep product into parts.
  const Operand& result = c.target == Target::output ? c.output : c.input;
  const bool has_long_sums =
      c.target != Target::weights && c.weights.size() > result.shape.back() * longest_library_sum;
  return has_long_sums || (c.groups == 1 && (c.is_pointwise() || is_deep));
}

Step prepare(const Convolution& convolution, const Operand& y, Resources& resources,
             Scratch& scratch) {
  const auto& [target, input, weights, output, window, groups] = convolution;
  if (input.size() == 0 || weights.size() == 0 || output.size() == 0) return prepare_zeros(y);
  if (suits_depthwise(convolution)) return prepare_depthwise(convolution, resources, scratch);
  if (resources.cudnn() && !suits_cublas(convolution, resources.options())) {
    if (Step step = prepare_cudnn(convolution, resources, scratch)) return step;
  }
  return prepare_unfolded(convolution, resources, scratch);
}

/// The bias of each element of `y` under another shape, if one axis of that has the channels.
std::optional<Operand> spread(const Operand& bias, const Ints& shape) {
  Operand spread{bias.address, bias.dtype, shape};
  int axis = shape.size() - 1;
  while (axis >= 0 && shape[axis] == 1) --axis;
  if ((axis < 0 ? 1 : shape[axis]) != bias.size()) return std::nullopt;
  for (int i = 0; i < shape.size(); ++i) spread.strides[i] = i == axis ? 1 : 0;
  return spread;
}

/// A map with the bias added to its input 0, so that both take one pass over `y`.
MapCall with_bias(MapCall map, const Operand& spread_bias) {
  const DType lane = spread_bias.dtype;
  const auto bias = static_cast<int>(map.inputs.size());
  map.inputs.push_back(spread_bias);

  constexpr int sum = 2;
  std::vector<Instruction> code{{.primitive = Primitive::load, .lane = lane, .arguments = {0}},
                                {.primitive = Primitive::load, .lane = lane, .arguments = {bias}},
                                {.primitive = Primitive::add, .lane = lane, .arguments = {0, 1}}};
  std::vector<int> moved;
  for (Instruction instruction : map.formula.code) {
    for (int i = 0; i < arity(instruction.primitive); ++i) {
      instruction.arguments[i] = moved[instruction.arguments[i]];
    }
    const bool loads_y = instruction.primitive == Primitive::load && instruction.arguments[0] == 0;
    moved.push_back(loads_y && instruction.lane == lane ? sum : static_cast<int>(code.size()));
    code.push_back(loads_y ? Instruction{Primitive::cast, instruction.lane, lane, {sum}}
                           : instruction);
  }
  map.formula = {code, {moved[map.formula.results[0]]}};
  return map;
}

}  // namespace

Step prepare(const ConvCall& call, Resources& resources, Scratch& scratch) {
  const Convolution forward{Target::output, call.x, call.weights, call.y, call.window, call.groups};
  Step step = prepare(forward, call.y, resources, scratch);
  if (!call.bias) return with_epilogue(std::move(step), call.epilogue, resources, scratch);
  if (call.epilogue) {
    if (const auto bias = spread(*call.bias, call.epilogue->outputs[0].shape))
      return with_epilogue(std::move(step), with_bias(*call.epilogue, *bias), resources, scratch);
  }
  const Formula identity{{{.primitive = Primitive::load, .lane = call.y.dtype}}, {0}};
  const Operand bias{call.bias->address, call.y.dtype, call.y.shape, {0, 0, 0, 0, 1}};
  step = with_epilogue(std::move(step), with_bias({identity, {call.y}, {call.y}}, bias), resources,
                       scratch);
  return with_epilogue(std::move(step), call.epilogue, resources, scratch);
}

Step prepare(const ConvTransposeCall& call, Resources& resources, Scratch& scratch) {
  const Convolution adjoint{Target::input, call.y, call.weights, call.x, call.window, call.groups};
  Step step = prepare(adjoint, call.y, resources, scratch);
  return with_epilogue(std::move(step), call.epilogue, resources, scratch);
}

Step prepare(const ConvWeightsCall& call, Resources& resources, Scratch& scratch) {
  return prepare({Target::weights, call.x, call.y, call.gradient, call.window, call.groups}, call.y,
                 resources, scratch);
}

}  // namespace tenon::detail::kernels::cuda
