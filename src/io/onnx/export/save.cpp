/// Puts a model together from its graph, its weights and its metadata, and writes its files.

#include <protozero/pbf_writer.hpp>

#include "io/draft.hpp"
#include "io/file.hpp"
#include "io/onnx/export/writer.hpp"
#include "io/onnx/metadata.hpp"
#include "io/onnx/outline.hpp"
#include "io/onnx/tensor.hpp"

namespace tenon::detail::onnx {
namespace {

namespace fs = std::filesystem;

/// Shape inference cannot read external data, so short tensors stay inside.
constexpr std::int64_t least_outer_bytes = 1024;

/// `x.onnx.data`, then `x.onnx.1.data` and so on.
fs::path data_file(fs::path model, int number) {
  return model += number == 0 ? ".data" : concat(".", number, ".data");
}

/// No file is ever written over: the old model needs its data until it is replaced, and any other
/// file is somebody else's.
fs::path free_data_file(const fs::path& model) {
  std::error_code ignored;
  int number = 0;
  while (fs::exists(fs::symlink_status(data_file(model, number), ignored))) ++number;
  return data_file(model, number);
}

/// The data that an earlier save wrote for the model in this file: the model must refer to it, and
/// it must have one of the names above. Data of another name may well serve other models too.
std::optional<fs::path> own_data_file(const fs::path& model) {
  try {
    const std::vector<fs::path> used = external_files(model);
    if (used.size() != 1 || used[0].parent_path() != model.parent_path()) return std::nullopt;
    const std::string name = used[0].filename().string();
    const std::string prefix = model.filename().string();
    const bool is_numbered =
        name.starts_with(prefix) && name.ends_with(".data") &&
        name.find_first_not_of(".0123456789", prefix.size()) == name.rfind('.') + 1;
    return is_numbered ? std::optional(used[0]) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void write_with_data(const fs::path& file, std::string_view model, const fs::path& data_path,
                     std::string_view data, const SaveOptions& options) {
  const std::optional<fs::path> old_data = own_data_file(file);
  Draft model_draft(file, model);
  Draft data_draft =
      about_file(data_path, [&] { return Draft(data_path, data, old_data.value_or(file)); });

  const DeferredInterrupts deferred;
  std::error_code ignored;
  try {
    about_file(data_path, [&] { data_draft.commit(); });
    model_draft.commit();
  } catch (const Error&) {
    if (data_draft.is_committed() && !model_draft.is_committed()) fs::remove(data_path, ignored);
    throw;
  }
  // The old data may have been missing, in which case the new has taken its name.
  if (old_data && *old_data != data_path && !is_one_of(*old_data, options.keep)) {
    fs::remove(*old_data, ignored);
  }
}

std::string encode_opset(std::string_view domain, std::int64_t version) {
  enum : std::uint8_t { domain_field = 1, version_field = 2 };
  std::string opset;
  if (!domain.empty()) protozero::pbf_writer(opset).add_string(domain_field, std::string(domain));
  protozero::pbf_writer(opset).add_int64(version_field, version);
  return opset;
}

}  // namespace

void ModelWriter::save(const fs::path& file, GraphMessage graph, const Metadata& metadata,
                       const SaveOptions& options, std::int64_t most_inner_bytes) const {
  enum : std::uint8_t { ir_version = 1, graph_field = 7, opset_import = 8 };
  enum : std::uint8_t { initializer = 5 };
  std::int64_t total = 0;
  for (const auto& [name, value] : initialisers_) total += value.byte_size();
  // If the file is a link, the data belongs beside the model that it leads to.
  const fs::path target = link_chain(file).back();
  const fs::path data_path = free_data_file(target);
  ExternalData outer{data_path.filename().string()};
  for (const auto& [name, value] : initialisers_) {
    const bool is_outer = total > most_inner_bytes && value.byte_size() >= least_outer_bytes;
    protozero::pbf_writer(graph.bytes)
        .add_message(initializer, encode_tensor(value, name, is_outer ? &outer : nullptr));
  }

  std::string model;
  // The version of the format that came with each opset, from 21 on.
  protozero::pbf_writer(model).add_int64(ir_version,
                                         std::array{10, 10, 11, 12, 13, 13}.at(opset_ - 21));
  encode_metadata(metadata, model, graph.bytes);
  model.reserve(model.size() + graph.bytes.size() + 64);
  protozero::pbf_writer(model).add_message(graph_field, graph.bytes);
  protozero::pbf_writer(model).add_message(opset_import, encode_opset("", opset_));
  for (const std::string& domain : domains_) {
    const std::int64_t version = domain == "ai.onnx.ml" ? 5 : 1;
    protozero::pbf_writer(model).add_message(opset_import, encode_opset(domain, version));
  }

  if (outer.bytes.empty()) return write_file(file, model);
  write_with_data(target, model, data_path, outer.bytes, options);
}

}  // namespace tenon::detail::onnx
