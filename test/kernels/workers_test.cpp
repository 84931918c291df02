#include "portable/workers.hpp"

#include <atomic>
#include <latch>
#include <numeric>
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

TEST_CASE("branches run at once, and a thread without one helps with the loops of another") {
  const Workers workers(3);
  std::latch both(2);
  std::latch helped(2);
  std::atomic<int> ended = 0;
  workers.side_by_side(2, [&](std::int64_t branch) {
    both.arrive_and_wait();
    if (branch == 1) workers.parallel_for(2, [&](std::int64_t, int) { helped.arrive_and_wait(); });
    ++ended;
  });
  CHECK(ended == 2);
}

TEST_CASE("in branches each task runs once, on a worker of its own, and errors reach the caller") {
  for (const int threads : {1, 2, 5, 20}) {
    const Workers workers(threads);
    std::atomic<int> passed = 0;
    workers.side_by_side(Workers::most_branches, [&](std::int64_t) {
      std::vector<int> by_worker(threads);
      workers.parallel_for(1000, [&](std::int64_t, int worker) {
        workers.parallel_for(2, [&](std::int64_t, int) { ++by_worker.at(worker); });
      });
      if (std::reduce(by_worker.begin(), by_worker.end()) == 2000 && runs_each_task_once(workers))
        ++passed;
    });
    CHECK(passed == Workers::most_branches);
    const auto fails = [&](std::int64_t branch) {
      workers.parallel_for(9,
                           [&](std::int64_t task, int) { require(branch * task != 16, "late"); });
    };
    CHECK_THROWS_WITH(workers.side_by_side(3, fails), "late");
    CHECK(runs_each_task_once(workers));
  }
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

TEST_CASE("each task runs once on far more threads than cores, as they sleep and wake") {
  const Workers all(64);
  Random random(1);
  for (int job = 0; job < 400; ++job) {
    const Workers workers = all.for_cost(std::int64_t{1} << random.between(14, 20));
    std::vector<int> runs(random.between(0, 300));
    std::vector<int> by_worker(all.count());
    workers.parallel_for(std::ssize(runs), [&](std::int64_t task, int worker) {
      ++runs[task];
      ++by_worker[worker];
    });
    REQUIRE(std::ranges::count(runs, 1) == std::ssize(runs));
    REQUIRE(std::reduce(by_worker.begin(), by_worker.begin() + workers.count()) ==
            std::ssize(runs));
    if (random.one_in(8)) {
      std::this_thread::sleep_for(std::chrono::microseconds(random.between(100, 400)));
    }
  }
}

TEST_CASE("every helper of a large pool wakes, though small jobs have passed it by") {
  constexpr int threads = 30;
  const Workers workers(threads);
  for (int round = 0; round < 4; ++round) {
    for (int job = 0; job < 200 * round; ++job) workers.parallel_for(2, [](std::int64_t, int) {});
    if (round == 0) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    std::vector<std::int64_t> task_of(threads, -1);
    std::latch all_have_come(threads);
    workers.parallel_for(threads, [&](std::int64_t task, int worker) {
      task_of[worker] = task;
      all_have_come.arrive_and_wait();
    });
    for (int worker = 0; worker < threads; ++worker) CHECK(task_of[worker] == worker);
  }
}

/// Runs each worker's own tasks in turn, and notes the sizes of the jobs.
struct NotingPool final : kernels::Pool {
  std::vector<kernels::Job> jobs;

  bool try_run(const kernels::Job& job) override {
    jobs.push_back(job);
    for (int worker = 0; worker < job.workers; ++worker) {
      for (auto task = job.first_task(worker); task < job.first_task(worker + 1); ++task) {
        job.call(job.closure, task, worker);
      }
    }
    return true;
  }
};

TEST_CASE("a worker gets the same fraction of every large loop, and a small loop has few workers") {
  const auto pool = std::make_shared<NotingPool>();
  const Workers workers(16, pool);
  for (const std::int64_t items : {16, 17, 56, 1000, 99'999}) {
    std::vector<int> owners(items, -1);
    workers.parallel_ranges(items, 50'000, [&](auto first, auto last, int worker) {
      std::fill(owners.begin() + first, owners.begin() + last, worker);
    });
    for (int worker = 0; worker < 16; ++worker) {
      REQUIRE(owners[worker * items / 16] == worker);
      REQUIRE(owners[(worker + 1) * items / 16 - 1] == worker);
    }
  }
  workers.parallel_ranges(40'000, 1, [](auto, auto, int) {});
  CHECK(pool->jobs.back().workers == 4);
  CHECK(workers.for_cost(40'000).count() == 4);
  CHECK(workers.for_cost(1000).count() == 1);
}

TEST_CASE("the layers of small networks have work for 16 threads") {
  const auto fewest_workers = [](Memory& memory, const Call& call) {
    const auto pool = std::make_shared<NotingPool>();
    Scratch scratch(0);
    const Step step =
        cpu_engines(supported_isas().back(), Workers(16, pool), true)->prepare(call, scratch);
    pool->jobs.clear();
    pool->jobs.reserve(8);
    memory.run(step, scratch.end());
    return pool->jobs.empty() ? 1
                              : std::ranges::min(pool->jobs, {}, &kernels::Job::workers).workers;
  };
  Memory memory;
  const auto weights = [](const Ints& shape) {
    return Memory::constant(Tensor::random(DType::f32, shape, 1));
  };
  const auto zeros = [&](const Ints& shape) { return memory.output(DType::f32, shape); };
  CHECK(fewest_workers(memory,
                       MatMulCall{zeros({1, 512}), weights({512, 1000}), zeros({1, 1000})}) == 16);
  CHECK(fewest_workers(memory,
                       MatMulCall{zeros({49, 960}), weights({960, 160}), zeros({49, 160})}) >= 12);
  CHECK(fewest_workers(memory, ConvCall{zeros({1, 1, 30, 30, 128}),
                                        weights({128, 1, 3, 3, 128}),
                                        {},
                                        zeros({1, 1, 28, 28, 128}),
                                        {.taps = {1, 3, 3}}}) == 16);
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
      for (const int threads : {3, 16}) {
        memory.run(*cpu_engines(isa, threads), call);
        CHECK(first_difference(memory[call.y], alone) == -1);
      }
    }
  };
  check(MatMulCall{random({50, 700}), random({700, 150}), random({50, 150})});
  check(MatMulCall{random({1, 700}), random({700, 600}), random({1, 600})});
  check(MatMulCall{random({6, 31, 300}), random({6, 300, 70}), random({6, 31, 70})});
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
