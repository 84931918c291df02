/// The ONNX operators that interpolate images.

#include <tenon/io/onnx.hpp>

#include "io/onnx/node.hpp"
#include "op/attributes.hpp"
#include "ops/elementwise/formula.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;
using Values = NodeImport::Values;

/// Interpolates between integers as ONNX Runtime does, where ONNX's text is silent: plain linear
/// interpolation drops the fraction, whereas Resize would round it.
Values emit_resize(NodeImport& node, const Resize& op, std::initializer_list<Source> sources) {
  const AnyValue x = node.input(0);
  const bool truncates = is_integer(x.dtype()) && size_of(x.dtype()) <= 4 &&
                         node.get<std::string>("mode", "") == "linear" &&
                         !node.get("antialias", false);
  const AnyValue y = node.emit(op, {truncates ? detail::cast(x, DType::f64) : x}, sources)[0];
  return {detail::cast(y, x.dtype())};
}

/// Also Resize of opset 10. Their texts give no coordinates, so these are ONNX Runtime's.
Values upsample(NodeImport& node) {
  const Resize op{.coordinates = Resize::Coordinates::asymmetric,
                  .rounding = Resize::Rounding::ceil_if_shrinking};
  return emit_resize(node, op, {attribute_or_input("scales", 1), {"mode"}});
}

Values resize(NodeImport& node) {
  if (node.opset() < 11) return upsample(node);
  constexpr std::string_view coordinates = "coordinate_transformation_mode";
  // Other modes have no use for the region, which must not become a reason to compile again.
  const bool crops = node.get<std::string>(coordinates, "") == "tf_crop_and_resize";
  node.optional_input(1);
  return emit_resize(node, {},
                     {{"region", "", crops ? 1 : -1},
                      {"scales", "", 2},
                      {"sizes", "", 3},
                      {"axes"},
                      {"mode"},
                      {"coordinates", coordinates},
                      {"rounding", "nearest_mode"},
                      {"cubic_a", "cubic_coeff_a"},
                      {"exclude_outside"},
                      {"antialias"},
                      {"aspect", "keep_aspect_ratio_policy"},
                      {"outside", "extrapolation_value"}});
}

Values grid_sample(NodeImport& node) {
  auto mode = node.get<std::string>("mode", "linear");
  // These were their names while images had two axes.
  if (mode == "bilinear" || mode == "bicubic") mode.erase(0, 2);
  return node.emit(Op(GridSample{}).with("mode", mode), node.inputs(2),
                   {{"padding", "padding_mode"}, {"align_corners"}});
}

Values affine_grid(NodeImport& node) {
  return node.emit(AffineGrid{}, node.inputs(1), {{"shape", "", 1}, {"align_corners"}});
}

Values deform_conv(NodeImport& node) {
  // The weights imply it.
  node.ignore("kernel_shape");
  return node.emit(DeformConv{}, node.inputs(5),
                   {{"strides"},
                    {"dilations"},
                    {"pads"},
                    {"groups", "group"},
                    {"offset_groups", "offset_group"}});
}

/// Adds an operator on regions, which has no kernel for half types.
Values pool_regions(const Op& op, NodeImport& node, const AnyValue& regions,
                    std::initializer_list<Source> sources) {
  const AnyValue x = node.input(0);
  const DType wide = compute_type(x.dtype());
  const Values ports{detail::cast(x, wide), regions ? detail::cast(regions, wide) : regions};
  return {detail::cast(node.emit(op, ports, sources)[0], x.dtype())};
}

Values roi_align(NodeImport& node) {
  const auto mode = node.get<std::string>("mode", "avg");
  require(mode == "avg" || mode == "max", "mode cannot be ", in_quotes(mode));
  const auto coordinates = node.get<std::string>(
      "coordinate_transformation_mode", node.opset() < 16 ? "output_half_pixel" : "half_pixel");
  require(coordinates == "half_pixel" || coordinates == "output_half_pixel",
          "coordinate_transformation_mode cannot be ", in_quotes(coordinates));
  const RoiAlign op{.half_pixel = coordinates == "half_pixel",
                    .mode = mode == "avg" ? RoiAlign::Mode::average : RoiAlign::Mode::max};
  AnyValue regions;
  if (const AnyValue boxes = node.optional_input(1)) {
    const DType wide = compute_type(boxes.dtype());
    const AnyValue images = node.apply(Unsqueeze{{1}}, {detail::cast(node.input(2), wide)});
    regions = node.apply(Concat{1}, {images, detail::cast(boxes, wide)});
  }
  return pool_regions(op, node, regions,
                      {{"height", "output_height"},
                       {"width", "output_width"},
                       {"scale", "spatial_scale"},
                       {"samples", "sampling_ratio"}});
}

Values max_roi_pool(NodeImport& node) {
  return pool_regions(MaxRoiPool{}, node, node.optional_input(1),
                      {{"sizes", "pooled_shape"}, {"scale", "spatial_scale"}});
}

}  // namespace

std::vector<Mapping> resizing() { return {{"Resize", resize, 10}, {"Upsample", upsample, 7}}; }

std::vector<Mapping> sampling() {
  return {{"GridSample", grid_sample, 16},
          {"AffineGrid", affine_grid, 20},
          {"DeformConv", deform_conv, 19},
          {"RoiAlign", roi_align, 10},
          {"MaxRoiPool", max_roi_pool}};
}

}  // namespace tenon::detail::onnx
