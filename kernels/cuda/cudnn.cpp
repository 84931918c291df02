/// Convolutions through cuDNN, in channels-last, as graphs of one operation or with an epilogue.

#include "cuda/convolution.hpp"
#include "cuda/device/indexing.hpp"
#include "cuda/products/cudnn_graph.hpp"
#include "cuda/products/epilogue.hpp"
#include "cuda/products/rearranged.hpp"
#include "cuda/steps.hpp"

namespace tenon::detail::kernels::cuda {
namespace {

using Target = Convolution::Target;

/// cuDNN's precompiled engines count in `int`, and pad both ends of an axis alike.
bool can_describe(const Convolution& c) {
  constexpr std::int64_t limit = std::numeric_limits<int>::max();
  if (std::max({c.input.size(), c.weights.size(), c.output.size()}) > limit) return false;
  const auto& [taps, stride, dilation, pad_begin, pad_end] = c.window;
  for (int axis = 0; axis < 3; ++axis) {
    const std::int64_t padded = c.input.shape[axis + 1] + 2 * pad_begin[axis];
    const std::int64_t reach = (taps[axis] - 1) * dilation[axis] + 1;
    if (pad_begin[axis] < 0 || padded < reach ||
        std::max({padded, stride[axis], dilation[axis]}) > limit ||
        (padded - reach) / stride[axis] + 1 != c.output.shape[axis + 1]) {
      return false;
    }
  }
  return true;
}

cudnnDataType_t cudnn_type(DType dtype) {
  if (dtype == DType::f16) return CUDNN_DATA_HALF;
  if (dtype == DType::bf16) return CUDNN_DATA_BFLOAT16;
  return dtype == DType::f32 ? CUDNN_DATA_FLOAT : CUDNN_DATA_DOUBLE;
}

/// The attributes of the operation for one target, which differ only in their names.
struct OperationNames {
  cudnnBackendDescriptorType_t type;
  cudnnBackendAttributeName_t input, weights, output, window, alpha, beta;
};

OperationNames names_for(Target target) {
#define TENON_NAMES(type, prefix, x, w, y) \
  {type, prefix##x, prefix##w, prefix##y, prefix##CONV_DESC, prefix##ALPHA, prefix##BETA}
  if (target == Target::output) {
    return TENON_NAMES(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                       CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_, X, W, Y);
  }
  if (target == Target::input) {
    return TENON_NAMES(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_, DX, W, DY);
  }
  return TENON_NAMES(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_, X, DW, DY);
#undef TENON_NAMES
}

/// A convolution as operations of cuDNN's.
class ConvolutionGraph {
 public:
  ConvolutionGraph(const Convolution& c, const std::optional<LinearEpilogue>& epilogue,
                   const Gpu& gpu)
      : c_(c), epilogue_(epilogue), gpu_(gpu), operands_{c.input, c.weights, c.output} {
    const bool is_flat =
        c.input.shape[1] == 1 && c.window.taps[0] == 1 && c.window.pad_begin[0] == 0;
    axes_ = is_flat ? 2 : 3;
    if (!epilogue || !epilogue->bias) return;
    // The precompiled engines want a residual. Without one, it is the output times 0.
    operands_.push_back(epilogue->residual.value_or(c.output));
    operands_.push_back({epilogue->bias->address, c.output.dtype, {1, 1, 1, 1, c.output.shape[4]}});
  }

  /// In the order of their ids.
  const std::vector<Operand>& operands() const { return operands_; }

  /// All that `operations` depends on.
  Memo::Key key() const {
    Memo::Key key{static_cast<int>(c_.target), static_cast<int>(c_.input.dtype)};
    for (const Window::Triple& each : {c_.window.stride, c_.window.dilation, c_.window.pad_begin})
      key.insert(key.end(), each.begin(), each.end());
    for (const Operand& operand : operands_) {
      key.insert(key.end(), operand.shape.begin(), operand.shape.end());
      key.push_back(common_word(operand.address.offset));
    }
    if (epilogue_) {
      key.insert(key.end(), {std::bit_cast<std::int32_t>(epilogue_->scale),
                             epilogue_->residual ? 1 : 0, epilogue_->has_relu ? 1 : 0});
    }
    return key;
  }

  /// The epilogue's are in the order that the precompiled engines look for.
  std::vector<CudnnDescriptor> operations() const {
    const CudnnDescriptor y = tensor(output_port);
    if (!epilogue_) return {convolution(y, 1)};
    const CudnnDescriptor sums = virtual_tensor(0);
    const CudnnDescriptor joined = virtual_tensor(1);
    const CudnnDescriptor biased = epilogue_->has_relu ? virtual_tensor(2) : y;
    std::vector all{convolution(sums, epilogue_->scale),
                    addition(sums, tensor(residual_port), epilogue_->residual ? 1 : 0, joined),
                    addition(joined, tensor(bias_port), 1, biased)};
    if (epilogue_->has_relu) all.push_back(pointwise(CUDNN_POINTWISE_RELU_FWD, biased, y));
    return all;
  }

 private:
  enum PortNumber : std::uint8_t {
    input_port,
    weights_port,
    output_port,
    residual_port,
    bias_port
  };

  Ints spatial(const auto& values) const { return Ints::from(values).slice(3 - axes_, 3); }
  cudnnDataType_t sum_type() const { return cudnn_type(compute_type(c_.input.dtype)); }

  CudnnDescriptor describe(const Operand& operand, std::int64_t id, bool is_virtual) const {
    // Whatever the layout, cuDNN lists the channels second.
    const auto listed = [&](const Ints& each) {
      return Ints{each[0], each[4]} + spatial(each.slice(1, 4));
    };
    return CudnnDescriptor(gpu_, CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, cudnn_type(operand.dtype))
        .set(CUDNN_ATTR_TENSOR_DIMENSIONS, listed(operand.shape))
        .set(CUDNN_ATTR_TENSOR_STRIDES, listed(dense_strides(operand.shape)))
        .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, Ints{id})
        .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, Ints{common_word(operand.address.offset)})
        .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual)
        .finalise();
  }
  CudnnDescriptor tensor(PortNumber port) const {
    return describe(operands_[port], port + 1, false);
  }
  /// One that stays in registers.
  CudnnDescriptor virtual_tensor(int number) const {
    return describe({{}, DType::f32, c_.output.shape}, std::ssize(operands_) + 1 + number, true);
  }

