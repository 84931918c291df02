#include <tenon/runtime/model.hpp>

#include "runtime/plans.hpp"

namespace tenon {

/// The contexts that no thread is using. They keep their memory and their bindings.
struct Model::Contexts : detail::Guarded<std::vector<Context>> {};

Model::Model(Graph graph, const CompileOptions& options, int max_programs)
    : Model(detail::prepared_ahead(
          detail::compile_keeping(std::move(graph), options, max_programs))) {}

Model::Model(Program program) : program_(std::move(program)), idle_(std::make_shared<Contexts>()) {}

Program Model::program(const std::vector<Tensor>& inputs) const {
  detail::Plans& plans = program_.plans();
  plans.check(inputs);
  if (plans.only()) return program_;
  return Program(std::make_shared<detail::Plans>(plans.for_inputs(inputs, true), plans.target()));
}

std::vector<Tensor> Model::run(const std::vector<Tensor>& inputs) const {
  const auto is_fixed = [](const NamedType& each) { return each.type.is_static(); };
  if (!std::ranges::all_of(program_.variables(), is_fixed))
    return Context(program(inputs)).run(inputs);

  std::optional<Context> context;
  if (const auto idle = idle_->lock(); !idle->empty()) {
    context = std::move(idle->back());
    idle->pop_back();
  }
  if (context) {
    context->reset();
  } else {
    context.emplace(program_);
  }
  std::vector<Tensor> outputs = context->run(inputs);
  idle_->lock()->push_back(*std::move(context));
  return outputs;
}

NamedTensors Model::run_named(const NamedTensors& inputs) const {
  return detail::by_name(outputs(), run(detail::in_order(this->inputs(), inputs)));
}

}  // namespace tenon
