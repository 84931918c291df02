#include <tenon/ops/builtins.hpp>
#include <tenon/train/training.hpp>

#include "gpu.hpp"
#include "pass/fold.hpp"
#include "support/setting.hpp"
#include "support/sky_golden.hpp"

namespace tenon::test {
namespace {

using namespace ops;

Graph classifier() {
  Graph g;
  const auto parameter = [&](const Ints& shape) {
    return g.variable<float>("p" + std::to_string(g.size()),
                             Tensor::random(DType::f32, shape, g.size(), 0.3));
  };
  const Conv padded{.pads = {1, 1, 1, 1}};
  const auto variance = g.variable<float>("variance", Tensor::full(DType::f32, {8}, 1));
  Value<float> x = g.add(padded, g.input<float>("images", {6, 3, 12, 12}), parameter({8, 3, 3, 3}));
  x = g.add(Relu{},
            g.add(BatchNorm{}, x, parameter({8}), parameter({8}), parameter({8}), variance));
  x = g.add(MaxPool{.kernel = {2, 2}, .strides = {2, 2}}, x);
  x = g.add(Tanh{}, g.add(Conv{.strides = {2, 2}, .groups = 2}, x, parameter({6, 4, 2, 2}),
                          parameter({6})));
  const AnyValue dropped = g.value({g.add_node(Dropout{}, {x})});
  const AnyValue scores = g.add(Dense{4}, dropped, parameter({4, 54}), parameter({4}));
  const auto labels = g.input<std::int32_t>("labels", {6});
  g.output("loss",
           g.add(ReduceMean{.keep_dims = false}, g.add(SoftmaxCrossEntropy{}, scores, labels)));
  return g;
}

Tensors variables_of(const Context& context) {
  Tensors values;
  for (const NamedType& each : context.program().variables())
    values.push_back(context.variable(each.name));
  return values;
}

TEST_CASE("training steps change every variable as they do on the CPU") {
  const Tensors inputs = random_inputs(classifier());
  for (const Optimiser& optimiser : {Optimiser(Sgd{.momentum = 0.9}), Optimiser(Adam{})}) {
    const Graph step = minimise("loss", optimiser)(classifier());
    for (const Backend& backend : {gpu(), gpu_without_cudnn()}) {
      INFO(to_string(backend));
      Context reference(compile(step, {cpu({1, Isa::portable}), false}));
      Context context(compile(step, {backend}));
      CHECK(context.program().fallbacks().empty());
      // The rate changes once the step is being replayed.
      for (const double rate : {0.01, 0.01, 0.002, 0.02}) {
        for (Context* each : {&reference, &context})
          each->set_variable(learning_rate_variable, Tensor::scalar(rate));
        check_close(context.run(inputs), reference.run(inputs));
      }
      check_close(variables_of(context), variables_of(reference));
    }
  }
}

// Its products of complex matrices have more live values than a thread has registers.
TEST_CASE("the sky model gives the golden values in every combination of types") {
  const Setting spills("TENON_DOUBLE_ALLOWS_SPILLS", "1");
  check_golden_sky<double, c128>(gpu(), 1e-9);
  check_golden_sky<double, c64>(gpu(), 1e-6);
  check_golden_sky<float, c128>(gpu(), 1e-4);
  check_golden_sky<float, c64>(gpu(), 1e-4);
}

TEST_CASE("the sky model's gradients equal the CPU's, whole and in tiles") {
  const Setting spills("TENON_DOUBLE_ALLOWS_SPILLS", "1");
  sky::Observation<Tensor> observed = sky::simulate({11, 3, 5, 4});
  observed.data = Tensor::random(DType::c128, observed.data.shape(), 9);
  Graph g;
  g.output("chi2", sky::chi_squared(sky::inputs_for(g, observed)));
  g = gradient({.with_respect_to = {"lm", "stokes", "gains"}})(g);
  const Graph parts = detail::fold_with(nullptr, g, nullptr, detail::LoopPrograms::expand);
  const Graph tiled = passes::Tile{3000, 1500}(merge_duplicates(fold(parts)));
  REQUIRE(outline(tiled).find("Tiled") != std::string::npos);
  const Tensors expected = run_reference(g, observed.all());
  for (const Graph& each : {g, tiled})
    check_close(run_on_gpu(each, observed.all()), expected, 1e-10);
}

}  // namespace
}  // namespace tenon::test
