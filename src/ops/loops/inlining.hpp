#pragma once

#include <variant>

#include <tenon/op/traced.hpp>

#include "ops/loops/loops.hpp"

namespace tenon::detail::loops {

Shape without_units(const Shape& shape);

/// True if an element of the node's output can be written as an expression in its inputs' elements:
/// for formulas, reductions, and what only transposes, broadcasts or adds axes of size 1.
bool is_expression(const Graph& graph, NodeId id);
/// The same of the first output of a LoopProgram node that has only that.
bool is_expression(const Program& program);
/// Whether such an expression is a reduction.
bool is_reduction(const Graph& graph, NodeId id);

/// The number of steps, if the node is a Loop with a fixed number whose body is all expressions.
std::optional<Size> steps_as_scan(const Graph& graph, NodeId id);

/// Builds one loop program from several nodes.
class Inliner {
 public:
  /// What the program reads: a value of the graph, or a constant of a subgraph.
  using Source = std::variant<Entry, Tensor>;

  /// `is_inlined` marks the nodes that are computed where they are read.
  Inliner(const Graph& graph, const std::vector<bool>& is_inlined)
      : graph_(graph), is_inlined_(is_inlined) {}

  /// Makes these outputs of the node those of the program.
  void compute(NodeId id, const std::vector<int>& outputs);

  Program program;
  std::vector<Size> sizes;
  std::vector<Source> sources;

 private:
  /// The arrays of a tensor's real part and, if it has one, its imaginary part.
  using Parts = std::vector<int>;
  /// A tensor in memory. Its elements are at `prefix` and then their own position.
  struct Stored {
    Parts parts;
    Ids prefix{};
  };
  /// The graph itself, or the body of one of its loops.
  struct Frame {
    const Graph& graph;
    std::map<Entry, Stored> stored{};
    std::map<std::pair<Entry, Ids>, Traced> elements{};
  };
  class Import;

  Ids sizes_of(const Shape& shape);
  /// Tensors get the same axes where their shapes start alike, and so share loops.
  Ids axes_over(const Shape& shape);
  Parts add_arrays(const std::string& name, DType dtype, const Ids& shape, Array::Role role,
                   int port);
  void set(Stage& stage, const Stored& target, const Ids& position, const Traced& value,
           const Ids& axes);

  const Stored& stored(Frame& frame, Entry entry);
  Traced read(const Stored& tensor, const Ids& position);
  Traced element(Frame& frame, Entry entry, const Ids& position);
  Traced expression(Frame& frame, NodeId id, const Ids& position);
  Traced reduction(Frame& frame, NodeId id, const Ids& position);
  void compute_scan(NodeId id, const std::map<int, Stored>& outputs);

  const Graph& graph_;
  const std::vector<bool>& is_inlined_;
  Frame outer_{graph_};
  std::map<std::pair<int, Id>, Id> shared_axes_;
};

}  // namespace tenon::detail::loops
