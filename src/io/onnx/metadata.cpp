#include "io/onnx/metadata.hpp"

#include <protozero/pbf_writer.hpp>

#include "io/onnx/wire.hpp"

namespace tenon::detail::onnx {
namespace {

/// The numbers of the fields of a `ModelProto`.
struct InModel {
  enum : std::uint8_t {
    producer_name = 2,
    producer_version = 3,
    domain = 4,
    model_version = 5,
    doc_string = 6,
    graph = 7,
    metadata_props = 14
  };
};

/// Those of a `GraphProto`.
struct InGraph {
  enum : std::uint8_t { name = 2, doc_string = 10, input = 11, output = 12, metadata_props = 16 };
};

void add_property(Metadata::Properties& properties, std::string_view key, std::string_view value) {
  properties.emplace_back(key, value);
}

void add_property(Metadata::Properties& properties, std::string_view entry) {
  add_property(properties, bytes_at(entry, 1), bytes_at(entry, 2));
}

void decode_graph_metadata(std::string_view graph, Metadata& metadata) {
  for_each_field(graph, [&](const Field& field) {
    switch (field.number()) {
      case InGraph::name: metadata.graph_name = field.bytes(); break;
      case InGraph::doc_string: metadata.graph_doc_string = field.bytes(); break;
      case InGraph::metadata_props:
        add_property(metadata.graph_metadata_props, field.bytes());
        break;
      case InGraph::input:
      case InGraph::output:
        if (const std::string_view text = bytes_at(field.bytes(), 3); !text.empty()) {
          add_property(metadata.value_doc_strings, bytes_at(field.bytes(), 1), text);
        }
        break;
      default: break;
    }
  });
}

void append_field(std::string& message, unsigned field, const std::string& text) {
  if (!text.empty()) protozero::pbf_writer(message).add_string(field, text);
}

void append_field(std::string& message, unsigned field, const Metadata::Properties& properties) {
  protozero::pbf_writer out(message);
  for (const auto& [key, value] : properties) {
    protozero::pbf_writer entry(out, field);
    entry.add_string(1, key);
    entry.add_string(2, value);
  }
}

}  // namespace

Metadata decode_metadata(std::string_view model) {
  Metadata metadata;
  for_each_field(model, [&](const Field& field) {
    switch (field.number()) {
      case InModel::producer_name: metadata.producer_name = field.bytes(); break;
      case InModel::producer_version: metadata.producer_version = field.bytes(); break;
      case InModel::domain: metadata.domain = field.bytes(); break;
      case InModel::model_version: metadata.model_version = field.integer(); break;
      case InModel::doc_string: metadata.doc_string = field.bytes(); break;
      case InModel::metadata_props: add_property(metadata.metadata_props, field.bytes()); break;
      case InModel::graph: decode_graph_metadata(field.bytes(), metadata); break;
      default: break;
    }
  });
  return metadata;
}

void encode_metadata(const Metadata& metadata, std::string& model, std::string& graph) {
  append_field(model, InModel::producer_name,
               metadata.producer_name.empty() ? "Tenon" : metadata.producer_name);
  append_field(model, InModel::producer_version, metadata.producer_version);
  append_field(model, InModel::domain, metadata.domain);
  if (metadata.model_version != 0) {
    protozero::pbf_writer(model).add_int64(InModel::model_version, metadata.model_version);
  }
  append_field(model, InModel::doc_string, metadata.doc_string);
  append_field(model, InModel::metadata_props, metadata.metadata_props);
  append_field(graph, InGraph::doc_string, metadata.graph_doc_string);
  append_field(graph, InGraph::metadata_props, metadata.graph_metadata_props);
}

}  // namespace tenon::detail::onnx
