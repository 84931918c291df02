#include "support/examples.hpp"

#include <tenon/ops/builtins.hpp>

namespace tenon::test {

using namespace ops;

std::vector<Example> examples() {
  const Ints x{2, 5, 6, 7};
  const auto indices = [](const Ints& shape) {
    return Tensor::of<std::int32_t>(shape, std::vector<std::int32_t>(detail::product(shape), -2));
  };
  const auto whole = [](const Ints& shape, const std::vector<std::int64_t>& values) {
    return Tensor::of(shape, values);
  };
  const Tensor rows = whole({4}, {2, 0, -1, 2});
  const Tensor regions = Tensor::of<float>({2, 5}, {1, 0.5F, 1, 6, 4.5F, 0, -3, 2, 3, 9});
  using enum Resize::Mode;
  return {
      {Identity{}, {x}},
      {Copy{}, {x}},
      {Reorder{"NCHW", "NHWC5c"}, {x}},
      {Sum{}, {x, x, x}},
      {Barrier{}, {x}},
      {Dropout{}, {x}},
      {Dense{3}, {x, {3, 210}, {3}}},
      {Dense{3, false, false}, {x, {3, 7}}},
      {Reshape{{0, -1, 7}, true}, {x}},
      {Unsqueeze{{0, -1}}, {x}},
      {Squeeze{}, {{2, 1, 1, 7}}},
      {Flatten{2}, {x}},
      {Transpose{{3, 0, 2, 1}}, {x}},
      {Transpose{}, {x}},
      {ShapeOf{1, -1}, {x}},
      {Expand{{3, 2, 4, 1, 1}}, {{2, 1, 6, 7}}},
      {Concat{-3}, {x, {2, 0, 6, 7}, {2, 3, 6, 7}}},
      {Split{.axis = 3, .count = 3}, {x}},
      {Split{.axis = 1, .sizes = {4, 1}}, {x}},
      {Slice{{-1, 1}, {-99, 99}, {3, 1}, {-2, 3}}, {x}},
      {Slice{{1, 1}, {2, 4}}, {x}},
      {Pad{{0, 1, -1, 2, 1, 0, 3, -2}}, {x, {}}},
      {Pad{{9, 1, 2, -1}, {1, 3}, Pad::Mode::reflect}, {x}},
      {Gather{1}, {x}, indices({3})},
      {Gather{2}, {x}, indices({})},
      {Gather{-1}, {x}, indices({2, 2})},
      {Pad{{-2, 3}, {2}, Pad::Mode::wrap}, {x}},
      {Unslice{{20, 9}, {19, 1}, {3, 1}, {-2, 1}}, {x}},
      {Pick{}, {x}, indices({5, 1, 1})},
      {Pick{}, {{3, 1, 6, 1}}, Tensor::of<std::int64_t>({4, 1, 2}, {0, 2, -1, 1, 1, 0, 2, -3})},
      {Unpick{3, {1, 2}}, {x}, Tensor::of<std::int64_t>({1, 5, 1, 1}, {0, 2, -1, 1, 0})},
      {SoftmaxCrossEntropy{}, {x}, Tensor::full(DType::i32, {2, 5, 6}, 5)},
      {BatchStandardise{}, {x, {5}, {5}}},
      {ReduceSum{{1, 3}, false}, {x}},
      {ReduceMean{{2, 3}}, {x}},
      {ReduceProd{{0}}, {x}},
      {ReduceMin{}, {x}},
      {ReduceMax{{-3}, false}, {x}},
      {BatchNorm{}, {x, {5}, {5}, {5}}, Tensor::of<float>({5}, {1, 2, 3, 4, 5})},
      {InstanceNorm{}, {x, {5}, {5}}},
      {LayerNorm{.axis = 2}, {x, {6}, {6}}},
      {Standardise{.axis = -2, .flatten = true}, {x}},
      {Standardise{.axis = 1, .centre = false}, {x}},
      {GroupNorm{.groups = 2}, {{2, 6, 5}, {6}, {6}}},
      {Hardmax{1}, {x}},
      {L2Normalise{1e-3F, 2, true}, {x}},
      {LRN{.size = 4, .alpha = 0.5F}, {x}},
      {ChannelPRelu{}, {x, {5}}},
      {ArgMin{1}, {x}},
      {ArgMax{-2, false}, {x}},
      {ArgMax{.axis = 3, .last = true}, {x}},
      {ArgSort{}, {x}},
      {ArgSort{3, true}, {x}},
      {TopK{2, 1}, {x}},
      {TopK{7, -1, false}, {x}},
      {UniquePadded{false}, {{9, 2}}},
      {NonMaxSuppressionPadded{3, 0.1F}, {{2, 9, 4}, {2, 3, 9}}},
      {Regroup{{-3, -4, 2, -1, -2}}, {x}},
      {SliceLike{.axes = {1, -1}, .centred = true}, {x, {9, 2, 9, 4}}},
      {Recurrent{Cell::lstm, Recurrent::Direction::both},
       {{3, 2, 4}, {2, 20, 4}, {2, 20, 5}, {2, 2, 20}, {2, 2, 5}, {2, 2, 5}}},
      {Recurrent{Cell::relu, Recurrent::Direction::reverse}, {{3, 2, 4}, {1, 5, 4}, {1, 5, 5}}},
      {Recurrent{.cell = Cell::gru, .activations = "Softsign ScaledTanh", .reset_first = true},
       {{3, 2, 4}, {1, 6, 4}, {1, 6, 2}, {1, 2, 6}, {1, 2, 2}}},
      {Recurrent{Cell::lstm, Recurrent::Direction::reverse},
       {{3, 2, 4}, {1, 8, 4}, {1, 8, 2}, {1, 2, 8}, {1, 2, 2}, {1, 2, 2}},
       Tensor::of<std::int32_t>({2}, {1, 3})},
      {Attention{.heads = 4, .key_heads = 2, .cap = 2}, {{2, 3, 8}, {2, 5, 4}, {2, 5, 6}}},
      {Attention{.behind = 2, .ahead = 0, .scores = Attention::Stage::weights},
       {{2, 2, 3, 4}, {2, 2, 3, 4}, {2, 2, 3, 1}, {3, 4}, {2, 2, 2, 4}, {2, 2, 2, 1}},
       Tensor::of<std::int64_t>({2}, {0, 5})},
      {MultiHeadAttention{.heads = 2, .penalty = -2, .causal = true},
       {{2, 3, 4}, {2, 3, 4}, {2, 3, 2}, {3, 5}, {2, 2, 2, 2}, {2, 2, 2, 1}, {10}},
       Tensor::of<std::int32_t>({2}, {0, 4})},
      {GroupQueryAttention{.window = 3},
       {{2, 2, 3, 4}, {2, 1, 3, 4}, {2, 1, 3, 4}, {2, 1, 6, 4}, {2, 1, 6, 4}},
       Tensor::of<std::int64_t>({2}, {2, 5})},
      {LinearAttention{},
       {{2, 3, 2, 2, 3}, {2, 3, 2, 3}, {2, 3, 2, 5}, {2, 2, 3, 5}, {2, 3, 2, 3}, {2, 3, 1}}},
      {LinearAttention{.stacks_states = true}, {{1, 3, 2, 1, 2}, {1, 3, 2, 2}, {1, 3, 2, 3}}},
      {RotaryEmbedding{}, {{2, 3, 8}, {2, 3, 2}, {2, 3, 2}}},
      {RotaryEmbedding{.interleaved = true},
       {{2, 2, 3, 5}, {6, 2}, {6, 2}},
       Tensor::of<std::int64_t>({2, 1}, {0, 3})},
      {RecurrentStack{.cell = Cell::gru, .units = 2, .layers = 2}, {{3, 2, 4}, {84}, {2, 2, 2}}},
      {ConvTranspose{{2, 3}, {2, 1}, {1, 0, 2, 1}, {1, 0}}, {x, {5, 3, 3, 2}, {3}}},
      {ConvTranspose{.strides = {2}, .channels = Channels::last, .groups = 2},
       {{2, 9, 6}, {6, 4, 3}}},
      {SwapAxes{1, -1}, {x}},
      {ConvTranspose{.strides = {2, 2}, .sizes = {10, 12}}, {x, {5, 3, 3, 3}}},
      {ConvTranspose{.strides = {2}, .pads = {1, 0}, .output_padding = {5}},
       {{2, 2, 3}, {2, 3, 2}}},
      {ConvTranspose{.strides = {1, 3, 2}, .dilations = {2, 1, 2}, .groups = 3},
       {{1, 3, 2, 2, 3}, {3, 1, 2, 2, 2}, {3}}},
      {Softmax{1}, {x}},
      {LogSoftmax{2, true}, {x}},
      {MatMul{}, {x, {5, 7, 19}}},
      {MatMul{}, {{7}, {2, 1, 7, 3}}},
      {MatMul{}, {x, {7}}},
      {MatMul{}, {{7}, {7}}},
      {MatMul{true, true}, {{2, 1, 7, 6}, {3, 5, 7}}},
      {MatMul{true, true}, {{7}, {3, 7}}},
      {MatMul{.transpose_b = true}, {{9, 2, 2}, {9, 2, 2}}},
      {Einsum{"stbf,sij->tbfij"}, {x, {2, 2, 3}}},
      {Einsum{"...ij,...kj"}, {{3, 1, 2, 2}, {4, 2, 2}}},
      {Einsum{"bij,bjk,bl->kil"}, {{3, 2, 5}, {1, 5, 4}, {3, 2}}},
      {Einsum{"iji->j"}, {{3, 2, 3}}},
      {Gemm{2, 3, true, true}, {{4, 9}, {21, 4}, {21}}},
      {Conv{.strides = {2, 1}, .pads = {1, 0, 2, 1}}, {x, {19, 5, 3, 2}, {19}}},
      {Conv{.dilations = {2, 2}, .auto_pad = AutoPad::same_lower, .groups = 5}, {x, {5, 1, 3, 3}}},
      {Conv{.channels = Channels::last, .groups = 2}, {{2, 9, 6}, {4, 3, 3}}},
      {Conv{}, {{1, 2, 3, 4, 5}, {3, 2, 2, 2, 2}}},
      {Conv{.strides = {3}, .dilations = {2}, .auto_pad = AutoPad::same_upper},
       {{2, 2, 8}, {3, 2, 3}}},
      {Conv{.strides = {2, 3}, .groups = 2}, {{2, 4, 4, 6}, {6, 2, 1, 1}, {6}}},
      {ConvWeightsGradient{.kernel = {3, 2}, .strides = {2, 1}, .pads = {1, 0, 2, 1}},
       {x, {2, 3, 4, 7}}},
      {ConvWeightsGradient{.kernel = {2},
                           .strides = {2},
                           .dilations = {3},
                           .auto_pad = AutoPad::same_lower,
                           .channels = Channels::last,
                           .groups = 2},
       {{2, 9, 6}, {2, 5, 4}}},
      {MaxPool{.kernel = {2, 1, 2},
               .dilations = {1, 1, 2},
               .auto_pad = AutoPad::same_upper,
               .channels = Channels::last},
       {{1, 3, 2, 4, 2}}},
      {MaxPoolGradient{.kernel = {3, 2}, .strides = {2, 2}, .ceil_mode = true}, {x, {2, 5, 3, 4}}},
      {MaxPoolGradient{.kernel = {2}, .pads = {3, 1}, .channels = Channels::last},
       {{2, 4, 3}, {2, 7, 3}}},
      {AveragePool{.kernel = {3}, .strides = {2}, .pads = {1, 0}, .ceil_mode = true}, {{2, 3, 7}}},
      {AveragePoolGradient{.kernel = {3, 2},
                           .strides = {2, 2},
                           .pads = {1, 0, 1, 0},
                           .ceil_mode = true,
                           .count_padding = true,
                           .sizes = {6, 7}},
       {{2, 5, 4, 4}}},
      {MaxPool{.kernel = {3, 2}, .strides = {2, 2}, .ceil_mode = true}, {x}},
      {AveragePool{.kernel = {3, 3}, .pads = {1, 1, 1, 1}, .count_padding = true}, {x}},
      {LpPool{.kernel = {3, 2}, .strides = {2, 2}, .ceil_mode = true, .p = 3}, {x}},
      {ArgMaxPool{.kernel = {3, 2}, .pads = {1, 1, 0, 1}, .column_major = true}, {x}},
      {MaxUnpool{{2}, {2}}, {{1, 2, 2}}, whole({1, 2, 2}, {1, 1, 4, 7})},
      {GlobalLpPool{}, {x}},
      {GlobalMaxPool{}, {x}},
      {GatherElements{-2}, {{2, 3, 2}}, whole({1, 2, 2}, {2, -3, 1, 2})},
      {GatherND{1}, {{2, 3, 2, 4}}, whole({2, 2}, {2, -1, 0, 0})},
      {ScatterElements{1, ScatterReduction::add}, {{2, 3}, {2, 2}}, whole({2, 2}, {2, -1, 0, 1})},
      {ScatterND{}, {{2, 3, 4}, {2, 4}}, whole({2, 2}, {1, -1, 0, 1})},
      {ScatterRows{}, {{3, 2}, {4, 2}}, rows},
      {ScatterRows{ScatterReduction::add}, {{3, 2}, {4, 2}}, rows},
      {ScatterRows{ScatterReduction::mul}, {{3, 2}, {4, 2}}, rows},
      {ScatterRows{ScatterReduction::max}, {{3, 2}, {4, 2}}, rows},
      {TensorScatter{.mode = TensorScatter::Mode::circular},
       {x, {2, 5, 3, 7}},
       whole({2}, {1, 10})},
      {OneHot{3, 0}, {{2}}, whole({3}, {2, 0, 5})},
      {ops::Tile{{2, 1, 3}}, {{2, 3, 4}}},
      {Trilu{false}, {x}, whole({}, {-1})},
      {DepthToSpace{}, {{2, 8, 3, 5}}},
      {SpaceToDepth{2, BlockOrder::depth_first}, {{2, 3, 4, 6}}},
      {CenterCropPad{{4, 8}, {-1, 1}}, {x}},
      {ReverseSequence{2, 0}, {x}, whole({2}, {6, 3})},
      {Col2Im{.sizes = {3, 4}, .kernel = {2, 2}, .pads = {1, 0, 0, 0}}, {{2, 8, 9}}},
      {CumSum{1}, {x}},
      {CumProd{-1, true, true}, {{3, 6}}},
      {Det{}, {{2, 3, 3}}},
      {GridSample{}, {{2, 3, 4, 5}, {2, 3, 6, 2}}},
      {GridSample{GridSample::Mode::cubic, GridSample::Padding::reflection},
       {{2, 3, 4}, {2, 5, 1}}},
      {AffineGrid{{2, 1, 4, 5}}, {{2, 2, 3}}},
      {DeformConv{.groups = 2, .offset_groups = 2},
       {{2, 4, 6}, {6, 2, 2}, {2, 4, 5}, {6}, {2, 4, 5}}},
      {RoiAlign{2, 3}, {x}, regions},
      {RoiAlignGradient{x}, {{2, 5, 3, 4}}, regions},
      {MaxRoiPool{{2, 3}}, {x}, regions},
      {DFT{.axis = 0, .length = 40}, {{37, 3, 2}}},
      {DFT{.inverse = true, .onesided = true}, {{3, 4, 2}}},
      {STFT{3}, {{2, 11, 1}, {4}}},
      {CosineWindow{}, {x}},
      {MelWeightMatrix{4, 32, 8000}, {{}}, Tensor::of<float>({}, {4000})},
      {Resize{.sizes = {2}, .axes = {3}, .mode = linear, .antialias = true}, {x}},
      {GlobalAveragePool{}, {x}},
      {Resize{.scales = {1, 1, 2, 1.5F}}, {x}},
      {Resize{.sizes = {4, 9}, .axes = {3, 2}, .mode = cubic}, {x}},
  };
}

Graph graph_of(const Example& example, DType dtype, const std::function<AnyValue(AnyValue)>& wrap) {
  Graph g;
  std::vector<AnyValue> inputs;
  for (const Ints& shape : example.shapes) {
    inputs.push_back(wrap(g.input(std::to_string(g.size()), {dtype, shape})));
  }
  if (const Tensor& last = example.last) {
    inputs.push_back(g.constant(is_float(last.dtype()) ? last.cast(dtype) : last));
  }
  for (const AnyValue& output : g.values(g.add_node(example.op, inputs))) g.output("", output);
  return g;
}

Tensor samples(DType dtype, std::uint64_t seed) {
  Tensor wide = Tensor::random(DType::c128, {67}, seed, 3);
  const std::span values = wide.values<c128>();
  if (is_float(dtype)) {
    const double inf = std::numeric_limits<double>::infinity();
    std::ranges::copy(std::array{0.0, std::nan(""), inf, -inf, 2.5},
                      values.subspan(3 * seed).begin());
  } else if (!is_complex(dtype)) {
    const bool is_signed = dtype >= DType::i8 && dtype <= DType::i64;
    for (c128& value : values) {
      value = std::floor(is_signed ? value.real() : std::abs(value.real()));
      // Integers cannot be divided by zero as plain numbers.
      if (dtype != DType::boolean && value == 0.0) value = 1;
    }
  }
  return wide.cast(dtype);
}

double tolerance_of(DType dtype) {
  switch (detail::real_type(dtype)) {
    case DType::bf16: return 0x1p-7;
    case DType::f16: return 0x1p-10;
    case DType::f32: return 2e-6;
    case DType::f64: return 1e-14;
    default: return 0;
  }
}

}  // namespace tenon::test
