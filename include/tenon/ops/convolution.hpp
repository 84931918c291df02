#pragma once

/// Convolution, its transpose, and the gradient of its weights:
///
///     g.add(ops::Conv{.strides = {2, 2}, .pads = {1, 1, 1, 1}}, x, weights, bias)

#include <tenon/graph/graph.hpp>
#include <tenon/ops/window.hpp>

namespace tenon {
namespace ops {

struct Conv {
  static constexpr auto sig = signature(
      {.name = "Conv",
       .types = {"T: floats"},
       .inputs = {"x: T", "weights: T", "bias?: T[filters]"},
       .outputs = {"y: T"},
       .doc = "Convolution (strictly, cross-correlation) over 1 to 3 axes. The weights are laid "
              "out like x, with filters in place of the batch, and they imply the kernel."});
  Ints kernel{};
  Ints strides{};
  Ints dilations{};
  Ints pads{};
  AutoPad auto_pad = AutoPad::none;
  Channels channels = Channels::first;
  std::int64_t groups = 1;
  static constexpr auto attrs = detail::window_fields<Conv>(
      field("groups", &Conv::groups, {.min = 1, .doc = "Each filter sees one group of channels."}));

  void infer(Inference& types) const;
  AxisMap axis_map(const Ports& ports) const;
  std::optional<Reach> reach(const Ports& ports, int axis) const;
  std::optional<Relayout> relayout(const Ports& ports, const Permutation& offered) const;
  PortLayouts layouts(const Ports& ports, std::span<const Layout> previous) const;
  void lower(detail::Lowering& node) const;
  std::vector<AnyValue> gradient(const Backward& node) const;
  static std::vector<Rule> rules();
  static Op for_packed_weights(const Ints& sides);
};

struct ConvTranspose {
  static constexpr auto sig = signature(
      {.name = "ConvTranspose",
       .types = {"T: floats"},
       .inputs = {"x: T", "weights: T", "bias?: T[filters]"},
       .outputs = {"y: T"},
       .doc = "The adjoint of the Conv with the same weights and attributes, plus a bias: each "
              "position of x adds a copy of the kernel to y."});
  Ints strides{};
  Ints dilations{};
  Ints pads{};
  Ints output_padding{};
  Channels channels = Channels::first;
  std::int64_t groups = 1;
  Ints sizes{};
  AutoPad auto_pad = AutoPad::none;
  static constexpr auto attrs = fields(
      field("strides", &ConvTranspose::strides,
            {.min = 1, .max = 1 << 20, .doc = "Empty means 1."}),
      field("dilations", &ConvTranspose::dilations,
            {.min = 1, .max = 1 << 20, .doc = "Empty means 1."}),
      field(
          "pads", &ConvTranspose::pads,
          {.min = 0, .max = 1 << 30, .doc = "Cut from the start of each axis, then from the end."}),
      field("output_padding", &ConvTranspose::output_padding,
            {.min = 0, .max = 1 << 30, .doc = "Added to the end of each spatial axis."}),
      field("channels", &ConvTranspose::channels, {.choices = "first|last"}),
      field("groups", &ConvTranspose::groups, {.min = 1}),
      field("sizes", &ConvTranspose::sizes,
            {.min = 0,
             .max = 1 << 30,
             .doc = "Those of y's spatial axes, in place of pads. The greater half of the excess "
                    "is cut from the start, or with same_upper from the end."}),
      field("auto_pad", &ConvTranspose::auto_pad,
            {.choices = "none|same_upper|same_lower",
             .doc = "Makes the sizes, unless given, those of x times the strides."}));

  void infer(Inference& types) const;
  AxisMap axis_map(const Ports& ports) const;
  std::optional<Relayout> relayout(const Ports& ports, const Permutation& offered) const;
  PortLayouts layouts(const Ports& ports, std::span<const Layout> previous) const;
  void lower(detail::Lowering& node) const;
  std::vector<AnyValue> gradient(const Backward& node) const;
  static Op for_packed_weights(const Ints& sides);
};

struct ConvWeightsGradient {
  static constexpr auto sig =
      signature({.name = "ConvWeightsGradient",
                 .types = {"T: floats"},
                 .inputs = {"x: T", "gradient: T // Of the Conv's output."},
                 .outputs = {"y: T"},
                 .traits = {.additive = true},
                 .doc = "The gradient of the weights of the Conv of x that has these attributes."});
  Ints kernel{};
  Ints strides{};
  Ints dilations{};
  Ints pads{};
  AutoPad auto_pad = AutoPad::none;
  Channels channels = Channels::first;
  std::int64_t groups = 1;
  static constexpr auto attrs = detail::window_fields<ConvWeightsGradient>(
      field("groups", &ConvWeightsGradient::groups, {.min = 1}));

  void infer(Inference& types) const;
  AxisMap axis_map(const Ports& ports) const;
  std::optional<Relayout> relayout(const Ports& ports, const Permutation& offered) const;
  PortLayouts layouts(const Ports& ports, std::span<const Layout> previous) const;
  void lower(detail::Lowering& node) const;
  std::vector<AnyValue> gradient(const Backward& node) const;
};

inline constexpr auto convolution = operators<Conv, ConvTranspose, ConvWeightsGradient>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::convolution)&);

}  // namespace tenon
