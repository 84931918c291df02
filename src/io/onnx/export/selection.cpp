/// Writes the operators whose results depend on the values of their inputs in size or in place:
/// selections, regions, random draws and images.

#include "io/onnx/export/counterparts.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;

std::string length_of(GraphWriter& out, const std::string& x) {
  return out.add("Shape", {x}, {{"end", std::int64_t{1}}});
}

/// x with zeros after it on its first axis, up to `length`.
std::string filled_to(GraphWriter& out, const std::string& x, const std::string& length) {
  const std::string missing = out.add("Sub", {length, length_of(out, x)});
  const std::string pads = out.add("Concat", {out.list({0}), missing}, {{"axis", std::int64_t{0}}});
  return out.add("Pad", {x, pads, "", out.list({0})});
}

Names unique(const NodeExport& n) {
  const auto& op = n.op<Unique>();
  return n.out.add_several("Unique", n.inputs, 4, {{"axis", op.axis}, {"sorted", flag(op.sorted)}});
}

Names unique_padded(const NodeExport& n) {
  GraphWriter& out = n.out;
  const Names found =
      out.add_several("Unique", n.inputs, 4,
                      {{"axis", std::int64_t{0}}, {"sorted", flag(n.op<UniquePadded>().sorted)}});
  const std::string rows = length_of(out, n.inputs[0]);
  return {filled_to(out, found[1], rows), found[2], filled_to(out, found[3], rows),
          length_of(out, found[1])};
}

template <class D>
Names suppression(const NodeExport& n) {
  return {
      n.out.add("NonMaxSuppression",
                {n.inputs[0], n.inputs[1], n.argument("limit"),
                 n.argument("max_overlap", DType::f32), n.argument("score_threshold", DType::f32)},
                {{"center_point_box", flag(n.op<D>().centred)}})};
}

Names suppression_padded(const NodeExport& n) {
  const std::string kept = suppression<NonMaxSuppressionPadded>(n)[0];
  return {filled_to(n.out, kept, n.out.list({n.ports.output(0)[0].size()})),
          length_of(n.out, kept)};
}

Names roi_align(const NodeExport& n) {
  const auto& op = n.op<RoiAlign>();
  GraphWriter& out = n.out;
  const Names columns =
      out.add_several("Split", {n.inputs[1], out.list({1, 4})}, 2, {{"axis", std::int64_t{1}}});
  const std::string images = out.cast(out.add("Squeeze", {columns[0], out.list({1})}), DType::i64);
  return {out.add("RoiAlign", {n.inputs[0], columns[1], images},
                  {{"output_height", op.height},
                   {"output_width", op.width},
                   {"spatial_scale", op.scale},
                   {"sampling_ratio", op.samples},
                   {"mode", std::string(op.mode == RoiAlign::Mode::max ? "max" : "avg")},
                   {"coordinate_transformation_mode",
                    std::string(op.half_pixel ? "half_pixel" : "output_half_pixel")}})};
}

Names max_roi_pool(const NodeExport& n) {
  const auto& op = n.op<MaxRoiPool>();
  return {n.out.add("MaxRoiPool", n.inputs,
                    {{"pooled_shape", integer_list(op.sizes)}, {"spatial_scale", op.scale}})};
}

/// Engines draw at least the 24 bits of a float.
Names entropy(const NodeExport& n) {
  const std::string unit = n.out.add("RandomUniform", {}, {{"shape", integer_list({1})}});
  const std::string scalar = n.out.add("Reshape", {unit, n.out.list({})});
  return {n.out.cast(n.out.add("Mul", {scalar, n.out.number(DType::f32, 0x1p32)}), DType::i64)};
}

Names dropout_mask(const NodeExport& n) {
  if (n.op<DropoutMask>().seed >= 0)
    throw Unsupported("ONNX does not say which numbers a seed gives");
  const std::string units =
      n.out.add("RandomUniformLike", {n.inputs[1]}, {{"dtype", n.out.model().code_of(DType::f64)}});
  return {n.out.add("GreaterOrEqual", {units, n.inputs[2]})};
}

Names image_size(const NodeExport& n) {
  return {n.out.add("Shape", {n.out.add("ImageDecoder", n.inputs)}, {{"end", std::int64_t{2}}})};
}

Names decoded_image(const NodeExport& n) {
  constexpr std::array formats{"RGB", "BGR", "Grayscale"};
  const std::string format = formats.at(static_cast<int>(n.op<DecodeImage>().colours));
  return {n.out.add("ImageDecoder", {n.inputs[0]}, {{"pixel_format", format}})};
}

}  // namespace

std::span<const Counterpart> selection_counterparts() {
  using enum DType;
  constexpr DTypeSet distinguishable = type_set({i8, i64, f32, f64});
  static constexpr Counterpart table[] = {
      {&type_tag<Unique>, unique, distinguishable, {}, true},
      {&type_tag<UniquePadded>, unique_padded, distinguishable, {}, true},
      {&type_tag<NonMaxSuppression>,
       suppression<NonMaxSuppression>,
       type_set({f32}),
       {"limit", "max_overlap", "score_threshold"}},
      {&type_tag<NonMaxSuppressionPadded>, suppression_padded, type_set({f32})},
      {&type_tag<RoiAlign>, roi_align},
      {&type_tag<MaxRoiPool>, max_roi_pool},
      {&type_tag<Entropy>, entropy},
      {&type_tag<DropoutMask>, dropout_mask},
      {&type_tag<ImageSize>, image_size},
      {&type_tag<DecodeImage>, decoded_image, all_types, {"size"}}};
  return table;
}

}  // namespace tenon::detail::onnx
