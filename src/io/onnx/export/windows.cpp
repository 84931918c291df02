/// Writes convolutions and pooling.
///
/// Engines disagree about automatic padding, and ONNX Runtime refuses some explicit padding. So the
/// pads are spelled out where the sizes allow it, and become a Pad node where no attribute will do.

#include "io/onnx/export/counterparts.hpp"
#include "op/compact.hpp"
#include "ops/windows/window.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;

Ints or_ones(const Ints& list, int count) { return list.empty() ? Ints::filled(count, 1) : list; }

/// The spatial axes of a channels-first tensor, as a constant.
std::string image_axes(GraphWriter& out, int count) {
  return out.list(iota(count + 2).slice(2, count + 2));
}

std::string image_sizes(GraphWriter& out, const std::string& x) {
  return out.add("Shape", {x}, {{"start", std::int64_t{2}}});
}

/// Naming the axes also keeps ONNX Runtime from merging the Pad into the window that follows it.
std::string padded_image(GraphWriter& out, const std::string& x, int axes, const std::string& pads,
                         const std::string& fill) {
  return out.add("Pad", {x, pads, fill, image_axes(out, axes)});
}

/// ONNX's windows are channels-first, so `Write` is given the image and the weights in that order.
template <class D, Names (*Write)(const NodeExport&, Names inputs)>
Names channels_first(const NodeExport& n) {
  if (n.op<D>().channels == Channels::first) return Write(n, n.inputs);
  const int rank = n.ports.input(0).rank();
  const Permutation to_last = Permutation::channels_last(rank);
  Names inputs = n.inputs;
  for (std::size_t i = 0; i < std::min<std::size_t>(inputs.size(), 2); ++i) {
    inputs[i] = transposed(n.out, inputs[i], to_last.inverse().axes(rank));
  }
  return {transposed(n.out, Write(n, inputs)[0], to_last.axes(rank))};
}

void set_list(Attributes& attributes, std::string_view name, const Ints& list) {
  if (!list.empty()) attributes[name] = integer_list(list);
}

/// The attributes that say how a window moves, without those for its padding.
template <class D>
Attributes window_attributes(const D& op) {
  Attributes attributes;
  set_list(attributes, "strides", op.strides);
  set_list(attributes, "dilations", op.dilations);
  if constexpr (requires { op.kernel; }) set_list(attributes, "kernel_shape", op.kernel);
  if constexpr (requires { op.groups; }) attributes["group"] = op.groups;
  return attributes;
}

Attribute auto_pad_name(AutoPad mode) {
  return std::string(mode == AutoPad::same_upper ? "SAME_UPPER" : "SAME_LOWER");
}

/// The size of the window, which may be unknown if weights imply it.
template <class D>
Shape taps_of(const D& op, const Ports& ports) {
  if constexpr (requires { op.kernel; }) {
    if (!op.kernel.empty()) return op.kernel;
  }
  const Shape& weights = ports.input(1);
  return weights.has_rank() ? spatial_sizes(op.channels, weights) : weights;
}

/// The pads, unless they are automatic and depend on a size that is not known.
template <class D>
std::optional<Ints> known_pads(const D& op, const Ports& ports) {
  if (op.auto_pad == AutoPad::none) return op.pads;
  const Shape taps = taps_of(op, ports);
  if (!taps.is_static() || !ports.input(0).has_rank()) return std::nullopt;
  Ints x = Ints::filled(taps.rank() + 2, 1);
  for (int i = 0; i < taps.rank(); ++i) {
    const int axis = spatial_axis(op.channels, i);
    const Dim& dim = ports.input(0)[axis];
    const bool any_size_does = or_ones(op.strides, taps.rank())[i] == 1 || taps[i].is(1);
    if (!dim.known() && !any_size_does) return std::nullopt;
    if (dim.known()) x[axis] = dim.size();
  }
  return SlidingWindow(op, x.size(), taps).pads(x);
}

/// ONNX Runtime's automatic padding ignores dilation, and goes negative between distant windows.
template <class D>
bool suits_auto_pad(const D& op, const Shape& taps) {
  if (op.dilations != Ints::filled(op.dilations.size(), 1)) return false;
  for (int i = 0; taps.is_static() && i < op.strides.size(); ++i) {
    if (op.strides[i] > taps[i].size()) return false;
  }
  return true;
}

