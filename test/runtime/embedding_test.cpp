/// What a host application relies on.

#include <atomic>
#include <cfenv>
#include <mutex>
#include <thread>

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <tenon/tenon.hpp>

#include "io/file.hpp"
#include "portable/cores.hpp"
#include "support/allocations.hpp"
#include "support/onnx_writer.hpp"
#include "support/support.hpp"

namespace {
std::atomic<std::int64_t> locks = 0;
}

// The linker sends every lock of the library here.
// NOLINTBEGIN(*-reserved-identifier, *-identifier-naming)
extern "C" int __real_pthread_mutex_lock(pthread_mutex_t* mutex);
extern "C" int __wrap_pthread_mutex_lock(pthread_mutex_t* mutex) {
  ++locks;
  return __real_pthread_mutex_lock(mutex);
}
// NOLINTEND(*-reserved-identifier, *-identifier-naming)

namespace tenon::test {
namespace {

using namespace ops;

Graph network(const Dim& width = 40) {
  Graph g;
  AnyValue x = g.input<float>("x", {1, 32, 20, width});
  x = g.add(Gelu{}, g.add(Conv{.pads = {1, 2, 1, 0}}, x, weights(g, {32, 32, 3, 3})));
  x = g.add(Conv{.pads = {0, 2, 0, 0}, .groups = 32}, x, weights(g, {32, 1, 3, 3}));
  g.output("y", g.add(Softmax{1}, x));
  return g;
}

/// Runs `work` in a child process that dies of any system call. Nothing if the system has no such
/// filter, and otherwise whether it lived, allocated nothing and took no lock.
std::optional<bool> is_real_time(const std::function<void()>& work) {
  constexpr int no_filter = 2;
  if (::fork() == 0) {
    std::array<sock_filter, 4> only_exit{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                          BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
                                          BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                                          BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)}};
    const sock_fprog filter{only_exit.size(), only_exit.data()};
    if (::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0) {
      ::syscall(SYS_exit_group, no_filter);
    }
    const std::int64_t before = allocation_count() + locks;
    work();
    ::syscall(SYS_exit_group, allocation_count() + locks == before ? 0 : 1);
  }
  int status = 0;
  ::wait(&status);
  if (WIFEXITED(status) && WEXITSTATUS(status) == no_filter) return std::nullopt;
  return status == 0;
}

TEST_CASE("from the first run on, one thread makes no allocation, lock or system call" *
          may_skip()) {
  const Graph g = network();
  const Tensors inputs = random_inputs(g);
  const Tensors outputs{Tensor(DType::f32, {1, 32, 18, 40})};
  Context context(compile(g, {cpu({1})}));
  Stream stream(network("time"), {"time", 16});
  const std::optional<bool> verdict = is_real_time([&] {
    context.run(inputs, outputs);
    stream.run(inputs, outputs);
    stream.reset();
  });
  if (!verdict) return skip("this system has no seccomp filters");
  CHECK(*verdict);
  CHECK(is_real_time([] { ::syscall(SYS_getpid); }) == false);
  std::mutex mutex;
  CHECK(is_real_time([&] { const std::scoped_lock lock(mutex); }) == false);
}

TEST_CASE("within bounds, a size that is new makes no allocation or system call either" *
          may_skip()) {
  Context context(compile(network("time"), {.backend = cpu({1}), .bounds = {{"time", 40}}}));
  const std::vector<float> x(32L * 20 * 40, 0.5F);
  std::vector<float> y(32L * 18 * 40);
  const std::optional<bool> verdict = is_real_time([&] {
    for (std::int64_t time = 2; time <= 40; ++time) {
      const Tensor in = Tensor::borrow(std::span(x).first(32L * 20 * time), {1, 32, 20, time});
      const Tensor out = Tensor::borrow(std::span(y).first(32L * 18 * time), {1, 32, 18, time});
      context.run({&in, 1}, {&out, 1});
    }
  });
  if (!verdict) return skip("this system has no seccomp filters");
  CHECK(*verdict);
}

TEST_CASE("a stream with strides and a recurrent layer is real-time too" * may_skip()) {
  Graph g;
  AnyValue x = g.input<float>("x", {1, 1, "time"});
  x = g.add(Conv{.strides = {4}, .pads = {4, 0}}, x, weights(g, {16, 1, 8}));
  x = g.add(Transpose{{2, 0, 1}}, g.add(MaxPool{{2}, {2}}, x));
  x = g.value(
      {g.add_node(Recurrent{Cell::lstm}, {x, weights(g, {1, 64, 16}), weights(g, {1, 64, 16})})});
  g.output("y", g.add(ConvTranspose{.strides = {8}, .pads = {0, 8}}, g.add(Transpose{{1, 2, 0}}, x),
                      weights(g, {16, 1, 16})));
  Stream stream(g, {"time", 256});
  Stream saved = stream;
  const std::vector<float> dry(1024, 0.5F);
  std::vector<float> wet(dry.size());
  const std::optional<bool> verdict = is_real_time([&] {
    for (const std::int64_t count : {504, 8, 0, 1024, 24}) {
      const Tensor in = Tensor::borrow(std::span(dry).first(count), {1, 1, count});
      const Tensor out = Tensor::borrow(std::span(wet).first(count), stream.output_shape(0, count));
      stream.run({&in, 1}, {&out, 1});
      saved = stream;
    }
    stream.reset();
  });
  if (!verdict) return skip("this system has no seccomp filters");
  CHECK(*verdict);
}

