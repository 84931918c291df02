/// Runs on two processes.

#include <tenon/tenon.hpp>
#include <tenon/train/mpi.hpp>

#include "../../docs/examples/fashion_network.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

const Mpi& world() {
  static const Mpi mpi;
  return mpi;
}

/// This process's rows of a tensor.
Tensor share_of(const Tensor& whole) {
  Ints shape = whole.shape();
  shape[0] /= world().size();
  return Tensor::borrow(whole.dtype(), shape,
                        whole.data() + world().rank() * whole.byte_size() / world().size());
}

TEST_CASE("AllReduce and its gradient join the values of all processes") {
  REQUIRE(world().size() == 2);
  for (const DType dtype : ops::AllReduce::sig.inputs[0].allowed.members()) {
    Graph g;
    const AnyValue x = g.input("x", {dtype, {3}});
    const AnyValue sum = g.add(ops::AllReduce{}, x);
    g.output("sum", sum);
    g.output("mean", g.add(ops::AllReduce{.mean = true}, x * 2));
    g.output("gradient", gradients({sum}, {x}, {.heads = {x}})[0]);
    const Tensor three = Tensor::full(dtype, {3}, 3);
    check_close(run(g, {Tensor::full(dtype, {3}, world().rank() + 1)}), {three, three, three}, 0);
  }
}

TEST_CASE("two processes take the steps of one on the joined batch") {
  const Sgd optimiser{.rate = 0.01, .momentum = 0.9};
  const CompileOptions options{cpu({.threads = 1})};
  Context alone(compile(minimise("loss", optimiser)(fashion_network(8)), options));
  Context shared(
      compile((minimise("loss", optimiser) | data_parallel)(fashion_network(4)), options));
  const Tensor initial = alone.variable("conv1/weights");
  for (int step = 0; step < 3; ++step) {
    const Tensor images = Tensor::random(DType::f32, {8, 1, 28, 28}, step);
    const Tensor labels = Tensor::of<std::int32_t>({8}, {step, 9, 2, 7, 4, 4, 0, 1});
    alone.run({images, labels});
    shared.run({share_of(images), share_of(labels)});
  }
  CHECK(alone.variable("conv1/weights") != initial);
  for (const NamedType& variable : alone.program().variables()) {
    INFO(variable.name);
    check_close({shared.variable(variable.name)}, {alone.variable(variable.name)});
  }
}

TEST_CASE("the running statistics of batch norm stay equal on all processes") {
  Graph g;
  const AnyValue x = g.input<double>("x", {2, 1});
  const Tensor one = Tensor::full(DType::f64, {1}, 1);
  const std::vector inputs{x, g.variable("scale", one), g.variable("bias", one),
                           g.variable("mean", one), g.variable("variance", one)};
  g.output("loss", g.value({g.add_node(ops::BatchNorm{.momentum = 0.5F}, inputs)}));
  Context context(compile((minimise("loss", Sgd{}) | data_parallel)(g)));
  context.run({share_of(Tensor::of<double>({4, 1}, {1, 3, 5, 11}))});
  CHECK(context.variable("mean").values<double>()[0] == 3);
}

TEST_CASE("a write that is read again is averaged in time, whatever shares its bucket") {
  Graph g;
  const AnyValue x = g.input<float>("x", {2});
  const AnyValue given = g.variable("given", Tensor(DType::f32, {2}));
  const AnyValue half = g.variable("half", Tensor(DType::f16, {2}));
  const AnyValue wide = g.variable("wide", Tensor(DType::f64, {2}));
  g.add(ops::Assign{}, half, cast(x * 2, DType::f16));
  g.add(ops::Assign{}, wide, cast(x * x, DType::f64));
  g.add(ops::Assign{}, given, x);
  g.output("y", given + x);
  g.add(ops::Assign{}, given, x * 3);
  Context context(compile(data_parallel(g)));
  const float own = world().rank() == 0 ? 1 : 3;
  check_close(context.run({Tensor::full(DType::f32, {2}, own)}),
              {Tensor::full(DType::f32, {2}, own + 2)}, 0);
  check_close({context.variable("given"), context.variable("half"), context.variable("wide")},
              {Tensor::full(DType::f32, {2}, 6), Tensor::full(DType::f16, {2}, 4),
               Tensor::full(DType::f64, {2}, 5)},
              0);
}

}  // namespace
}  // namespace tenon::test
