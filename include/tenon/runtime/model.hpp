#pragma once

/// The simplest way to run a graph:
///
///     const Model model(load_onnx("model.onnx"));
///     std::vector<Tensor> outputs = model.run(inputs);

#include <tenon/runtime/compile.hpp>

namespace tenon {

namespace detail {
class Runner;
}

/// A graph that runs on inputs of whatever shapes it admits. It compiles a program for each set of
/// shapes, and keeps the most recent ones; they share their weights. Threads may share a model.
///
/// Where sizes depend on data, as after `NonZero`, the graph is cut, and each segment has programs
/// of its own. `max_programs` then bounds those of each.
class Model {
 public:
  static constexpr int default_max_programs = 16;

  explicit Model(Graph graph, CompileOptions options = {}, int max_programs = default_max_programs);

  const std::vector<NamedType>& inputs() const;
  const std::vector<NamedType>& outputs() const;

  /// Returns the program for inputs like these. If a shape inside the graph depends on a list of
  /// sizes among the inputs, the program is for those values alone. Throws if the graph has to be
  /// cut.
  Program program(const std::vector<Tensor>& inputs) const;

  /// Variables start from their initial values each time. A `Context` keeps them between runs.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs) const;

 private:
  std::shared_ptr<detail::Runner> runner_;
};

}  // namespace tenon