TEST_CASE("a context works in the caller's arena, and on the caller's spans") {
  const Graph g = network();
  const Program program = compile(g);
  const Tensor room = Tensor::full(DType::u8, {program.arena_bytes()}, 255);
  const std::span arena(room.data(), room.byte_size());
  const Tensors inputs = random_inputs(g);
  const std::vector<float> x = inputs[0].to_vector<float>();
  std::vector<float> y(32L * 18 * 40);
  const std::array ends{Tensor::borrow(std::span(x), inputs[0].shape()),
                        Tensor::borrow(std::span(y), {1, 32, 18, 40})};
  Context(program, arena).run(std::span(ends).first(1), std::span(ends).last(1));
  CHECK(ends[1] == Context(program).run(inputs)[0]);
  CHECK(room != Tensor::full(DType::u8, room.shape(), 255));
  CHECK_ERROR(Context(program, arena.subspan(64)), "but the program needs");
  CHECK_ERROR(Tensor::borrow(std::span(y), {3}), "needs 3 values");
}

TEST_CASE("the host's threads do the work, in the caller's rounding, and keep their own") {
  std::atomic<int> pieces = 0;
  std::atomic<int> disturbed = 0;
  const ThreadPool pool = [&](int count, const std::function<void(int)>& work) {
    std::vector<std::jthread> threads(count);
    for (int i = 0; i < count; ++i) {
      threads[i] = std::jthread([&, i] {
        std::fesetround(FE_UPWARD);
        work(i);
        ++pieces;
        disturbed += std::fegetround() == FE_UPWARD ? 0 : 1;
      });
    }
  };
  const Graph g = network();
  const Tensors inputs = random_inputs(g);
  CHECK(run(g, inputs, {cpu({.threads = 3, .pool = pool})}) == run(g, inputs, {cpu({1})}));
  CHECK(pieces > 3);
  CHECK(disturbed == 0);
}

TEST_CASE("eight threads run one program, one model and copies of one stream at once") {
  const Graph g = network();
  const Tensors inputs = random_inputs(g);
  const Program program = compile(g, {cpu({2})});
  const Model model(network("time"), {cpu({2})});
  const Stream stream(network("time"), {"time", 32});
  const Tensors expected = Context(program).run(inputs);
  std::array<Tensors, 8> results;
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (Tensors& own : results) {
      threads.emplace_back([&] {
        own = {Context(program).run(inputs)[0], model.run(inputs)[0],
               Stream(stream).run(inputs)[0]};
      });
    }
  }
  for (const Tensors& own : results) check_close(own, Tensors(3, expected[0]), 1e-4);
}

TEST_CASE("a container's quota limits the cores") {
  const Folder root;
  const int all = detail::available_cores(root / "");
  root.write("proc/self/cgroup", "4:memory:/other\n0::/outer/inner\n");
  root.write("sys/fs/cgroup/outer/inner/cpu.max", "max 100000\n");
  CHECK(detail::available_cores(root / "") == all);
  root.write("sys/fs/cgroup/outer/cpu.max", "50000 100000\n");
  CHECK(detail::available_cores(root / "") == 1);

  root.write("proc/self/cgroup", "3:cpu,cpuacct:/job\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us", "-1\n");
  CHECK(detail::available_cores(root / "") == all);
  root.write("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us", "100000\n");
  CHECK(detail::available_cores(root / "") == 1);
}

TEST_CASE("a quota is found wherever its hierarchy is mounted") {
  const auto cores = [](const std::string& line, const std::string& folder) {
    const Folder root;
    root.write("proc/self/cgroup", line + "\n");
    root.write("sys/fs/cgroup/" + folder + "/cpu.cfs_period_us", "100000\n");
    root.write("sys/fs/cgroup/" + folder + "/cpu.cfs_quota_us", "100000\n");
    return detail::available_cores(root / "");
  };
  CHECK(cores("3:cpuacct,cpu:/job", "cpu,cpuacct/job") == 1);
  CHECK(cores("3:cpuacct,cpu:/job", "cpuacct,cpu/job") == 1);
  CHECK(cores("3:cpuset,cpu,cpuacct:/job", "cpu/job") == 1);
  // A container sees its own group at the top.
  CHECK(cores("3:cpu,cpuacct:/docker/id", "cpu") == 1);
  CHECK(cores("3:cpu,cpuacct:/docker/id/job", "cpu/job") == 1);
  CHECK(cores("3:cpuset:/job", "cpu/job") == detail::available_cores(Folder() / ""));
}

TEST_CASE("models load from memory") {
  const Folder folder;
  const Graph g = network();
  save_onnx(g, folder / "model.onnx");
  save_graph(g, folder / "model.json");
  const auto bytes = [](const std::string& text) { return std::as_bytes(std::span(text)); };
  const auto read = [&](const char* name) { return detail::read_file(folder / name); };
  const Graph from_onnx = load_onnx(bytes(read("model.onnx")));
  const Graph from_json =
      load_graph(bytes(read("model.json")), bytes(read("model.params")), builtins);
  const Tensors inputs = random_inputs(g);
  CHECK(run(from_onnx, inputs) == run(g, inputs));
  CHECK(run(from_json, inputs) == run(g, inputs));
  CHECK_THROWS_AS(load_graph(bytes(read("model.json")), {}, builtins), Error);
}

}  // namespace
}  // namespace tenon::test
