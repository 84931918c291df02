/// What is left after something has gone wrong.

#include <csignal>
#include <future>

#include <sys/resource.h>
#include <sys/wait.h>

#include <tenon/tenon.hpp>

#include "io/file.hpp"
#include "io/symbol/params.hpp"
#include "support/allocations.hpp"
#include "support/onnx_writer.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

using namespace ops;
namespace fs = std::filesystem;

Graph network(std::int64_t width = 6) {
  Graph g;
  AnyValue x = g.input<float>("x", {"n", 2, width, width});
  x = g.add(Relu{}, g.add(Conv{.pads = {1, 1, 1, 1}}, x, weights(g, {3, 2, 3, 3})));
  g.output("y", g.add(Softmax{1}, x));
  return g;
}

/// Fails one allocation of `work` after another, at most about `trials` of them, and then calls
/// `check`.
void fail_each_allocation(int trials, const std::function<void()>& work,
                          const std::function<void()>& check) {
  const std::int64_t start = allocation_count();
  work();
  const std::int64_t count = allocation_count() - start;
  int failures = 0;
  for (std::int64_t survivors = 0; survivors < count; survivors += count / trials + 1) {
    fail_allocation_after(survivors);
    try {
      work();
    } catch (const std::bad_alloc&) {
      ++failures;
    }
    fail_allocation_after(-1);
    check();
  }
  CHECK(failures > 0);
}

TEST_CASE("a failed allocation anywhere from the file to the result leaks nothing") {
  const Folder folder;
  save_onnx(network(), folder / "m.onnx");
  const std::string bytes = detail::read_file(folder / "m.onnx");
  const Registry registry = onnx_ops::all;
  const Tensors inputs{Tensor::random(DType::f32, {1, 2, 6, 6}, 1)};
  std::int64_t leaked = 0;
  std::optional<std::int64_t> baseline;
  fail_each_allocation(
      400,
      [&] { Model(load_onnx(std::as_bytes(std::span(bytes)), registry), {cpu({3})}).run(inputs); },
      [&] {
        if (!baseline) baseline = live_allocations();
        leaked = std::max(leaked, std::abs(live_allocations() - *baseline));
      });
  CHECK(leaked == 0);
}

TEST_CASE("a model works after a failed allocation, and gives the same bits") {
  const Model model(network(), {cpu({2})}, 1);
  const Tensors small{Tensor::random(DType::f32, {1, 2, 6, 6}, 1)};
  const Tensors large{Tensor::random(DType::f32, {3, 2, 6, 6}, 2)};
  const Tensors expected = model.run(small);
  fail_each_allocation(
      200, [&] { model.run(large); }, [&] { CHECK(model.run(small) == expected); });
}

struct Picky {
  static constexpr auto sig =
      signature({.name = "Picky", .inputs = {"x: f32[...]"}, .outputs = {"y: f32[...]"}});

  static void compute_raw(const void* /*self*/, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs) {
    const auto* x = static_cast<const float*>(inputs[0].data);
    if (std::isnan(*x)) throw std::domain_error("no NaN, please");
    std::copy_n(x, detail::product(*inputs[0].shape), static_cast<float*>(outputs[0].data));
  }
};

TEST_CASE("a context works after a kernel has thrown on any thread, or an input was refused") {
  constexpr std::int64_t size = 200'000;
  Graph g;
  const AnyValue x = g.add(Picky{}, g.input<float>("x", {size}));
  g.output("y", g.add(Gather{}, x * 2, g.input<std::int64_t>("i", {size})));
  const Program program = compile(g, {cpu({4})});
  Context context(program);
  const Tensors inputs = random_inputs(g);
  const Tensors expected = context.run(inputs);
  const auto refuse_and_recover = [&] {
    const Tensors with_nan{Tensor::full(DType::f32, {size}, NAN), inputs[1]};
    CHECK_THROWS_AS(context.run(with_nan), std::domain_error);
    CHECK_THROWS_AS(std::async(std::launch::async, [&] { context.run(with_nan); }).get(),
                    std::domain_error);
    CHECK(context.run(inputs) == expected);
    // Every worker meets one.
    CHECK_ERROR(context.run({inputs[0], Tensor::full(DType::i64, {size}, size)}), "out of range");
    CHECK(context.run(inputs) == expected);
    CHECK_ERROR(context.run({inputs[0].cast(DType::f64), inputs[1]}),
                "must be f32[200000], got f64");
    CHECK(context.run(inputs) == expected);
  };
  refuse_and_recover();
  const std::int64_t before = live_allocations();
  refuse_and_recover();
  CHECK(live_allocations() == before);
}

