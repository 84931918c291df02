/// The threads and the scratch space of kernel-form bodies.

#include <atomic>

#include <tenon/kit/check.hpp>
#include <tenon/runtime/model.hpp>

#include "../../docs/examples/threaded_kernel.hpp"
#include "support/allocations.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

/// y = x, in one of several faulty ways.
struct Threaded {
  static constexpr auto sig =
      signature({.name = "Threaded", .inputs = {"x: f32[n]"}, .outputs = {"y: f32[n]"}});
  enum class Fault : std::uint8_t { none, order, stale, greedy, nested, negative };
  Fault fault = Fault::none;
  static constexpr auto attrs = fields(
      field("fault", &Threaded::fault, {.choices = "none|order|stale|greedy|nested|negative"}));

  static ScratchSizes scratch(const Ports& ports) {
    return {.shared = 4 * ports.input(0)[0].size(), .per_thread = 4};
  }

  void compute(const auto& x, auto& y, Workspace& workspace) const {
    const std::span<float> copy = workspace.take<float>(x.size());
    if (fault != Fault::stale) std::ranges::copy(x, copy.begin());
    std::atomic<std::size_t> next = 0;
    workspace.parallel_for(x.size(), [&](std::size_t i, ScratchSpace own) {
      if (fault == Fault::greedy) own.take<float>(100);
      if (fault == Fault::nested) workspace.parallel_for(1, [](int /*inner*/) {});
      require(fault != Fault::negative || x(i) >= 0, "element ", i, " is negative");
      float& held = own.take<float>(1)[0] = copy[i];
      y(fault == Fault::order ? next++ : i) = held;
    });
  }
};

Graph one_kernel(const Op& op, const Shape& shape, const Registry& registry = {}) {
  Graph g(registry);
  g.output("y", g.value({g.add_node(op, {g.input<float>("x", shape)})}));
  return g;
}

TEST_CASE("a kernel has threads and scratch space for open sizes, and allocates nothing") {
  Context context(compile(one_kernel(example::Median{}, {"rows", "n"}), {cpu({.threads = 3})}));
  for (const auto& [rows, n] : {std::pair(200, 5), {7, 1001}, {0, 3}}) {
    const Tensors inputs{Tensor::random(DType::f32, {rows, n}, 1)};
    std::vector<float> medians;
    for (std::vector<float> x = inputs[0].to_vector<float>(); !x.empty(); x.resize(x.size() - n)) {
      std::sort(x.end() - n, x.end());
      medians.insert(medians.begin(), x[x.size() - n + n / 2]);
    }
    const Tensors outputs = context.run(inputs);
    CHECK(outputs[0] == floats({rows}, medians));
    const std::int64_t before = allocation_count();
    context.run(inputs, outputs);
    const std::int64_t after = allocation_count();
    CHECK(after == before);
  }
}

TEST_CASE("a kernel runs on the threads of its back end") {
  int jobs = 0;
  const ThreadPool pool = [&](int count, const std::function<void(int)>& work) {
    ++jobs;
    CHECK(count == 4);
    while (count-- > 0) work(count);
  };
  constexpr auto twice =
      cpu_kernel<Threaded>([](const Threaded&, const auto& x, auto& y, Workspace& workspace) {
        workspace.parallel_for(x.size(), [&](std::size_t i) { y(i) = 2 * x(i); });
      });
  const Tensor ones = Tensor::full(DType::f32, {100}, 1);
  const CompileOptions options{cpu({.threads = 4, .pool = pool})};
  CHECK(run(one_kernel(Threaded{}, {100}), {ones}, options)[0] == ones);
  CHECK(run(one_kernel(Threaded{}, {100}, twice), {ones}, options)[0] ==
        Tensor::full(DType::f32, {100}, 2));
  CHECK(jobs == 2);
}

TEST_CASE("a kernel's error is that of its first failing index, on any number of threads") {
  const Tensor x = Tensor::full(DType::f32, {4000}, -1);
  std::fill_n(x.values<float>().begin(), 1999, 1.0F);
  const Graph g = one_kernel(Threaded{Threaded::Fault::negative}, {4000});
  for (const int threads : {1, 2, 5}) {
    Context context(compile(g, {cpu({.threads = threads})}));
    CHECK_ERROR(context.run({x}), "Threaded \"threaded\": element 1999 is negative");
    const Tensor ones = Tensor::full(DType::f32, {4000}, 1);
    CHECK(context.run({ones})[0] == ones);
  }
}

TEST_CASE("a kernel that misuses its workspace is told how") {
  const Tensor x(DType::f32, {8});
  CHECK_ERROR(run(one_kernel(Threaded{Threaded::Fault::greedy}, {8}), {x}),
              "takes 400 bytes of scratch space where 64 are left; raise .per_thread");
  CHECK_ERROR(run(one_kernel(Threaded{Threaded::Fault::nested}, {8}), {x}),
              "calls parallel_for inside parallel_for");
}

TEST_CASE(
    "the checker finds a kernel that depends on the order of its tasks, or on stale scratch") {
  const CheckReport sound = check_operator(Threaded{});
  CHECK_MESSAGE(sound.ok(), to_string(sound));
  CHECK(sound.passed.contains(Law::threads));
  for (const auto fault : {Threaded::Fault::order, Threaded::Fault::stale}) {
    // The other laws would see these faults only by chance, and that of shapes would end the check.
    const CheckReport report = check_operator(Threaded{fault}, {.skip = {Law::shapes}});
    CHECK(std::ranges::count(report.failures, Law::threads, &CheckReport::Failure::law) == 1);
  }
}

}  // namespace
}  // namespace tenon::test
