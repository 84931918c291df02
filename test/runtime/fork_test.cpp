/// A forked child can use and release whatever its parent made.

#include "core/fork.hpp"

#include <atomic>
#include <latch>
#include <thread>

#include <sys/wait.h>
#include <unistd.h>

#include <tenon/tenon.hpp>

#include "portable/workers.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

/// Returns whether `work` returns true in a forked child, without a crash and in good time.
bool holds_in_child(const std::function<bool()>& work) {
  const pid_t child = ::fork();
  if (child == 0) {
    ::alarm(60);
    try {
      ::_exit(work() ? 0 : 1);
    } catch (...) {
      ::_exit(2);
    }
  }
  int status = -1;
  return child > 0 && ::waitpid(child, &status, 0) == child && status == 0;
}

/// Returns once a helper has run a task, so it never does if there is none.
bool has_helper(const detail::kernels::Workers& workers) {
  std::atomic<bool> helped = false;
  workers.parallel_for(2, [&](std::int64_t, int worker) {
    if (worker > 0) helped = true;
    while (!helped) std::this_thread::yield();
  });
  return helped;
}

Graph wide_layer() {
  Graph g;
  g.output("y", g.add(ops::MatMul{}, g.input<float>("x", {"n", 256}), weights(g, {256, 256})));
  return g;
}

TEST_CASE("a child releases a back end that it never used") {
  for (const int threads : {2, 4, 8}) {
    std::optional<Backend> backend = cpu({.threads = threads});
    CHECK(holds_in_child([&] {
      backend.reset();
      return true;
    }));
  }
}

TEST_CASE("a child and its own child get helpers, although the parent's were in a job") {
  std::optional<detail::kernels::Workers> workers(3);
  std::latch started(1);
  std::latch forked(1);
  const std::jthread caller([&] {
    workers->parallel_for(2, [&](std::int64_t task, int) {
      if (task == 0) started.count_down();
      forked.wait();
    });
  });
  started.wait();
  const auto use_and_release = [&] {
    const bool helped = has_helper(*workers);
    workers.reset();
    return helped;
  };
  CHECK(holds_in_child(use_and_release));
  CHECK(holds_in_child([&] { return holds_in_child(use_and_release); }));
  CHECK(holds_in_child([&] { return has_helper(*workers) && holds_in_child(use_and_release); }));
  forked.count_down();
}

TEST_CASE("a child keeps a cache, unless it was locked at the fork") {
  const auto shared = std::make_shared<int>();
  auto cache = std::make_unique<detail::Guarded<std::vector<std::shared_ptr<int>>>>();
  cache->lock()->push_back(shared);
  const auto owners_after_release = [&] {
    cache.reset();
    return shared.use_count();
  };
  CHECK(holds_in_child([&] { return cache->lock()->size() == 1; }));
  CHECK(holds_in_child([&] { return owners_after_release() == 1; }));

  const auto held = cache->lock();
  CHECK(holds_in_child([&] { return cache->lock()->empty(); }));
  CHECK(holds_in_child([&] { return owners_after_release() == 2; }));
}

TEST_CASE("a child packs weights, although another thread was packing at the fork") {
  std::latch packing(1);
  std::latch forked(1);
  std::atomic<bool> is_first = true;
  // A compilation hands its first work to the pool while it packs.
  const ThreadPool pool = [&](int count, const std::function<void(int)>& work) {
    if (is_first.exchange(false)) {
      packing.count_down();
      forked.wait();
    }
    for (int i = 0; i < count; ++i) work(i);
  };
  const Graph g = wide_layer();
  const Tensors x{Tensor::random(DType::f32, {64, 256}, 1)};
  const Tensors expected = Model(g, {cpu({1})}).run(x);
  const Model model(g, {cpu({.threads = 2, .pool = pool})});
  const std::jthread caller([&] { model.run(x); });
  packing.wait();
  CHECK(holds_in_child([&] { return model.run(x) == expected; }));
  forked.count_down();
}

TEST_CASE("a child runs and releases a model and a context, whatever other threads were doing") {
  std::optional<Model> model(std::in_place, wide_layer(), CompileOptions{cpu({3})}, 2);
  const Tensors x{Tensor::random(DType::f32, {64, 256}, 1)};
  const Tensors expected = model->run(x);
  std::optional<Context> context(model->program(x));
  const std::jthread server([&, same = *model](const std::stop_token& stop) {
    for (int i = 0; !stop.stop_requested(); ++i) same.run({Tensor(DType::f32, {32 + i % 5, 256})});
  });
  for (int i = 0; i < 30; ++i) {
    CHECK(holds_in_child([&] {
      const bool is_right = model->run(x) == expected && context->run(x) == expected;
      context.reset();
      model.reset();
      return is_right;
    }));
  }
}

}  // namespace
}  // namespace tenon::test
