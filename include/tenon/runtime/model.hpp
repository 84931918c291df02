#pragma once

/// The simplest way to run a graph:
///
///     const Model model(load_onnx("model.onnx"));
///     std::vector<Tensor> outputs = model.run(inputs);

#include <tenon/runtime/compile.hpp>

namespace tenon {

/// A program with the contexts to run it in, so that threads may share it.
class Model {
 public:
  static constexpr int default_max_programs = 16;

  /// If the graph has open sizes, it keeps the `max_programs` most recent plans. They share their
  /// weights.
  explicit Model(Graph graph, const CompileOptions& options = {},
                 int max_programs = default_max_programs);
  /// For a program that is ready, such as one from `load_plan`.
  explicit Model(Program program);

  const std::vector<NamedType>& inputs() const { return program_.inputs(); }
  const std::vector<NamedType>& outputs() const { return program_.outputs(); }

  /// Returns the program that `run` uses.
  const Program& program() const { return program_; }
  /// Returns a program for just the shapes of these inputs.
  Program program(const std::vector<Tensor>& inputs) const;

  /// Variables start from their initial values each time. A `Context` keeps them between runs.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs) const;
  NamedTensors run_named(const NamedTensors& inputs) const;

 private:
  struct Contexts;

  Program program_;
  std::shared_ptr<Contexts> idle_;
};

}  // namespace tenon
