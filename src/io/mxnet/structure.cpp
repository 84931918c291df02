/// The MXNet operators that make, reshape and move elements.

#include <tenon/io/mxnet.hpp>

#include "io/mxnet/node.hpp"
#include "ops/elementwise/formula.hpp"

namespace tenon::detail::mxnet {
namespace {

using namespace ops;

constexpr std::int64_t to_the_end = std::numeric_limits<std::int64_t>::max();

Values make_loss(NodeImport& node) {
  node.ignore({"grad_scale", "valid_thresh", "normalization"});
  return node.inputs(1);
}

Values cast(NodeImport& node) {
  const std::optional<DType> dtype = node.dtype("dtype");
  if (!dtype) fail("attribute dtype is missing");
  return {node.cast(node.input(0), *dtype)};
}

/// The casts that automatic mixed precision inserts leave integers as they are.
Values amp_cast(NodeImport& node) {
  const AnyValue y = cast(node)[0];
  return {is_float(node.input(0).dtype()) ? y : node.input(0)};
}

Values amp_multicast(NodeImport& node) {
  const auto count = node.required<std::int64_t>("num_outputs");
  require(count > 0 && count == node.input_count(), "num_outputs is ", count, ", but it has ",
          node.input_count(), " inputs");
  Values values = node.inputs(node.input_count());
  for (const AnyValue& x : values) {
    if (!is_float(x.dtype())) throw Unsupported("only floats are supported");
  }
  const auto [narrow, wide] = std::ranges::minmax(values, {}, &AnyValue::dtype);
  const DType dtype = (node.flag("cast_narrow") ? narrow : wide).dtype();
  for (AnyValue& x : values) x = node.cast(x, dtype);
  return values;
}

/// A size that MXNet would infer becomes 1, which broadcasts.
Values filled(NodeImport& node, double value) {
  node.ignore({"ctx"});
  Ints shape = node.required<Ints>("shape");
  for (std::int64_t& size : shape) size = std::max<std::int64_t>(size, 1);
  const Tensor element = Tensor::full(node.dtype("dtype").value_or(DType::f32), {}, value);
  return node.emit(Expand{shape}, {node.graph().constant(element)});
}

Values zeros(NodeImport& node) { return filled(node, 0); }
Values ones(NodeImport& node) { return filled(node, 1); }
Values full(NodeImport& node) { return filled(node, node.required<double>("value")); }

Values transpose(NodeImport& node) {
  Ints axes = node.list("axes");
  for (std::int64_t& axis : axes) axis = Shape::of_rank(axes.size()).axis(axis);
  return node.emit(Transpose{axes}, node.inputs(1));
}

Values expand_dims(NodeImport& node) {
  return node.emit(Unsqueeze{{node.required<std::int64_t>("axis")}}, node.inputs(1));
}

Values swap_axes(NodeImport& node) {
  return node.emit(SwapAxes{node.integer("dim1", 0), node.integer("dim2", 0)}, node.inputs(1));
}

Values reshape(NodeImport& node) {
  Regroup op{node.list("shape"), node.flag("reverse")};
  // In the older attributes, 0 is what is left, and the first axis can be kept.
  const Ints target = node.list("target_shape");
  const bool keep_first = node.flag("keep_highest");
  if (op.codes.empty()) {
    for (const std::int64_t size : target) op.codes.push_back(size == 0 ? -1 : size);
    require(!op.codes.empty(), "attribute shape is missing");
    if (keep_first) op.codes[0] = 0;
  }
  // Regroup also infers backwards, which finds the sizes of a weight that is only ever reshaped.
  const bool is_plain = !op.reverse && std::ranges::min(op.codes) >= -1 && op.codes != Ints{-1};
  return node.emit(is_plain ? Op(Reshape{op.codes, true}) : Op(op), node.inputs(1));
}

/// `op` on `x`, with the shape of `like` for its attribute.
Values shaped_like(NodeImport& node, const Op& op, AnyValue x, AnyValue like) {
  return node.emit(op.deferring("shape"), {x, node.apply(ShapeOf{}, {like})});
}

Values reshape_like(NodeImport& node) {
  return shaped_like(node, Reshape{}, node.input(0), node.input(1));
}

Values broadcast_like(NodeImport& node) {
  return shaped_like(node, Expand{}, node.input(0), node.input(1));
}

template <int Value>
Values filled_like(NodeImport& node) {
  return shaped_like(node, Expand{}, as_value(Value, node.input(0)), node.input(0));
}

Values broadcast_to(NodeImport& node) {
  Ints shape = node.required<Ints>("shape");
  std::ranges::replace(shape, 0, 1);
  return node.emit(Expand{shape}, node.inputs(1));
}

Values broadcast_axis(NodeImport& node) {
  const Ints axes = node.list("axis");
  const Ints sizes = node.list("size");
  require(axes.size() == sizes.size(), "it has ", sizes.size(), " sizes for ", axes.size(),
          " axes");
  AnyValue x = node.input(0);
  for (int i = 0; i < axes.size(); ++i) {
    const AnyValue first = node.graph().constant(Tensor(DType::i64, {}));
    x = node.apply(Gather{axes[i]}, {x, node.apply(Expand{{sizes[i]}}, {first})});
  }
  return {x};
}

Values squeeze(NodeImport& node) {
  return {node.at_least_vector(node.apply(Squeeze{node.list("axis")}, node.inputs(1)))};
}

/// A constant part whose size MXNet would infer, such as a first state's batch, takes it from a
/// part that is computed.
Values concatenated(NodeImport& node, Values parts, std::int64_t axis) {
  const auto is_constant = [](const AnyValue& part) { return part.node().is_constant; };
  const auto computed = std::ranges::find_if_not(parts, is_constant);
  if (node.has_open_sizes() && computed != parts.end() && std::ranges::any_of(parts, is_constant)) {
    const AnyValue layer = node.apply(Slice{{0}, {1}, {axis}}, {*computed});
    for (AnyValue& part : parts) {
      if (is_constant(part)) part = shaped_like(node, Expand{}, part, layer)[0];
    }
  }
  return node.emit(Concat{axis}, parts);
}

Values concatenate(NodeImport& node) {
  return concatenated(node, node.variadic_inputs(), node.integer("dim", 1));
}

Values stack(NodeImport& node) {
  const std::int64_t axis = node.integer("axis", 0);
  Values parts = node.variadic_inputs();
  for (AnyValue& part : parts) part = node.apply(Unsqueeze{{axis}}, {part});
  return concatenated(node, parts, axis);
}

Values squeezed_if_asked(NodeImport& node, Values parts, std::int64_t axis) {
  if (node.flag("squeeze_axis")) {
    for (AnyValue& part : parts) part = node.apply(Squeeze{{axis}}, {part});
  }
  return parts;
}

Values split(NodeImport& node) {
  const std::int64_t axis = node.integer("axis", 1);
  const Op op = Op(Split{axis}).with("count", node.required<std::int64_t>("num_outputs"));
  return squeezed_if_asked(node, node.emit(op, node.inputs(1)), axis);
}

/// As in NumPy's `array_split`, the first parts each take one element of what is left over.
Values split_evenly(NodeImport& node, std::int64_t axis, std::int64_t count) {
  const Op op = Op(Split{axis}).with("count", count);
  Graph& g = node.graph();
  const AnyValue size = node.apply(
      Gather{}, {node.apply(ShapeOf{}, node.inputs(1)), g.constant(Tensor::scalar(axis))});
  const AnyValue sizes = (size + (count - 1) - counting(g, {count})) / count;
  return node.emit(op.deferring("sizes"), {node.input(0), sizes});
}

Values split_v2(NodeImport& node) {
  const std::int64_t axis = node.integer("axis", 1);
  const auto starts = node.required<std::vector<std::int64_t>>("indices");
  if (const std::int64_t sections = node.integer("sections", 0); sections > 0) {
    return squeezed_if_asked(node, split_evenly(node, axis, sections), axis);
  }
  require(!starts.empty(), "it needs indices or sections");
  Values parts;
  for (std::size_t i = 0; i < starts.size(); ++i) {
    const std::int64_t end = i + 1 < starts.size() ? starts[i + 1] : to_the_end;
    parts.push_back(node.apply(Slice{{starts[i]}, {end}, {axis}}, node.inputs(1)));
  }
  return squeezed_if_asked(node, parts, axis);
}

Values slice(NodeImport& node) {
  const auto begin = node.sparse_list("begin");
  const auto end = node.sparse_list("end");
  auto steps = node.sparse_list("step");
  require(begin.size() == end.size() && steps.size() <= begin.size(),
          "begin, end and step must have equal lengths");
  steps.resize(begin.size());
  Slice op;
  for (std::size_t i = 0; i < begin.size(); ++i) {
    const std::int64_t step = steps[i].value_or(1);
    op.steps.push_back(step);
    op.starts.push_back(begin[i].value_or(step > 0 ? 0 : -1));
    op.ends.push_back(end[i].value_or(step > 0 ? to_the_end : -to_the_end));
  }
  return node.emit(op, node.inputs(1));
}

Values slice_axis(NodeImport& node) {
  const Slice op{{node.required<std::int64_t>("begin")},
                 {node.integer("end", to_the_end)},
                 {node.required<std::int64_t>("axis")}};
  return node.emit(op, node.inputs(1));
}

Values slice_like(NodeImport& node) {
  return node.emit(SliceLike{node.list("axes")}, node.inputs(2));
}

Values reverse(NodeImport& node) {
  const auto axes = node.required<Ints>("axis");
  const Ints back = Ints::filled(axes.size(), -1);
  return node.emit(Slice{back, Ints::filled(axes.size(), -to_the_end), axes, back}, node.inputs(1));
}

Values crop(NodeImport& node) {
  Values inputs = node.variadic_inputs();
  const Ints size = node.list("h_w");
  if (inputs.size() == 1) {
    require(size.size() == 2, "it needs h_w, or a second input");
    inputs.push_back(node.graph().constant(Tensor(DType::u8, Ints{0, 0} + size)));
  }
  return node.emit(SliceLike{{2, 3}, node.list("offset"), node.flag("center_crop")}, inputs);
}

Values pad(NodeImport& node) {
  const std::string_view mode = node.choice("mode", {"constant", "edge", "reflect"});
  const auto widths = node.required<std::vector<std::int64_t>>("pad_width");
  Pad op;
  for (const std::size_t side : {0, 1}) {
    for (std::size_t i = side; i < widths.size(); i += 2) op.pads.push_back(widths[i]);
  }
  const AnyValue x = node.input(0, Shape::of_rank(op.pads.size() / 2));
  const Tensor value = Tensor::full(x.dtype(), {}, node.find<double>("constant_value").value_or(0));
  return node.emit(Op(op).with("mode", std::string(mode)), {x, node.graph().constant(value)});
}

Values embedding(NodeImport& node) {
  node.ignore({"dtype", "sparse_grad"});
  const auto rows = node.required<std::int64_t>("input_dim");
  const AnyValue table = node.input(1, {rows, node.required<std::int64_t>("output_dim")});
  AnyValue ids = node.cast(node.input(0), DType::i64);
  ids = node.apply(Max{}, {ids, as_value(0, ids)});
  ids = node.apply(Min{}, {ids, as_value(rows - 1, ids)});
  return node.emit(Gather{}, {table, ids});
}

}  // namespace

std::vector<Mapping> structural() {
  return {{"_copy", direct<Identity>},
          {"BlockGrad", direct<StopGradient>},
          {"MakeLoss", make_loss},
          {"make_loss", make_loss},
          {"Cast", cast},
          {"amp_cast", amp_cast},
          {"amp_multicast", amp_multicast},
          {"_zeros", zeros},
          {"_ones", ones},
          {"_full", full},
          {"transpose", transpose},
          {"expand_dims", expand_dims}};
}

std::vector<Mapping> shaping() {
  return {{"Reshape", reshape},           {"Flatten", direct<Flatten>},
          {"squeeze", squeeze},           {"shape_array", direct<ShapeOf>},
          {"reshape_like", reshape_like}, {"broadcast_like", broadcast_like},
          {"zeros_like", filled_like<0>}, {"ones_like", filled_like<1>},
          {"broadcast_to", broadcast_to}};
}

std::vector<Mapping> movement() {
  return {{"Concat", concatenate},
          {"_rnn_param_concat", concatenate},
          {"stack", stack},
          {"SliceChannel", split},
          {"_split_v2", split_v2},
          {"slice", slice},
          {"slice_axis", slice_axis},
          {"slice_like", slice_like},
          {"reverse", reverse},
          {"SwapAxis", swap_axes},
          {"broadcast_axis", broadcast_axis},
          {"Crop", crop},
          {"Pad", pad},
          {"Embedding", embedding, {"data", "weight"}}};
}

}  // namespace tenon::detail::mxnet
