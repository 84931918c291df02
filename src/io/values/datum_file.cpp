#include "io/draft.hpp"
#include "io/file.hpp"
#include "io/npy.hpp"
#include "io/values/datum_proto.hpp"

namespace tenon {
namespace {

bool is_numpy_file(const std::filesystem::path& file) {
  require(detail::has_extension(file, ".npy") || detail::has_extension(file, ".pb"),
          "a tensor file's name must end in .npy or .pb");
  return detail::has_extension(file, ".npy");
}

}  // namespace

Datum load_datum(const std::filesystem::path& file, const DatumType& type) {
  return detail::about_file(file, [&] {
    if (is_numpy_file(file)) return detail::decode_npy_datum(detail::read_file(file));
    detail::onnx::SourceFiles files(file);
    const Datum datum = detail::onnx::decode_datum(detail::read_file(files.own()), type, files);
    files.check_unchanged();
    return datum;
  });
}

void save_datum(const std::filesystem::path& file, const Datum& datum, const DatumType& type) {
  detail::about_file(file, [&] {
    detail::write_file(file, is_numpy_file(file) ? detail::encode_npy_datum(datum)
                                                 : detail::onnx::encode_datum(datum, type));
  });
}

}  // namespace tenon
