#pragma once

#include <tenon/ops/control.hpp>

#include "io/onnx/node.hpp"

namespace tenon::detail::onnx {

/// An ONNX Loop whose body has been imported.
struct ImportedLoop {
  /// Either may be empty.
  AnyValue limit;
  AnyValue condition;
  NodeImport::Values carried{};
  NodeImport::Values captured{};
  /// It takes the iteration's number, the condition, and then those two lists.
  Subgraph body{};
  /// As in `ops::Loop`.
  int joined = 0;
  /// Whether the body takes each of its first two inputs as a vector of one, and not a scalar.
  std::array<bool, 2> takes_vector{};

  /// Sets `takes_vector` from the body's declarations.
  void read_controls(const GraphProto& proto);

  ops::Loop op() const;
  NodeImport::Values inputs(Graph& graph) const;
};

}  // namespace tenon::detail::onnx
