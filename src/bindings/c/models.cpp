/// The C API's back ends and models.

#include "bindings/c/errors.hpp"
#include "bindings/c/handles.hpp"
#include "bindings/c/options.hpp"

namespace tenon::bindings {
namespace {

tenon_backend cpu_backend(OptionReader& options) {
  CpuOptions chosen;
  options.read("threads", chosen.threads);
  options.read("winograd", chosen.winograd);
  options.read("dot_products", chosen.dot_products);
  options.read("round_activations", chosen.round_activations);
  for (const std::string& name : options.list("isa")) {
    const std::vector<Isa> all = supported_isas();
    const auto found = std::ranges::find(all, name, [](Isa isa) { return to_string(isa); });
    require(found != all.end(), "this processor has no instruction set ", detail::in_quotes(name),
            "; it has ", detail::join(all, ", "));
    chosen.isa = *found;
  }
  options.finish();
  return {cpu(chosen)};
}

tenon_backend cuda_backend(OptionReader& options) {
  CudaOptions chosen;
  options.read("gpu", chosen.device);
  options.read("tf32", chosen.tf32);
  options.read("cudnn", chosen.cudnn);
  options.read("graphs", chosen.graphs);
  options.finish();
  return {cuda(chosen), chosen.device};
}

tenon_model model_of(Graph graph, const tenon_backend* backend, const tenon_options* options) {
  const tenon_backend target = backend != nullptr ? *backend : tenon_backend{cpu()};
  CompileOptions chosen{target.backend};
  OptionReader reader(options);
  reader.read("optimise", chosen.optimise);
  chosen.bounds = reader.integers_under("bound.");
  reader.finish();
  return {Runner(compile(std::move(graph), chosen)), target.gpu};
}

std::vector<Tensor> inputs_of(const tenon_model& model, const tenon_tensor* views,
                              const char* const* names, std::size_t count, const Borrow& borrow) {
  std::vector<Tensor> tensors;
  borrow_all("input", model.runner.program().inputs(), views, names, count, borrow, tensors);
  return tensors;
}

std::vector<Tensor> outputs_of(const tenon_model& model, const tenon_tensor* views,
                               std::size_t count, const Borrow& borrow) {
  std::vector<Tensor> tensors;
  borrow_all("output", model.runner.program().outputs(), views, nullptr, count, borrow, tensors);
  return tensors;
}

}  // namespace
}  // namespace tenon::bindings

using namespace tenon;
using namespace tenon::bindings;

tenon_error* tenon_backend_create(const tenon_options* options, tenon_backend** backend) {
  return created(backend, [&] {
    OptionReader reader(options);
    std::string device = "cpu";
    reader.read("device", device);
    require(device == "cpu" || device == "cuda", "the device must be cpu or cuda, not ",
            detail::in_quotes(device));
    return device == "cpu" ? cpu_backend(reader) : cuda_backend(reader);
  });
}

void tenon_backend_release(tenon_backend* backend) { delete backend; }

tenon_error* tenon_model_create(const tenon_graph* graph, const tenon_backend* backend,
                                const tenon_options* options, tenon_model** model) {
  return created(model, [&] { return model_of(given(graph, "graph").graph, backend, options); });
}

tenon_error* tenon_model_create_taking(tenon_graph* graph, const tenon_backend* backend,
                                       const tenon_options* options, tenon_model** model) {
  return created(model, [&] {
    return model_of(std::exchange(given(graph, "graph").graph, Graph()), backend, options);
  });
}

tenon_error* tenon_model_load(const char* plan, const tenon_backend* backend, tenon_model** model) {
  return created(model, [&] {
    const Backend host = backend != nullptr ? backend->backend : cpu();
    return tenon_model{Runner(load_plan(given_text(plan, "plan"), host, library().all)), {}};
  });
}

tenon_error* tenon_model_inputs(const tenon_model* model, const tenon_port** ports, size_t* count) {
  return caught([&] { given(model, "model").inputs.show(ports, count); });
}

tenon_error* tenon_model_outputs(const tenon_model* model, const tenon_port** ports,
                                 size_t* count) {
  return caught([&] { given(model, "model").outputs.show(ports, count); });
}

tenon_error* tenon_model_plan_count(const tenon_model* model, int* count) {
  return caught(
      [&] { given(count, "count") = given(model, "model").runner.program().plan_count(); });
}

tenon_error* tenon_model_run(const tenon_model* model, const tenon_tensor* inputs,
                             const char* const* names, size_t input_count, tenon_result** results,
                             size_t output_count) {
  return caught([&] {
    const Results places(results, output_count);
    places.expect(given(model, "model").runner.program().outputs());
    places.fill(model->runner.run(inputs_of(*model, inputs, names, input_count, host_input)));
  });
}

tenon_error* tenon_model_infer(const tenon_model* model, const tenon_tensor* inputs,
                               const char* const* names, size_t input_count, tenon_result** results,
                               size_t output_count) {
  return caught([&] {
    const Results places(results, output_count);
    places.expect(given(model, "model").runner.program().outputs());
    places.fill(model->runner.infer(inputs_of(*model, inputs, names, input_count, type_alone)));
  });
}

tenon_error* tenon_model_run_into(const tenon_model* model, const tenon_tensor* inputs,
                                  const char* const* names, size_t input_count,
                                  const tenon_tensor* outputs, size_t output_count) {
  return caught([&] {
    const auto tensors = inputs_of(given(model, "model"), inputs, names, input_count, host_input);
    model->runner.run(tensors, outputs_of(*model, outputs, output_count, host_output));
  });
}

tenon_error* tenon_model_enqueue(const tenon_model* model, const tenon_tensor* inputs,
                                 const char* const* names, size_t input_count,
                                 const tenon_tensor* outputs, size_t output_count, void* stream) {
  return caught([&] {
    const std::optional<int> gpu = given(model, "model").gpu;
    if (!gpu) fail("this model is for the CPU, so its tensors must be in the host's memory");
    const Borrow borrow = [id = *gpu](const tenon_tensor& view) { return on_gpu(view, id); };
    const auto tensors = inputs_of(*model, inputs, names, input_count, borrow);
    model->runner.enqueue(tensors, outputs_of(*model, outputs, output_count, borrow), stream);
  });
}

tenon_error* tenon_model_wait(const tenon_model* model) {
  return caught([&] { given(model, "model").runner.wait(); });
}

void tenon_model_release(tenon_model* model) { delete model; }