/// The automatic pads of x as a tensor. An axis gets span - 1 - (size - 1) % stride, if positive.
template <class D>
std::string computed_pads(GraphWriter& out, const D& op, const Ints& taps, const std::string& x) {
  Ints overhang = or_ones(op.dilations, taps.size());
  for (int i = 0; i < taps.size(); ++i) overhang[i] *= taps[i] - 1;
  const std::string last = out.add("Sub", {image_sizes(out, x), out.list({1})});
  const std::string spare = out.add("Mod", {last, out.list(or_ones(op.strides, taps.size()))});
  const std::string total =
      out.add("Max", {out.add("Sub", {out.list(overhang), spare}), out.list({0})});
  const std::string less = out.add("Div", {total, out.list({2})});
  const std::string more = out.add("Sub", {total, less});
  return out.add("Concat",
                 op.auto_pad == AutoPad::same_upper ? Names{less, more} : Names{more, less},
                 {{"axis", std::int64_t{0}}});
}

/// The attributes of a convolution. If they cannot say its padding, x is padded with `fill`.
template <class D>
Attributes convolution_attributes(const NodeExport& n, std::string& x, const std::string& fill) {
  const auto& op = n.op<D>();
  Attributes attributes = window_attributes(op);
  const Shape taps = taps_of(op, n.ports);
  if (const std::optional<Ints> pads = known_pads(op, n.ports)) {
    set_list(attributes, "pads", *pads);
  } else if (suits_auto_pad(op, taps)) {
    attributes["auto_pad"] = auto_pad_name(op.auto_pad);
  } else {
    x = padded_image(n.out, x, taps.rank(), computed_pads(n.out, op, taps.sizes(), x), fill);
  }
  return attributes;
}

Names conv(const NodeExport& n, Names inputs) {
  const Attributes attributes = convolution_attributes<Conv>(n, inputs[0], "");
  return {n.out.add("Conv", inputs, attributes)};
}

/// Zero points that are all equal as one scalar, or an empty name if they may differ.
std::string common_zero_point(const NodeExport& n, int input) {
  const Shape& shape = n.ports.input(input);
  if (shape.is_static() && shape.element_count() == 1) {
    return n.out.add("Reshape", {n.inputs[input], n.out.list({})});
  }
  const Tensor* constant = n.out.model().find_constant(n.inputs[input]);
  if (constant == nullptr || constant->size() == 0) return "";
  const auto [least, greatest] = std::ranges::minmax(constant->to_vector<double>());
  return least == greatest ? n.out.number(constant->dtype(), least) : "";
}

Names conv_integer(const NodeExport& n, Names inputs) {
  GraphWriter& out = n.out;
  const std::string x_zero =
      n.ports.has_input(2) ? out.add("Reshape", {inputs[2], out.list({})}) : "";
  const Attributes attributes = convolution_attributes<ConvInteger>(n, inputs[0], x_zero);
  const std::string weights_zero = n.ports.has_input(3) ? common_zero_point(n, 3) : "";
  const std::string sums =
      out.add("ConvInteger", {inputs[0], inputs[1], x_zero, weights_zero}, attributes);
  if (!n.ports.has_input(3) || !weights_zero.empty()) return {sums};

  // ONNX Runtime takes only one zero point for the weights, but conv(x, w - z) is also
  // conv(x, w) - conv(x, z), with z expanded to the shape of w.
  const Ints column = Ints{-1} + Ints::filled(n.ports.input(1).rank() - 1, 1);
  const std::string offsets = out.add(
      "Expand", {out.add("Reshape", {inputs[3], out.list(column)}), out.add("Shape", {inputs[1]})});
  return {out.add("Sub", {sums, out.add("ConvInteger", {inputs[0], offsets, x_zero}, attributes)})};
}

