#include "cuda/convolution.hpp"

#include "cuda/product.hpp"
#include "cuda/steps.hpp"

namespace tenon::detail::kernels::cuda {
namespace {

using Target = Convolution::Target;

/// cuDNN's kernel for these in channels-last is several times slower than memory.
bool suits_depthwise(const Convolution& c) {
  // The kernel counts within a row in 32 bits, and reaches a few strides past its end.
  constexpr std::int64_t most_elements = 1 << 27;
  const auto& [taps, stride, dilation, pad_begin, pad_end] = c.window;
  const std::int64_t longest =
      std::max({c.input.shape[3], c.output.shape[3] * stride[2], taps[2] * dilation[2],
                std::abs(pad_begin[2]), c.weights.size() / c.groups});
  return longest <= most_elements / c.groups && c.target == Target::output &&
         compute_type(c.input.dtype) == DType::f32 && c.groups > 1 &&
         c.input.shape.back() == c.groups && c.output.shape.back() == c.groups &&
         c.weights.size() <= c.groups * longest_library_sum(c.input.dtype);
}

/// A pointwise convolution is a plain product, whose epilogue cuBLASLt may take.
MatMulCall as_product(const Convolution& c) {
  const std::int64_t depth = c.input.shape.back();
  const std::int64_t filters = c.output.shape.back();
  const std::int64_t pixels = c.output.size() / filters;
  return {{c.input.address, c.input.dtype, {pixels, depth}},
          {c.weights.address, c.weights.dtype, {depth, filters}, {1, depth}},
          {c.output.address, c.output.dtype, {pixels, filters}},
          c.epilogue};
}

/// Whether matrix products beat cuDNN. Without tensor cores it converts to channels-first and back,
/// which costs more than unfolding once the images are small and the channels many.
bool suits_cublas(const Convolution& c, const CudaOptions& options) {
  constexpr std::int64_t many_channels = 256;
  const bool is_deep = c.target == Target::output && c.input.dtype == DType::f32 && !options.tf32 &&
                       c.input.shape.back() >= many_channels;
  // cuDNN sums a whole window in one pass, whereas `Multiplier` cuts a deep product into parts.
  const bool has_long_sums =
      c.target != Target::weights &&
      c.weights.size() > c.result().shape.back() * longest_library_sum(c.input.dtype);
  return has_long_sums || (c.groups == 1 && (c.is_pointwise() || is_deep));
}

Step prepare(const Convolution& c, Resources& resources, Scratch& scratch) {
  if (c.input.size() == 0 || c.weights.size() == 0 || c.output.size() == 0)
    return with_epilogue(prepare_zeros(c.result()), c.epilogue, resources, scratch);
  if (suits_depthwise(c)) return prepare_depthwise(c, resources, scratch);
  if (c.target == Target::output && c.groups == 1 && c.is_pointwise())
    return cuda::prepare(as_product(c), resources, scratch);
  if (resources.cudnn() && !suits_cublas(c, resources.options())) {
    if (Step step = prepare_cudnn(c, resources, scratch)) return step;
  }
  return prepare_unfolded(c, resources, scratch);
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
  const DType lane = compute_type(spread_bias.dtype);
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
  const auto convolve = [&](const std::optional<MapCall>& epilogue) {
    return prepare(
        {Target::output, call.x, call.weights, call.y, call.window, call.groups, epilogue},
        resources, scratch);
  };
  if (!call.bias) return convolve(call.epilogue);
  if (call.epilogue) {
    if (const auto bias = spread(*call.bias, call.epilogue->outputs[0].shape))
      return convolve(with_bias(*call.epilogue, *bias));
  }
  const Operand bias{call.bias->address, call.y.dtype, call.y.shape, {0, 0, 0, 0, 1}};
  return with_epilogue(convolve(with_bias(unchanged(call.y), bias)), call.epilogue, resources,
                       scratch);
}

Step prepare(const ConvTransposeCall& call, Resources& resources, Scratch& scratch) {
  return prepare(
      {Target::input, call.y, call.weights, call.x, call.window, call.groups, call.epilogue},
      resources, scratch);
}

Step prepare(const ConvWeightsCall& call, Resources& resources, Scratch& scratch) {
  return prepare({Target::weights, call.x, call.y, call.gradient, call.window, call.groups},
                 resources, scratch);
}

}  // namespace tenon::detail::kernels::cuda
