#include "gpu.hpp"
#include "kernels/harness.hpp"

namespace tenon {

const Backend& test::gpu() {
  static const Backend backend = cuda({.graphs = true});
  return backend;
}

const Backend& test::gpu_without_cudnn() {
  static const Backend backend = cuda({.cudnn = false});
  return backend;
}

test::Tensors test::run_on_gpu(const Graph& g, const Tensors& inputs,
                               const CompileOptions& options) {
  Context context(compile(g, options));
  // Only a user's CPU kernel may fall back.
  const Graph parts = fold(infer(g));
  std::size_t kernels = 0;
  for (NodeId id = 0; id < parts.size(); ++id) {
    const detail::OpRecord& record = parts[id].op.record();
    kernels += record.compute != nullptr && !record.is_builtin ? 1 : 0;
  }
  CHECK(context.program().fallbacks().size() <= kernels);
  // On zeros, so that nothing that this run leaves behind can pass for a result of the next.
  Tensors zeros;
  for (const Tensor& input : inputs) zeros.emplace_back(input.dtype(), input.shape());
  try {
    context.run(zeros);
  } catch (const Error& error) {
    // Factorisations refuse a matrix of zeros.
    if (std::string_view(error.what()).find("of the batch") == std::string_view::npos) throw;
  }
  context.reset();
  return context.run(inputs);
}

const std::vector<std::shared_ptr<const detail::Engines>>& detail::test::back_ends() {
  const auto borrowed = [](const Backend& backend) {
    return std::shared_ptr<const Engines>(std::shared_ptr<void>(), &backend.engines());
  };
  static const std::vector all{borrowed(tenon::test::gpu()),
                               borrowed(tenon::test::gpu_without_cudnn())};
  return all;
}

}  // namespace tenon