  /// cuDNN tells the number of groups from the channels of the input and of the weights.
  CudnnDescriptor convolution(const CudnnDescriptor& output, float scale) const {
    CudnnDescriptor window(gpu_, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    window.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, sum_type())
        .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
        .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, Ints{axes_})
        .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, spatial(c_.window.pad_begin))
        .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, spatial(c_.window.pad_begin))
        .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, spatial(c_.window.dilation))
        .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, spatial(c_.window.stride))
        .finalise();
    const OperationNames names = names_for(c_.target);
    CudnnDescriptor operation(gpu_, names.type);
    operation.set(names.input, tensor(input_port))
        .set(names.weights, tensor(weights_port))
        .set(names.output, output)
        .set(names.window, window);
    if (c_.input.dtype == DType::f64)
      return operation.set(names.alpha, CUDNN_TYPE_DOUBLE, 1.0)
          .set(names.beta, CUDNN_TYPE_DOUBLE, 0.0);
    return operation.set(names.alpha, CUDNN_TYPE_FLOAT, scale)
        .set(names.beta, CUDNN_TYPE_FLOAT, 0.0F);
  }

  CudnnDescriptor pointwise(cudnnPointwiseMode_t mode, const CudnnDescriptor& x,
                            const CudnnDescriptor& y) const {
    CudnnDescriptor function(gpu_, CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    function.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
        .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, sum_type())
        .finalise();
    return CudnnDescriptor(gpu_, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function)
        .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x)
        .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, y)
        .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, CUDNN_TYPE_FLOAT, 1.0F);
  }

  /// `y = x + factor * b`
  CudnnDescriptor addition(const CudnnDescriptor& x, const CudnnDescriptor& b, float factor,
                           const CudnnDescriptor& y) const {
    return pointwise(CUDNN_POINTWISE_ADD, x, y)
        .set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, b)
        .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, CUDNN_TYPE_FLOAT, factor);
  }

  const Convolution& c_;
  const std::optional<LinearEpilogue>& epilogue_;
  const Gpu& gpu_;
  std::vector<Operand> operands_;
  int axes_;
};

