#include <tenon/io/tensor_file.hpp>

#include "io/draft.hpp"
#include "io/file.hpp"
#include "io/npy.hpp"
#include "io/onnx/tensor.hpp"

namespace tenon {
namespace {

bool is_npy(const std::filesystem::path& file) {
  require(detail::has_extension(file, ".npy") || detail::has_extension(file, ".pb"),
          "a tensor file's name must end in .npy or .pb");
  return detail::has_extension(file, ".npy");
}

}  // namespace

Tensor load_tensor(const std::filesystem::path& file) {
  return detail::about_file(file, [&] {
    if (is_npy(file)) return detail::decode_npy(detail::read_file(file));
    detail::onnx::SourceFiles files(file);
    const Tensor tensor = detail::onnx::decode_tensor(detail::read_file(files.own()), files);
    files.check_unchanged();
    return tensor;
  });
}

void save_tensor(const std::filesystem::path& file, const Tensor& tensor) {
  detail::about_file(file, [&] {
    require(static_cast<bool>(tensor), "there is no tensor to save");
    detail::write_file(
        file, is_npy(file) ? detail::encode_npy(tensor) : detail::onnx::encode_tensor(tensor));
  });
}

}  // namespace tenon
