#pragma once

/// Optimises a model, and prints the functions that run it.

#include <tenon/io/cpp.hpp>
#include <tenon/runtime/program.hpp>

#include "io/cpp/nodes.hpp"

namespace tenon::detail::cpp {

/// Its body defines `start(state)`, and `run(ports, frames, state, arena)`. The ports are the
/// inputs and then the outputs. Only a stream reads `frames`.
struct PrintedModel {
  PrintedModel(Graph graph, const CppOptions& options);

  Code code;
  /// A stream's have the sizes of a whole block.
  std::vector<NamedType> ports;
  std::size_t input_count;
  /// For each port of a stream, its axis along the signal, or -1.
  std::vector<int> axes;
  /// In steps, and 0 unless it is a stream.
  std::int64_t block = 0;
  std::int64_t stride = 0;
  std::int64_t state_bytes = alignment;
  std::int64_t arena_bytes = alignment;

 private:
  void print_function(const std::string& name, Graph graph);
  void print_stream(Graph graph, const CppOptions& options);
  Address place_of_variable(const Node& variable);

  /// By name.
  std::map<std::string, Address> variables_;
  /// What gives the variables their first values, other than zeros.
  Source initialisation_;
};

}  // namespace tenon::detail::cpp
