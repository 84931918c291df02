/// The MXNet operators that work on images: convolution, pooling and resampling.

#include <tenon/io/mxnet.hpp>

#include "io/mxnet/node.hpp"
#include "ops/window.hpp"

namespace tenon::detail::mxnet {
namespace {

using namespace ops;

Channels channels_of(NodeImport& node) {
  const std::string_view layout =
      node.choice("layout", {"NCHW", "NCW", "NCDHW", "NWC", "NHWC", "NDHWC"});
  return layout.ends_with('C') ? Channels::last : Channels::first;
}

/// A value for each axis of the kernel. Old files give defaults for two axes, whatever it has.
Ints per_axis(NodeImport& node, std::string_view key, const Ints& kernel, std::int64_t fallback) {
  const Ints values = node.list(key);
  if (values == Ints::filled(values.size(), fallback)) return Ints::filled(kernel.size(), fallback);
  require(values.size() == kernel.size(), key, " ", values, " does not suit kernel ", kernel);
  return values;
}

/// What Convolution and Deconvolution share.
struct Filters {
  NodeImport& node;
  Ints kernel = node.required<Ints>("kernel");
  Ints strides = per_axis(node, "stride", kernel, 1);
  Ints dilations = per_axis(node, "dilate", kernel, 1);
  Ints pads = per_axis(node, "pad", kernel, 0);
  Channels channels = channels_of(node);
  std::int64_t count = node.required<std::int64_t>("num_filter");
  std::int64_t groups = node.integer("num_group", 1);

