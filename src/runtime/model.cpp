#include <tenon/runtime/model.hpp>

#include "runtime/runner.hpp"

namespace tenon {

Model::Model(Graph graph, CompileOptions options, int max_programs)
    : runner_(
          std::make_shared<detail::Runner>(std::move(graph), std::move(options), max_programs)) {}

const std::vector<NamedType>& Model::inputs() const { return runner_->inputs(); }
const std::vector<NamedType>& Model::outputs() const { return runner_->outputs(); }

Program Model::program(const std::vector<Tensor>& inputs) const {
  std::optional<Program> whole = runner_->program(inputs);
  if (!whole) fail("sizes in this model depend on data, so it is not one program; use Model::run");
  return *std::move(whole);
}

std::vector<Tensor> Model::run(const std::vector<Tensor>& inputs) const {
  return runner_->run(inputs);
}

}  // namespace tenon
