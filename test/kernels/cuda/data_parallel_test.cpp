/// Runs on two processes, with the double of NCCL between them.

#include <tenon/tenon.hpp>
#include <tenon/train/mpi.hpp>

#include "runtime/binding/bind.hpp"
#include "runtime/plans.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

const Mpi& world() {
  static const Mpi mpi;
  return mpi;
}

Graph layers(std::int64_t batch) {
  Graph g;
  const auto parameter = [&](const std::string& name, const Ints& shape) {
    return g.variable<float>(name, Tensor::random(DType::f32, shape, g.size(), 0.3));
  };
  Value<float> x = g.input<float>("x", {batch, 16});
  for (const std::string name : {"first", "second", "third"}) {
    x = g.add(ops::Tanh{}, g.add(ops::Dense{16}, x, parameter(name + "/weights", {16, 16}),
                                 parameter(name + "/bias", {16})));
  }
  g.output("loss", g.add(ops::ReduceMean{.keep_dims = false}, x * x));
  return g;
}

/// About a layer to a bucket.
constexpr passes::DataParallel in_small_buckets{.bucket_bytes = 1024};

TEST_CASE("two GPUs take the steps of one CPU on the joined batch") {
  REQUIRE(world().size() == 2);
  CHECK(world().local_rank() == world().rank());
  const auto step = minimise("loss", Sgd{.rate = 0.1, .momentum = 0.9});
  for (const passes::DataParallel& share : {data_parallel, in_small_buckets}) {
    for (const bool graphs : {false, true}) {
      Context alone(compile(step(layers(8))));
      Context shared(compile((step | share)(layers(4)), {cuda({.graphs = graphs})}));
      CHECK(shared.program().fallbacks().empty());
      for (int turn = 0; turn < 4; ++turn) {
        const Tensor x = Tensor::random(DType::f32, {8, 16}, turn);
        alone.run({x});
        shared.run(
            {Tensor::borrow(DType::f32, {4, 16}, x.data() + world().rank() * x.byte_size() / 2)});
      }
      for (const NamedType& variable : alone.program().variables()) {
        INFO(variable.name);
        check_close({shared.variable(variable.name)}, {alone.variable(variable.name)});
      }
    }
  }
}

TEST_CASE("sums start during the backward pass, are awaited after it, and can be captured") {
  const Program program =
      compile((minimise("loss", Adam{}) | in_small_buckets)(layers(4)), {cuda()});
  std::string order;
  for (const detail::PlanInstruction& each : program.plans().only()->instructions) {
    CHECK(!each.binding->waits);
    if (each.label.starts_with("StartAllReduce")) order += 's';
    if (each.label.starts_with("FinishAllReduce")) order += 'f';
    if (std::ranges::count(each.binding->calls, "matmul") > 0) order += 'm';
  }
  INFO(order);
  CHECK(std::ranges::count(order, 's') >= 3);
  CHECK(order.find('s') < order.rfind('m'));
  CHECK(order.find('f') > order.rfind('m'));
}

TEST_CASE("AllReduce sums every type on the GPU, and leaves its input alone") {
  for (const DType dtype : ops::AllReduce::sig.inputs[0].allowed.members()) {
    Graph g;
    const AnyValue x = g.input("x", {dtype, {3}});
    g.output("sum", g.add(ops::AllReduce{}, x) - x);
    const Tensor own = Tensor::full(dtype, {3}, world().rank() + 1);
    check_close(run(g, {own}, {cuda()}), {Tensor::full(dtype, {3}, 2 - world().rank())}, 0);
  }
}

}  // namespace
}  // namespace tenon::test
