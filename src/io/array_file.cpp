#include <tenon/io/array_file.hpp>

#include "io/arrays.hpp"
#include "io/draft.hpp"
#include "io/file.hpp"
#include "io/safetensors.hpp"

namespace tenon {
namespace {

bool is_safetensors(const std::filesystem::path& file) {
  return detail::has_extension(file, ".safetensors");
}

}  // namespace

std::vector<NamedTensor> load_arrays(const std::filesystem::path& file, const Limits& limits) {
  return detail::about_file(file, [&] {
    const detail::InputFile input(file);
    return is_safetensors(file) ? detail::read_safetensors(input, limits)
                                : detail::decode_arrays(detail::read_file(input), limits);
  });
}

ArrayMetadata load_array_metadata(const std::filesystem::path& file) {
  return detail::about_file(file, [&] {
    const detail::InputFile input(file);
    return is_safetensors(file) ? detail::read_safetensors_metadata(input) : ArrayMetadata();
  });
}

void save_arrays(const std::filesystem::path& file, const std::vector<NamedTensor>& arrays,
                 const ArrayMetadata& metadata) {
  detail::about_file(file, [&] {
    require(is_safetensors(file) || metadata.empty(), "only a .safetensors file holds metadata");
    detail::write_file(file, is_safetensors(file) ? detail::encode_safetensors(arrays, metadata)
                                                  : detail::encode_arrays(arrays));
  });
}

}  // namespace tenon
