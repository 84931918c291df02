#pragma once

#include <tenon/io/metadata.hpp>

namespace tenon::detail {

/// Calls `visit(name, member)` for each member of a `Metadata`, which may be `const`.
template <class Visit>
void for_each_member(auto& metadata, const Visit& visit) {
  visit("producer_name", metadata.producer_name);
  visit("producer_version", metadata.producer_version);
  visit("domain", metadata.domain);
  visit("model_version", metadata.model_version);
  visit("doc_string", metadata.doc_string);
  visit("metadata_props", metadata.metadata_props);
  visit("graph_name", metadata.graph_name);
  visit("graph_doc_string", metadata.graph_doc_string);
  visit("graph_metadata_props", metadata.graph_metadata_props);
  visit("value_doc_strings", metadata.value_doc_strings);
}

}  // namespace tenon::detail