/// What is cut from the start of each axis that the kernels of a ConvTranspose reach, and then
/// from the end, where a negative number extends it. Nothing if that depends on unknown sizes.
std::optional<Ints> known_crops(const ConvTranspose& op, const Ports& ports) {
  const Shape taps = taps_of(op, ports);
  if (!taps.is_static()) return std::nullopt;
  const int axes = taps.rank();
  TensorType x = ports.input_type(0);
  for (int i = 0; i < axes; ++i) {
    Dim& dim = x.shape[spatial_axis(op.channels, i)];
    if (!dim.known() && !op.sizes.empty()) return std::nullopt;
    // The crops are the same for any size that is large enough to leave an output.
    if (!dim.known()) dim = std::int64_t{1} << 32;
  }
  Inference types({x, ports.input_type(1)}, {TensorType{}});
  op.infer(types);

  Ints crops = Ints::filled(2 * axes, 0);
  for (int i = 0; i < axes; ++i) {
    const int axis = spatial_axis(op.channels, i);
    const std::int64_t reach = (x.shape[axis].size() - 1) * or_ones(op.strides, axes)[i] +
                               (taps[i].size() - 1) * or_ones(op.dilations, axes)[i] + 1;
    const std::int64_t total = reach - types.output(0)[axis].size();
    const std::int64_t excess =
        std::max<std::int64_t>(total + (op.output_padding.empty() ? 0 : op.output_padding[i]), 0);
    if (op.auto_pad != AutoPad::none || !op.sizes.empty()) {
      crops[i] = op.auto_pad == AutoPad::same_upper ? excess / 2 : excess - excess / 2;
    } else if (!op.pads.empty()) {
      crops[i] = op.pads[i];
    }
    crops[axes + i] = total - crops[i];
  }
  return crops;
}

Names conv_transpose(const NodeExport& n, Names inputs) {
  const auto& op = n.op<ConvTranspose>();
  Attributes attributes = window_attributes(op);
  const std::optional<Ints> crops = known_crops(op, n.ports);
  if (!crops) {
    set_list(attributes, "output_padding", op.output_padding);
    set_list(attributes, "output_shape", op.sizes);
    if (op.auto_pad != AutoPad::none) attributes["auto_pad"] = auto_pad_name(op.auto_pad);
    if (op.auto_pad == AutoPad::none && op.sizes.empty()) set_list(attributes, "pads", op.pads);
    return {n.out.add("ConvTranspose", inputs, attributes)};
  }
  // An output padding must be less than the stride. Each whole stride comes from a zero after x.
  const int axes = crops->size() / 2;
  Ints pads = *crops;
  Ints zeros = Ints::filled(axes, 0);
  Ints output_padding;
  for (int i = 0; i < axes; ++i) {
    const std::int64_t extension = std::max<std::int64_t>(-pads[axes + i], 0);
    const std::int64_t stride = or_ones(op.strides, axes)[i];
    pads[axes + i] += extension;
    zeros.push_back(extension / stride);
    output_padding.push_back(extension % stride);
  }
  if (std::ranges::max(zeros) > 0) {
    inputs[0] = padded_image(n.out, inputs[0], axes, n.out.list(zeros), "");
  }
  set_list(attributes, "pads", pads);
  set_list(attributes, "output_padding", output_padding);
  return {n.out.add("ConvTranspose", inputs, attributes)};
}

template <class D>
bool rounds_up(const D& op) {
  return op.ceil_mode && op.auto_pad == AutoPad::none;
}

/// Pools x after padding it with `fill`. To round the number of windows up, it is then extended
/// with `beyond` by just less than a stride.
template <class D>
std::string pooled_after_pad(GraphWriter& out, const D& op, std::string x, const std::string& pads,
                             const std::string& fill, const std::string& beyond) {
  const int axes = op.kernel.size();
  x = padded_image(out, x, axes, pads, fill);
  if (rounds_up(op)) {
    Ints extension = Ints::filled(axes, 0);
    for (const std::int64_t stride : or_ones(op.strides, axes)) extension.push_back(stride - 1);
    x = padded_image(out, x, axes, out.list(extension), beyond);
  }
  return out.add(D::sig.name, {x}, window_attributes(op));
}

std::string pool_padded(const NodeExport& n, const MaxPool& op, const std::string& x,
                        const std::string& pads) {
  const DType own = n.ports.output_type(0).element();
  const std::string least =
      n.out.number(n.dtype(), is_float(own) ? -HUGE_VAL : range_of(own).first);
  return pooled_after_pad(n.out, op, x, pads, least, least);
}