TEST_CASE("integer division by zero, or of the least number by -1, gives a number") {
  for (const Isa isa : supported_isas()) {
    Graph g;
    const AnyValue a = g.input<std::int64_t>("a", {2});
    g.output("y", a / g.input<std::int64_t>("b", {2}));
    const Tensors inputs{Tensor::of<std::int64_t>({2}, {7, INT64_MIN}),
                         Tensor::of<std::int64_t>({2}, {0, -1})};
    CHECK(run(g, inputs, {cpu({1, isa})})[0] == Tensor::of<std::int64_t>({2}, {0, INT64_MIN}));
  }
}

Graph holding(float value, std::int64_t size = 5000) {
  Graph g;
  g.output("y", g.constant(Tensor::full(DType::f32, {size}, value)));
  return g;
}

float held_by(const Graph& g) { return run(g, {}, {cpu({1})})[0].values<float>().back(); }

TEST_CASE("a full disk leaves the old files whole, and no others") {
  const Folder folder;
  const auto save_all = [&](float value, const auto& check) {
    const Tensor tensor = Tensor::full(DType::f32, {5000}, value);
    check([&] { save_graph(holding(value), folder / "g.json"); });
    check([&] { save_onnx(holding(value), folder / "g.onnx"); });
    check([&] { save_tensor(folder / "t.npy", tensor); });
    check([&] { save_arrays(folder / "a.params", {{"a", tensor}}); });
  };
  save_all(1, [](const auto& save) { save(); });
  save_all(2, [](const auto& save) {
    rlimit limit{};
    ::getrlimit(RLIMIT_FSIZE, &limit);
    const rlimit small{4096, limit.rlim_max};
    const auto handler = std::signal(SIGXFSZ, SIG_IGN);
    std::string message;
    ::setrlimit(RLIMIT_FSIZE, &small);
    try {
      save();
    } catch (const Error& error) {
      message = error.what();
    }
    ::setrlimit(RLIMIT_FSIZE, &limit);
    std::signal(SIGXFSZ, handler);
    CHECK(message.ends_with("cannot be written: File too large"));
  });
  CHECK(held_by(load_graph(folder / "g.json")) == 1);
  CHECK(held_by(load_onnx(folder / "g.onnx")) == 1);
  CHECK(load_tensor(folder / "t.npy").values<float>().back() == 1);
  CHECK(load_arrays(folder / "a.params")[0].tensor.values<float>().back() == 1);
  CHECK(std::distance(fs::directory_iterator(folder / ""), {}) == 5);
}

TEST_CASE("a save that is killed at any moment leaves a pair that loads") {
  const Folder folder;
  const std::array graphs{holding(1, 9), holding(2, 9)};
  save_graph(graphs[0], folder / "g.json");
  for (int trial = 0; trial < 40; ++trial) {
    const pid_t child = ::fork();
    if (child == 0) {
      for (int i = 0;; i = 1 - i) save_graph(graphs.at(i), folder / "g.json");
    }
    REQUIRE(child > 0);
    ::usleep(2000 + 137 * trial);
    ::kill(child, SIGKILL);
    ::waitpid(child, nullptr, 0);
    CHECK(std::abs(held_by(load_graph(folder / "g.json")) - 1.5F) == 0.5F);
  }

  // The moment between the two renames, which chance seldom hits.
  save_graph(graphs[0], folder / "g.json");
  save_graph(graphs[1], folder / "new.json");
  const std::uint32_t crc = detail::crc32(detail::read_file(folder / "new.params"));
  fs::rename(folder / "new.params", detail::pending_params(folder / "g.params", crc));
  CHECK(held_by(load_graph(folder / "g.json")) == 1);
  fs::rename(folder / "new.json", folder / "g.json");
  CHECK(held_by(load_graph(folder / "g.json")) == 2);
}

TEST_CASE("a save keeps a link a link, and a private file private") {
  const Folder folder;
  constexpr fs::perms own = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(folder.write("real.npy", ""), own);
  fs::create_symlink("real.npy", folder / "link.npy");
  save_tensor(folder / "link.npy", floats({}, {1}));
  CHECK(fs::is_symlink(folder / "link.npy"));
  CHECK(fs::status(folder / "real.npy").permissions() == own);
  CHECK(load_tensor(folder / "real.npy") == floats({}, {1}));
}

}  // namespace
}  // namespace tenon::test
