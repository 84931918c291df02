/// ONNX's ImageDecoder.

#include <tenon/io/onnx.hpp>

#include "io/onnx/node.hpp"
#include "op/attributes.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;
using Values = NodeImport::Values;

Values image_decoder(NodeImport& node) {
  using enum DecodeImage::Colours;
  const auto format = node.get<std::string>("pixel_format", "RGB");
  const auto colours = format == "BGR" ? bgr : format == "Grayscale" ? grey : rgb;
  require(colours != rgb || format == "RGB", "pixel_format cannot be ", in_quotes(format));
  const AnyValue file = node.input(0);
  node.check_all_read();
  if (!can_decode_images()) throw Unsupported("it needs the Leptonica library to be installed");
  const Values image = node.emit(Op(DecodeImage{.colours = colours}).deferring("size"),
                                 {file, node.apply(ImageSize{}, {file})});
  node.graph().refine(image[0].entry(), {{}, {Dim(), Dim(), colours == grey ? 1 : 3}});
  return image;
}

}  // namespace

std::vector<Mapping> images() { return {{"ImageDecoder", image_decoder, 20}}; }

}  // namespace tenon::detail::onnx