/// The mean over all the taps, divided by the share of them that count.
std::string pool_padded(const NodeExport& n, const AveragePool& op, const std::string& x,
                        const std::string& pads) {
  GraphWriter& out = n.out;
  if (op.count_padding && !rounds_up(op)) return pooled_after_pad(out, op, x, pads, "", "");
  const DType wide = compute_type(n.dtype());
  const std::string one = out.number(wide, 1);
  const std::string image =
      out.add("Concat", {out.list({1, 1}), image_sizes(out, x)}, {{"axis", std::int64_t{0}}});
  const std::string share = pooled_after_pad(out, op, out.add("Expand", {one, image}), pads,
                                             op.count_padding ? one : "", "");
  const std::string mean = pooled_after_pad(out, op, out.cast(x, wide), pads, "", "");
  return out.cast(out.add("Div", {mean, share}), n.dtype());
}

/// Drops the last window of each axis of y if it starts after the end of x, as `ceil_mode` does.
template <class D>
std::string without_outer_window(GraphWriter& out, const D& op, const std::string& x,
                                 const std::string& y) {
  const int axes = op.kernel.size();
  const std::string count = image_sizes(out, y);
  const std::string start =
      out.add("Mul", {out.add("Sub", {count, out.list({1})}), out.list(or_ones(op.strides, axes))});
  const std::string end = out.add("Add", {image_sizes(out, x), out.list(op.pads.slice(0, axes))});
  const std::string dropped = out.cast(out.add("GreaterOrEqual", {start, end}), DType::i64);
  return out.add("Slice", {y, out.list(Ints::filled(axes, 0)), out.add("Sub", {count, dropped}),
                           image_axes(out, axes)});
}

/// ONNX Runtime pools only with pads that are smaller than the kernel.
bool are_within_kernel(const Ints& pads, const Ints& kernel) {
  for (int i = 0; i < pads.size(); ++i) {
    if (pads[i] >= kernel[i % kernel.size()]) return false;
  }
  return true;
}

template <class D>
Names pool(const NodeExport& n, Names inputs) {
  const auto& op = n.op<D>();
  GraphWriter& out = n.out;
  const std::string& x = inputs[0];
  const std::optional<Ints> pads = known_pads(op, n.ports);
  if (pads ? !are_within_kernel(*pads, op.kernel) : !suits_auto_pad(op, op.kernel)) {
    const std::string y =
        pool_padded(n, op, x, pads ? out.list(*pads) : computed_pads(out, op, op.kernel, x));
    return {rounds_up(op) ? without_outer_window(out, op, x, y) : y};
  }
  Attributes attributes = window_attributes(op);
  if (pads) set_list(attributes, "pads", *pads);
  if (!pads) attributes["auto_pad"] = auto_pad_name(op.auto_pad);
  attributes["ceil_mode"] = flag(rounds_up(op));
  // In earlier opsets, the last window may start beyond the input.
  if (rounds_up(op)) out.model().need_opset(22);
  if constexpr (requires { op.count_padding; }) {
    attributes["count_include_pad"] = flag(op.count_padding);
  }
  return {out.add(D::sig.name, inputs, attributes)};
}

/// ONNX Runtime has these only for f32, which it also uses for f16.
Names global_pool(const NodeExport& n) {
  const bool has_kernel = n.dtype() == DType::f32 || n.dtype() == DType::f16;
  return has_kernel ? write_directly(n) : write_parts(n);
}

}  // namespace

std::span<const Counterpart> window_counterparts() {
  using enum DType;
  static constexpr Counterpart table[] = {
      {&type_tag<Conv>, channels_first<Conv, conv>, floats_but_bf16},
      {&type_tag<ConvInteger>, channels_first<ConvInteger, conv_integer>},
      {&type_tag<ConvTranspose>, channels_first<ConvTranspose, conv_transpose>, floats_but_bf16},
      {&type_tag<MaxPool>, channels_first<MaxPool, pool<MaxPool>>,
       type_set({i8, u8, f16, f32, f64})},
      {&type_tag<AveragePool>, channels_first<AveragePool, pool<AveragePool>>, floats_but_bf16},
      {&type_tag<GlobalMaxPool>, global_pool},
      {&type_tag<GlobalAveragePool>, global_pool}};
  return table;
}

}  // namespace tenon::detail::onnx