/// Empty if cuDNN offers no engine. An epilogue must have a bias.
Step prepare_graph(const Convolution& c, const std::optional<LinearEpilogue>& epilogue,
                   Resources& resources, Scratch& scratch) {
  const ConvolutionGraph graph(c, epilogue, *resources.gpu());
  // Fusing is not worth the loss of tensor cores.
  const TensorCores cores = wants_tensor_cores(c.input.dtype, resources)
                                ? (epilogue ? TensorCores::required : TensorCores::allowed)
                            : c.input.dtype == DType::f64 ? TensorCores::allowed
                                                          : TensorCores::forbidden;
  const auto plan = resources.memo().find<CudnnPlan>(
      graph.key(), [&] { return CudnnPlan::make(graph.operations(), cores, resources); });
  if (!plan) return {};
  std::vector<Address> addresses;
  for (const Operand& operand : graph.operands()) addresses.push_back(resources.resident(operand));
  return [plan, addresses, workspace = Workspace(scratch, plan->workspace_bytes())](
             const Frame& frame) { plan->launch(frame, addresses, workspace); };
}

Step prepare_fused_or_not(const Convolution& c, Resources& resources, Scratch& scratch) {
  if (c.target == Target::output && c.epilogue) {
    const std::optional<LinearEpilogue> linear = as_linear(*c.epilogue, c.output, resources);
    if (linear && linear->bias) {
      if (Step step = prepare_graph(c, linear, resources, scratch)) return step;
    }
  }
  Step step = prepare_graph(c, std::nullopt, resources, scratch);
  return step ? with_epilogue(std::move(step), c.epilogue, resources, scratch) : step;
}

/// Tensor cores take 16 bytes of channels at a time. cuDNN would pad other counts itself, but the
/// weights too, and in each run. It also has kernels for a first layer of 4 channels and stride 2.
std::int64_t padded_channels(const Convolution& c, const Resources& resources) {
  const std::int64_t channels = c.input.shape.back();
  if (c.target != Target::output || c.groups > 1 || !wants_tensor_cores(c.input.dtype, resources))
    return channels;
  const bool is_first_layer = channels <= 4 && c.window.stride[2] == 2;
  return round_up(channels, is_first_layer ? 4 : widest_word / size_of(c.input.dtype));
}

}  // namespace

std::shared_ptr<cudnnContext> open_cudnn(const Gpu& gpu) {
  try {
    Cudnn::open();
  } catch (const Error&) {
    return nullptr;
  }
  const Current current = gpu.current();
  cudnnHandle_t handle = nullptr;
  Cudnn::open().cudnnCreate(&handle);
  return gpu.own(handle, Cudnn::open().cudnnDestroy);
}

Step prepare_cudnn(const Convolution& convolution, Resources& resources, Scratch& scratch) {
  Convolution padded = convolution;
  const std::int64_t added = padded_channels(convolution, resources) - padded.input.shape.back();
  padded.input.shape.back() += added;
  padded.weights.shape.back() += added;
  if (!can_describe(padded)) return {};
  Rearranged input = rearranged(convolution.input, padded.input.shape, resources, scratch);
  Rearranged weights = rearranged(convolution.weights, padded.weights.shape, resources, scratch);
  padded.input = input.operand;
  padded.weights = weights.operand;
  Step step = prepare_fused_or_not(padded, resources, scratch);
  return step ? std::move(input).then(std::move(weights).then(std::move(step))) : step;
}

}  // namespace tenon::detail::kernels::cuda
