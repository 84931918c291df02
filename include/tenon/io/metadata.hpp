#pragma once

/// What a model's author says about it, such as its labels or its sample rate.
///
///     for (const auto& [key, value] : metadata_of(load_onnx("model.onnx")).metadata_props) ...
///
/// It is kept among the graph's attributes, so passes carry it along and both formats save it.

#include <tenon/graph/graph.hpp>

namespace tenon {

/// The members have the names of ONNX's fields. Each is empty or 0 if the model does not give it.
struct Metadata {
  /// Keys and values, in the order of the file.
  using Properties = std::vector<std::pair<std::string, std::string>>;

  std::string producer_name{};
  std::string producer_version{};
  std::string domain{};
  std::int64_t model_version = 0;
  std::string doc_string{};
  Properties metadata_props{};

  std::string graph_name{};
  std::string graph_doc_string{};
  Properties graph_metadata_props{};
  /// The descriptions of inputs and outputs, by their names.
  Properties value_doc_strings{};

  friend bool operator==(const Metadata&, const Metadata&) = default;
};

Metadata metadata_of(const Graph& graph);
/// Replaces all of it.
void set_metadata(Graph& graph, const Metadata& metadata);

}  // namespace tenon
