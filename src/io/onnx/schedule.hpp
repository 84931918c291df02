#pragma once

#include <set>

#include "io/onnx/proto.hpp"

namespace tenon::detail::onnx {

/// The names that a node's subgraphs take from the graphs around them.
std::set<std::string_view> captured_names(const NodeProto& node);

/// The nodes, each after those whose outputs it reads. Exporters do not always sort them.
std::vector<const NodeProto*> schedule(const GraphProto& graph);

}  // namespace tenon::detail::onnx
