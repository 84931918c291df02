#pragma once

/// Reading images at coordinates that a tensor holds. Images are [batch, channel, space...].

#include <tenon/graph/graph.hpp>

namespace tenon {
namespace ops {

struct GridSample {
  static constexpr auto sig = signature(
      {.name = "GridSample",
       .types = {"T: floats", "G: floats"},
       .inputs = {"x: T", "grid: G // [batch, space..., coordinate], the last axis of x first."},
       .outputs = {"y: T"},
       .doc = "Interpolates x at points whose coordinates run from -1 to 1."});
  enum class Mode : std::uint8_t { nearest, linear, cubic };
  enum class Padding : std::uint8_t { zeros, border, reflection };
  Mode mode = Mode::linear;
  Padding padding = Padding::zeros;
  bool align_corners = false;
  static constexpr auto attrs =
      fields(field("mode", &GridSample::mode, {.choices = "nearest|linear|cubic"}),
             field("padding", &GridSample::padding,
                   {.choices = "zeros|border|reflection", .doc = "What lies beyond the image."}),
             field("align_corners", &GridSample::align_corners,
                   {.doc = "-1 and 1 are the centres of the outer pixels, not their edges."}));

  void infer(Inference& types) const;
  AnyValue compose(AnyValue x, AnyValue grid) const;
};

struct AffineGrid {
  static constexpr auto sig =
      signature({.name = "AffineGrid",
                 .types = {"T: floats"},
                 .inputs = {"theta: T[n, rows, columns] // A matrix, and a last column to add."},
                 .outputs = {"grid: T"},
                 .doc = "The grid on which GridSample applies an affine map."});
  Ints shape{};
  bool align_corners = false;
  static constexpr auto attrs =
      fields(field("shape", &AffineGrid::shape, {.min = 0, .doc = "Of the images to be made."}),
             field("align_corners", &AffineGrid::align_corners, {.doc = "As in GridSample."}));

  void infer(Inference& types) const;
  AnyValue compose(AnyValue theta) const;
};

struct DeformConv {
  static constexpr auto sig = signature(
      {.name = "DeformConv",
       .types = {"T: floats"},
       .inputs = {"x: T", "weights: T",
                  "offsets: T // Like y, with a channel for each offset group, tap and axis.",
                  "bias?: T[filters]", "mask?: T // Likewise for each offset group and tap."},
       .outputs = {"y: T"},
       .doc = "A Conv whose taps are moved by offsets, interpolated, and scaled by a mask."});
  Ints strides{};
  Ints dilations{};
  Ints pads{};
  std::int64_t groups = 1;
  std::int64_t offset_groups = 1;
  static constexpr auto attrs =
      fields(field("strides", &DeformConv::strides, {.min = 1}),
             field("dilations", &DeformConv::dilations, {.min = 1}),
             field("pads", &DeformConv::pads, {.min = 0}),
             field("groups", &DeformConv::groups, {.min = 1}),
             field("offset_groups", &DeformConv::offset_groups,
                   {.min = 1, .max = 1 << 14, .doc = "The channels of each share their offsets."}));

  void infer(Inference& types) const;
  AnyValue compose(AnyValue x, AnyValue weights, AnyValue offsets, AnyValue bias,
                   AnyValue mask) const;
};

struct RoiAlign {
  static constexpr auto sig = signature(
      {.name = "RoiAlign",
       .types = {"T: {f32, f64}"},
       .inputs = {"x: T[n, c, h, w]", "regions: T[r, 5] // Image, left, top, right and bottom."},
       .outputs = {"y: T[r, c, height, width]"},
       .doc = "Divides regions into bins, and pools interpolated samples of each. Gradients take "
              "the regions as constants."});
  enum class Mode : std::uint8_t { average, max };
  std::int64_t height = 1;
  std::int64_t width = 1;
  float scale = 1;
  std::int64_t samples = 0;
  bool half_pixel = true;
  Mode mode = Mode::average;
  static constexpr auto attrs = fields(
      field("height", &RoiAlign::height, {.min = 1, .max = 1 << 16}),
      field("width", &RoiAlign::width, {.min = 1, .max = 1 << 16}),
      field("scale", &RoiAlign::scale, {.doc = "From the regions' units to pixels."}),
      field(
          "samples", &RoiAlign::samples,
          {.min = 0, .max = 1024, .doc = "Along each side of a bin. 0 means one for each pixel."}),
      field("half_pixel", &RoiAlign::half_pixel,
            {.doc = "Pixels are centred at halves. If not, a region spans at least one."}),
      field("mode", &RoiAlign::mode,
            {.choices = "average|max",
             .doc = "As in ONNX, max takes the largest term of any interpolation. It has no "
                    "gradient."}));

  void infer(Inference& types) const;
  static void compute_raw(const void* descriptor, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs);
  std::vector<AnyValue> gradient(const Backward& node) const;
};

struct RoiAlignGradient {
  static constexpr auto sig = signature(
      {.name = "RoiAlignGradient",
       .types = {"T: {f32, f64}"},
       .inputs = {"gradient: T[r, c, height, width]", "regions: T[r, 5]"},
       .outputs = {"y: T[n, c, h, w]"},
       .doc = "The gradient of the input of the averaging RoiAlign that has these attributes."});
  Ints shape{};
  float scale = 1;
  std::int64_t samples = 0;
  bool half_pixel = true;
  static constexpr auto attrs =
      fields(field("shape", &RoiAlignGradient::shape, {.min = 0, .doc = "Of y."}),
             field("scale", &RoiAlignGradient::scale),
             field("samples", &RoiAlignGradient::samples, {.min = 0, .max = 1024}),
             field("half_pixel", &RoiAlignGradient::half_pixel));

  void infer(Inference& types) const;
  static void compute_raw(const void* descriptor, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs);
  std::vector<AnyValue> gradient(const Backward& node) const;
};

struct MaxRoiPool {
  static constexpr auto sig = signature(
      {.name = "MaxRoiPool",
       .types = {"T: {f32, f64}"},
       .inputs = {"x: T[n, c, h, w]", "regions: T[r, 5] // As in RoiAlign."},
       .outputs = {"y: T[r, c, height, width]",
                   "hidden positions: i64[r, c, height, width] // In all of x, or -1."},
       .doc = "Rounds regions to whole pixels, divides them into bins, and takes the largest value "
              "in each, or 0 if there is none."});
  Ints sizes{1, 1};
  float scale = 1;
  static constexpr auto attrs =
      fields(field("sizes", &MaxRoiPool::sizes,
                   {.min = 1, .max = 1 << 16, .doc = "The height and the width."}),
             field("scale", &MaxRoiPool::scale, {.doc = "From the regions' units to pixels."}));

  void infer(Inference& types) const;
  static void compute_raw(const void* descriptor, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs);
  std::vector<AnyValue> gradient(const Backward& node) const;
};

inline constexpr auto sampling =
    operators<GridSample, AffineGrid, DeformConv, RoiAlign, RoiAlignGradient, MaxRoiPool>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::sampling)&);

}  // namespace tenon
