#include <tenon/io/tensor_file.hpp>

#include "io/file.hpp"
#include "io/npy.hpp"
#include "io/onnx/tensor.hpp"

namespace tenon {
namespace {

bool is_npy(const std::filesystem::path& file) {
  require(file.extension() == ".npy" || file.extension() == ".pb",
          "a tensor file's name must end in .npy or .pb");
  return file.extension() == ".npy";
}

}  // namespace

Tensor load_tensor(const std::filesystem::path& file) {
  return detail::about_file(file, [&] {
    const std::string bytes = detail::read_file(file);
    return is_npy(file) ? detail::decode_npy(bytes) : detail::onnx::decode_tensor(bytes, file);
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
