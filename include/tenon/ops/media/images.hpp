#pragma once

/// Decoding of image files that a model is given as bytes: BMP, JPEG, JPEG 2000, PNG, PNM, TIFF and
/// WebP. The Leptonica library does that. It is opened on first use, so building does not need it.

#include <tenon/graph/graph.hpp>

namespace tenon {
namespace ops {

struct ImageSize {
  static constexpr auto sig =
      signature({.name = "ImageSize",
                 .inputs = {"file: u8[bytes]"},
                 .outputs = {"size: i64[2]"},
                 .doc = "The height and the width of an encoded image, or zeros if it is none."});

  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs);
};

struct DecodeImage {
  static constexpr auto sig = signature({.name = "DecodeImage",
                                         .inputs = {"file: u8[bytes]"},
                                         .outputs = {"image: u8[height, width, channels]"},
                                         .doc = "The pixels of an encoded image."});
  enum class Colours : std::uint8_t { rgb, bgr, grey };
  Ints size{0, 0};
  Colours colours = Colours::rgb;
  static constexpr auto attrs =
      fields(field("size", &DecodeImage::size, {.min = 0, .doc = "As ImageSize gives it."}),
             field("colours", &DecodeImage::colours, {.choices = "rgb|bgr|grey"}));

  void infer(Inference& types) const;
  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs);
};

inline constexpr auto images = operators<ImageSize, DecodeImage>;

}  // namespace ops

/// Whether the library that decodes images is installed.
bool can_decode_images();

extern template detail::Records detail::records(decltype(ops::images)&);

}  // namespace tenon
