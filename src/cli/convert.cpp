#include <tenon/io/graph_file.hpp>
#include <tenon/io/onnx.hpp>
#include <tenon/io/tensor_file.hpp>

#include "cli/setup.hpp"
#include "io/file.hpp"

namespace tenon::cli {

int convert(const Arguments& arguments) {
  using detail::has_extension;
  if (has_extension(arguments.model, ".npy") || has_extension(arguments.model, ".pb")) {
    save_tensor(arguments.out, load_tensor(arguments.model));
    return 0;
  }
  const bool is_onnx = has_extension(arguments.out, ".onnx");
  require(is_onnx || has_extension(arguments.out, ".json"), arguments.out.string(),
          ": a model can only be written as .json or .onnx");
  (is_onnx ? save_onnx : save_graph)(load_model(arguments), arguments.out);
  return 0;
}

}  // namespace tenon::cli
