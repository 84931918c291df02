#pragma once

/// Resizes a tensor by interpolation, as ONNX's Resize does.

#include <tenon/graph/graph.hpp>

namespace tenon {
namespace ops {

struct Resize {
  static constexpr auto sig = signature(
      {.name = "Resize",
       .types = {"T: any"},
       .inputs = {"x: T"},
       .outputs = {"y: T"},
       .doc = "Resamples some axes, given scales or sizes. Coordinates are computed in f32, as in "
              "ONNX Runtime and PyTorch. Interpolated integers are rounded, and saturate."});
  enum class Mode : std::uint8_t { nearest, linear, cubic };
  enum class Coordinates : std::uint8_t {
    half_pixel,
    half_pixel_symmetric,
    pytorch_half_pixel,
    align_corners,
    asymmetric,
    tf_half_pixel_for_nn,
    tf_crop_and_resize
  };
  enum class Rounding : std::uint8_t {
    round_prefer_floor,
    round_prefer_ceil,
    floor,
    ceil,
    ceil_if_shrinking
  };
  enum class Aspect : std::uint8_t { stretch, not_larger, not_smaller };

  Floats scales{};
  Ints sizes{};
  Ints axes{};
  Mode mode = Mode::nearest;
  Coordinates coordinates = Coordinates::half_pixel;
  Rounding rounding = Rounding::round_prefer_floor;
  float cubic_a = -0.75F;
  bool exclude_outside = false;
  bool antialias = false;
  Aspect aspect = Aspect::stretch;
  List<float, 2 * max_rank> region{};
  float outside = 0;
  static constexpr auto attrs = fields(
      field("scales", &Resize::scales, {.min = 0, .max = 1 << 30}),
      field("sizes", &Resize::sizes, {.min = 0}),
      field("axes", &Resize::axes, {.doc = "Empty means all."}),
      field("mode", &Resize::mode, {.choices = "nearest|linear|cubic"}),
      field(
          "coordinates", &Resize::coordinates,
          {.choices = "half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|asymmetric|"
                      "tf_half_pixel_for_nn|tf_crop_and_resize",
           .doc = "Where an output position lies in the input, as in ONNX."}),
      field("rounding", &Resize::rounding,
            {.choices = "round_prefer_floor|round_prefer_ceil|floor|ceil|ceil_if_shrinking",
             .doc = "For nearest. The last is floor on an axis that does not shrink."}),
      field("cubic_a", &Resize::cubic_a, {.doc = "The parameter of the cubic kernel."}),
      field("exclude_outside", &Resize::exclude_outside,
            {.doc = "Samples beyond the edge get no weight, instead of the edge's value."}),
      field("antialias", &Resize::antialias, {.doc = "Shrinking widens the kernel to match."}),
      field("aspect", &Resize::aspect,
            {.choices = "stretch|not_larger|not_smaller",
             .doc = "Unless it stretches, the sizes only bound one scale for all the axes."}),
      field(
          "region", &Resize::region,
          {.doc = "For tf_crop_and_resize: the start on each axis, then the ends, as fractions."}),
      field("outside", &Resize::outside, {.doc = "The value where that region leaves x."}));
  static constexpr auto axis_roles = along("axes", AxisRole::opaque);

  void infer(Inference& types) const;
  AnyValue compose(AnyValue x) const;
};

inline constexpr auto resizing = operators<Resize>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::resizing)&);

}  // namespace tenon
