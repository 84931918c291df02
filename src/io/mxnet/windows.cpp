/// The MXNet operators that work on images: convolution, pooling and resampling.

#include <tenon/io/mxnet.hpp>

#include "io/mxnet/node.hpp"
#include "ops/windows/window.hpp"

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
  if (const auto layout = node.find<std::string>("layout")) {
    node.graph().refine(x.entry(), {{}, Shape::of_rank(static_cast<int>(layout->size()))});
  }
  const Op reductions[] = {ReduceMax{}, ReduceMean{}, ReduceSum{}};
  return reduce_all_but(node, reductions[static_cast<int>(kind)], x, {0, channel_axis(channels)});
}

/// Pooling over windows.
class PoolWindows {
 public:
  explicit PoolWindows(NodeImport& node) : node_(node) {
    const std::string_view convention =
        node.choice("pooling_convention", {"valid", "full", "same"});
    for (int i = 0; i < kernel_.size(); ++i) {
      const std::int64_t step = convention == "full" ? strides_[i] : kernel_[i];
      overhang_.push_back(convention == "valid" ? 0 : checked_add(step, -1));
    }
  }

  /// Pads x with real zeros, in place of the padding that pooling would leave out.
  AnyValue with_zeros(AnyValue x) {
    const Ints none = Ints::filled(pads_.size(), 0);
    if (pads_ == none) return x;
    const Ints border = arranged(channels_, {0}, {0}, std::exchange(pads_, none));
    return node_.apply(Pad{decltype(Pad::pads)::from(border + border)}, {x});
  }

  AnyValue max(AnyValue x) const {
    const AnyValue y = node_.apply(window<MaxPool>(), {x});
    if (!may_miss_image() || !is_float(x.dtype())) return y;
    // MXNet starts from the lowest finite number, where MaxPool starts from minus infinity.
    double lowest = std::numeric_limits<float>::lowest();
    if (x.dtype() == DType::f16) lowest = -65504;
    if (x.dtype() == DType::f64) lowest = std::numeric_limits<double>::lowest();
    return node_.apply(Max{}, {y, as_value(lowest, y)});
  }

  AnyValue mean_over_kernel(AnyValue x) const {
    auto op = window<AveragePool>();
    op.count_padding = true;
    return node_.apply(op, {x});
  }

  AnyValue sum(AnyValue x) const { return mean_over_kernel(x) * product(kernel_); }

  /// The padding may count towards the divisor, but the overhang never does.
  AnyValue mean(AnyValue x, bool counts_padding) {
    if (counts_padding && overhang_ == Ints::filled(kernel_.size(), 0)) return mean_over_kernel(x);
    if (counts_padding) x = with_zeros(x);
    const AnyValue y = node_.apply(window<AveragePool>(), {x});
    if (!may_miss_image()) return y;
    // A window that covers nothing gives 0.
    const AnyValue covered = mean_over_kernel(node_.apply(Pow{}, {x, as_value(0, x)}));
    return node_.apply(Where{}, {covered > 0, y, as_value(0, y)});
  }

 private:
  std::int64_t end_padding(int i) const { return checked_add(pads_[i], overhang_[i]); }

  bool may_miss_image() const {
    return std::ranges::any_of(iota(kernel_.size()), [&](std::int64_t i) {
      return end_padding(static_cast<int>(i)) >= kernel_[i];
    });
  }

  template <class Pool>
  Pool window() const {
    Ints pads = pads_;
    for (int i = 0; i < kernel_.size(); ++i) pads.push_back(end_padding(i));
    return {kernel_, strides_, {}, pads, AutoPad::none, channels_};
  }

  NodeImport& node_;
  Ints kernel_ = node_.required<Ints>("kernel");
  Ints strides_ = per_axis(node_, "stride", kernel_, 1);
  Ints pads_ = per_axis(node_, "pad", kernel_, 0);
  Channels channels_ = channels_of(node_);
  /// Rounding the output's size up is this much more padding at the end. Unlike `ceil_mode`, it
  /// keeps a window that starts there.
  Ints overhang_;
};

AnyValue pool_windows(NodeImport& node, Pooled kind, AnyValue x) {
  PoolWindows windows(node);
  const bool counts_padding = node.flag("count_include_pad", true);
  if (kind == Pooled::mean) return windows.mean(x, counts_padding);
  return kind == Pooled::max ? windows.max(x) : windows.sum(x);
}

/// Pooling_v1 pads with zeros even for a maximum, and always divides a mean by the whole kernel.
AnyValue pool_windows_v1(NodeImport& node, Pooled kind, AnyValue x) {
  PoolWindows windows(node);
  if (kind == Pooled::max) return windows.max(windows.with_zeros(x));
  return kind == Pooled::mean ? windows.mean_over_kernel(x) : windows.sum(x);
}

template <auto OverWindows>
Values pool(NodeImport& node) {
  const std::string_view type = node.choice("pool_type", {"max", "avg", "sum", "lp"});
  const std::int64_t power = node.integer("p_value", 1);
  const auto over = node.flag("global_pool") ? pool_globally : OverWindows;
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
            .mode = Resize::Mode::linear,
            .coordinates = Resize::Coordinates::pytorch_half_pixel};
  if (node.flag("align_corners", true)) op.coordinates = Resize::Coordinates::align_corners;
  return node.emit(op, {node.input(0, Shape::of_rank(4))});
}

}  // namespace

std::vector<Mapping> convolution() {
  return {{"Convolution", convolve, {"data", "weight", "bias"}},
          {"Deconvolution", deconvolve, {"data", "weight", "bias"}}};
}

std::vector<Mapping> pooling() {
  return {{"Pooling", pool<pool_windows>}, {"Pooling_v1", pool<pool_windows_v1>}};
}

std::vector<Mapping> resizing() {
  return {{"UpSampling", upsample, {"data", "weight"}},
          {"_contrib_BilinearResize2D", resize_bilinear}};
}

}  // namespace tenon::detail::mxnet
