#include "portable/workers.hpp"

#include <atomic>
#include <thread>

#include "harness.hpp"
#include "portable/cores.hpp"

namespace tenon::detail::test {
namespace {

using kernels::Workers;

bool runs_each_task_once(const Workers& workers) {
  for (int tasks = 0; tasks < 300; ++tasks) {
    std::vector<int> runs(tasks);
    workers.parallel_for(tasks, [&](std::int64_t task, int) { ++runs[task]; });
    if (std::ranges::count(runs, 1) != tasks) return false;
  }
  return true;
}

TEST_CASE("each task runs once, even when two callers share a pool") {
  const Workers workers(3);
  bool other_passed = false;
  std::thread other([&] { other_passed = runs_each_task_once(workers); });
  CHECK(runs_each_task_once(workers));
  other.join();
  CHECK(other_passed);
}

TEST_CASE("a sleeping helper wakes, and takes over the tasks of a stalled worker") {
  const Workers workers(2);
  std::this_thread::sleep_for(std::chrono::milliseconds(5));
  std::atomic<int> by_helper = 0;
  workers.parallel_for(10, [&](std::int64_t, int worker) {
    if (worker == 1) ++by_helper;
    while (worker == 0 && by_helper < 9) std::this_thread::yield();
  });
  CHECK(by_helper >= 9);
}

TEST_CASE("a helper's exception reaches the caller and leaves the pool usable") {
  const Workers workers(2);
  std::atomic<bool> thrown = false;
  const auto task = [&](std::int64_t, int worker) {
    while (worker == 0 && !thrown) std::this_thread::yield();
    thrown = true;
    require(worker == 0, "from the helper");
  };
  CHECK_THROWS_WITH_AS(workers.parallel_for(2, task), "from the helper", Error);
  CHECK(runs_each_task_once(workers));
}

TEST_CASE("rounding does not depend on the number of threads") {
  Memory memory;
  const auto random = [&](const Ints& shape) {
    return memory.variable(Tensor::random(DType::f32, shape, product(shape)));
  };
  const auto check = [&](const auto& call) {
    for (const Isa isa : supported_isas()) {
      memory.run(*cpu_engines(isa, 1), call);
      const Tensor alone = memory[call.y].clone();
      memory.run(*cpu_engines(isa, 3), call);
      CHECK(first_difference(memory[call.y], alone) == -1);
    }
  };
  check(MatMulCall{random({50, 700}), random({700, 150}), random({50, 150})});
  check(ReduceCall{ReduceCall::Kind::sum, random({1, 9000, 20}), random({1, 20})});
  check(ConvWeightsCall{random({9, 1, 22, 22, 24}),
                        random({9, 1, 20, 20, 20}),
                        random({20, 1, 3, 3, 24}),
                        {.taps = {1, 3, 3}}});
}

// Threads share out rows in blocks of different heights, which take different loops.
TEST_CASE("a row of a deep product rounds alike in a short tile and in a tall one") {
  constexpr std::int64_t columns = 64;
  for (const std::int64_t depth : {128, 768, 3072, 34 * 256}) {
    CAPTURE(depth);
    Memory memory;
    const Operand a = memory.variable(Tensor::random(DType::f32, {17, depth}, 1));
    const Operand b = Memory::constant(Tensor::random(DType::f32, {depth, columns}, 2));
    Operand top = a;
    top.shape[0] = 4;
    const MatMulCall all{a, b, memory.output(DType::f32, {17, columns})};
    const MatMulCall few{top, b, memory.output(DType::f32, {4, columns})};
    for (const Isa isa : supported_isas()) {
      memory.run(*cpu_engines(isa, 1), all);
      memory.run(*cpu_engines(isa, 1), few);
      CHECK(std::ranges::equal(memory[few.y].values<float>(),
                               memory[all.y].values<float>().first(4 * columns)));
    }
  }
}

TEST_CASE("a back end describes itself, and refuses what cannot run") {
  CHECK(cpu_engines(Isa::portable, 2)->description() == "cpu, portable, 2 threads");
  CHECK(available_cores() >= 1);
  CHECK_THROWS_AS(cpu_engines(Isa::portable, 0), Error);
  const Isa foreign = supported_isas().back() == Isa::neon ? Isa::avx2 : Isa::neon;
  CHECK_THROWS_AS(cpu_engines(foreign, 1), Error);
}

}  // namespace
}  // namespace tenon::detail::test
