#pragma once

#include <tenon/runtime/compile.hpp>

namespace tenon {

/// A graph that runs on inputs of whatever shapes it admits. It compiles a program for each set of
/// shapes, and keeps the most recent ones; they share their weights. Threads may share a model.
class Model {
 public:
  explicit Model(Graph graph, CompileOptions options = {}, int max_programs = 16);

  const std::vector<NamedType>& inputs() const;
  const std::vector<NamedType>& outputs() const;

  /// The program for inputs like these. If a shape inside the graph depends on the values of an
  /// input, the program is for those values alone.
  Program program(const std::vector<Tensor>& inputs) const;

  /// Variables start from their initial values each time. A `Context` keeps them between runs.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace tenon