  /// The weights' first axis has size `outer`, and their axis of channels has size `inner`.
  Values inputs(const Dim& outer, const Dim& inner, bool has_bias) const {
    const Shape weights = channels == Channels::first ? Shape{outer, inner} + kernel
                                                      : Shape{outer} + kernel + Shape{inner};
    return {node.input(0), node.input(1, weights), has_bias ? node.input(2, {count}) : AnyValue()};
  }
};

Values convolve(NodeImport& node) {
  const Filters f{node};
  const Conv op{f.kernel,      f.strides,  f.dilations, f.pads + f.pads,
                AutoPad::none, f.channels, f.groups};
  return node.emit(op, f.inputs(f.count, {}, !node.flag("no_bias")));
}

Values deconvolve(NodeImport& node) {
  const Filters f{node};
  require(f.groups > 0 && f.count % f.groups == 0, f.count, " filters do not form ", f.groups,
          " groups");
  ConvTranspose op{f.strides,  f.dilations, f.pads + f.pads, per_axis(node, "adj", f.kernel, 0),
                   f.channels, f.groups};
  const Ints target = per_axis(node, "target_shape", f.kernel, 0);
  if (target != Ints::filled(target.size(), 0)) {
    op.sizes = target;
    op.output_padding = {};
  }
  return node.emit(op, f.inputs({}, f.count / f.groups, !node.flag("no_bias", true)));
}

enum class Pooled : std::uint8_t { max, mean, sum };

AnyValue pool_globally(NodeImport& node, Pooled kind, AnyValue x) {
  node.ignore({"kernel", "stride", "pad", "pooling_convention", "count_include_pad"});
  const Channels channels = channels_of(node);
  if (channels == Channels::first && kind != Pooled::sum) {
    return node.apply(kind == Pooled::max ? Op(GlobalMaxPool{}) : Op(GlobalAveragePool{}), {x});
  }
  const int rank = x.shape().has_rank()
                       ? x.shape().rank()
                       : static_cast<int>(node.find<std::string>("layout").value_or("NCHW").size());
  node.graph().refine(x.entry(), {{}, Shape::of_rank(rank)});
  const Ints axes =
      channels == Channels::first ? iota(rank).slice(2, rank) : iota(rank).slice(1, rank - 1);
  if (kind == Pooled::sum) return node.apply(ReduceSum{axes}, {x});
  return node.apply(kind == Pooled::max ? Op(ReduceMax{axes}) : Op(ReduceMean{axes}), {x});
}

AnyValue pool_windows(NodeImport& node, Pooled kind, AnyValue x) {
  const auto kernel = node.required<Ints>("kernel");
  const Ints strides = per_axis(node, "stride", kernel, 1);
  const Channels channels = channels_of(node);
  const bool counts_padding = node.flag("count_include_pad", true);
  const std::string_view convention = node.choice("pooling_convention", {"valid", "full", "same"});
  Ints front = per_axis(node, "pad", kernel, 0);

  // Rounding up is padding at the end. Unlike `ceil_mode`, it keeps a window that starts there.
  Ints overhang = Ints::filled(kernel.size(), 0);
  Ints back;
  for (int i = 0; i < kernel.size(); ++i) {
    if (convention != "valid")
      overhang[i] = checked_add(convention == "full" ? strides[i] : kernel[i], -1);
    back.push_back(checked_add(front[i], overhang[i]));
  }
  if (kind == Pooled::max) {
    return node.apply(MaxPool{kernel, strides, {}, front + back, AutoPad::none, channels}, {x});
  }
  AveragePool mean{kernel, strides, {}, front + back, AutoPad::none, channels};
  mean.count_padding = kind == Pooled::sum || (counts_padding && front == back);
  if (counts_padding && !mean.count_padding && front != Ints::filled(front.size(), 0)) {
    // The padding counts and the overhang does not, so the former must be real zeros.
    const Ints border = arranged(channels, {0}, {0}, front);
    x = node.apply(Pad{decltype(Pad::pads)::from(border + border)}, {x});
    mean.pads = Ints::filled(kernel.size(), 0) + overhang;
  }
  const AnyValue y = node.apply(mean, {x});
  return kind == Pooled::sum ? y * product(kernel) : y;
}

Values pool(NodeImport& node) {
  const std::string_view type = node.choice("pool_type", {"max", "avg", "sum", "lp"});
  const std::int64_t power = node.integer("p_value", 1);
  const auto over = node.flag("global_pool") ? pool_globally : pool_windows;
  const AnyValue x = node.input(0);
  if (type == "max" || type == "avg")
    return {over(node, type == "max" ? Pooled::max : Pooled::mean, x)};
  if (type == "sum" || power == 1) return {over(node, Pooled::sum, x)};
  if (power != 2) throw Unsupported(concat("p_value ", power, " is not supported"));
  return node.emit(Sqrt{}, {over(node, Pooled::sum, x * x)});
}

Values upsample_bilinear(NodeImport& node, std::int64_t scale) {
  node.ignore({"num_args"});
  const auto channels = node.required<std::int64_t>("num_filter");
  const std::int64_t taps = checked_multiply(2, scale) - scale % 2;
  const ConvTranspose op{
      .strides = {scale, scale}, .pads = Ints::filled(4, scale / 2), .groups = channels};
  return node.emit(op, {node.input(0), node.input(1, {channels, 1, taps, taps})});
}

Values upsample(NodeImport& node) {
  const auto scale = node.required<std::int64_t>("scale");
  const bool adds = node.choice("multi_input_mode", {"concat", "sum"}) == "sum";
  if (node.choice("sample_type", {"nearest", "bilinear"}) == "bilinear")
    return upsample_bilinear(node, scale);
  node.ignore({"num_filter"});
  const Resize nearest{.axes = {2, 3},
                       .coordinates = Resize::Coordinates::asymmetric,
                       .rounding = Resize::Rounding::floor};
  Values parts = node.variadic_inputs();
  parts[0] = node.apply(Op(nearest).with("scales", std::vector{scale, scale}),
                        {node.input(0, Shape::of_rank(4))});
  if (parts.size() == 1) return parts;
  // The others grow to the size that the first has reached.
  const AnyValue sizes = node.apply(ShapeOf{2}, {parts[0]});
  for (std::size_t i = 1; i < parts.size(); ++i) {
    parts[i] = node.apply(Op(nearest).deferring("sizes"), {parts[i], sizes});
  }
  return node.emit(adds ? Op(Sum{}) : Op(Concat{1}), parts);
}

Values resize_bilinear(NodeImport& node) {
  node.choice("mode", {"size"});
  Resize op{.sizes = {node.integer("height", 1), node.integer("width", 1)},
            .axes = {2, 3},
            .mode = Resize::Mode::linear};
  if (node.flag("align_corners", true)) op.coordinates = Resize::Coordinates::align_corners;
  return node.emit(op, {node.input(0, Shape::of_rank(4))});
}

}  // namespace

std::vector<Mapping> convolution() {
  return {{"Convolution", convolve, {"data", "weight", "bias"}},
          {"Deconvolution", deconvolve, {"data", "weight", "bias"}}};
}

std::vector<Mapping> pooling() { return {{"Pooling", pool}}; }

std::vector<Mapping> resizing() {
  return {{"UpSampling", upsample, {"data", "weight"}},
          {"_contrib_BilinearResize2D", resize_bilinear}};
}

}  // namespace tenon::detail::mxnet
