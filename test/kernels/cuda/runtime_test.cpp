#include <thread>

#include <tenon/ops/builtins.hpp>
#include <tenon/runtime/model.hpp>

#include "cuda/stream.hpp"
#include "gpu.hpp"
#include "op/views.hpp"
#include "runtime/binding/bind.hpp"

namespace tenon::test {
namespace {

using namespace ops;
using detail::kernels::cuda::Gpu;

Graph network(const Shape& shape) {
  Graph g;
  auto x =
      g.add(Conv{.pads = {1, 1, 1, 1}}, g.input<float>("image", shape), weights(g, {8, 3, 3, 3}));
  x = g.add(Flatten{}, g.add(GlobalAveragePool{}, g.add(Gelu{}, x)));
  g.output("scores", g.add(Softmax{}, g.add(MatMul{}, x, weights(g, {8, 5}))));
  return g;
}

/// A caller who has a stream and device memory of its own.
struct Caller {
  std::shared_ptr<const Gpu> device = std::static_pointer_cast<const Gpu>(gpu().engines().device());
  Graph graph = network({2, 3, 6, 6});
  Context context{compile(graph, {gpu()})};
  Tensor image = random_inputs(graph)[0];
  Tensor scores{DType::f32, {2, 5}};
  std::shared_ptr<std::byte> images = device->allocate(16 * image.byte_size());
  std::shared_ptr<std::byte> output = device->allocate(scores.byte_size());
  detail::kernels::cuda::Stream stream{device};

  void enqueue(const std::byte* input) {
    context.enqueue(std::array<const void*, 1>{input}, std::array<void*, 1>{output.get()},
                    stream.handle());
  }

  /// Only the caller's stream orders its copies with `work`.
  void check(std::byte* input, std::uint64_t seed, const std::function<void()>& work) {
    image = Tensor::random(DType::f32, image.shape(), seed);
    stream.copy(input, image.data(), image.byte_size());
    work();
    stream.copy(scores.data(), output.get(), scores.byte_size());
    stream.wait();
    check_close({scores}, run_reference(graph, {image}));
  }
};

TEST_CASE_FIXTURE(Caller, "a run takes the caller's stream and pointers, whichever they are") {
  std::uint64_t seed = 0;
  // There are more places than recordings.
  for (const int place : {0, 0, 0, 1, 1, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 0, 0, 0}) {
    std::byte* input = images.get() + place * image.byte_size();
    check(input, ++seed, [&] { enqueue(input); });
  }
  check_close(context.run({image}), {scores});
}

TEST_CASE_FIXTURE(Caller, "a run can be part of the caller's own CUDA graph") {
  enqueue(images.get());
  // The second replay is the one that captures.
  const std::array<std::byte*, 1> key{};
  for (const std::uint64_t seed : {1, 2, 3}) {
    check(images.get(), seed, [&] { stream.replay(key, [&] { enqueue(images.get()); }); });
  }
}

TEST_CASE_FIXTURE(Caller, "a context waits for a run that the caller's own graph launches") {
  Graph g;
  const auto x = g.input<float>("x", {1 << 20});
  const auto total = g.variable<float>("total", Tensor(DType::f32, {1 << 20}));
  g.add(Assign{}, total, total + x);
  Context counter(compile(g, {gpu()}));
  const Tensor ones = Tensor::full(DType::f32, {1 << 20}, 1);
  const auto input = device->upload({ones.data(), static_cast<std::size_t>(ones.byte_size())});
  const auto add_ones = [&] {
    counter.enqueue(std::array<const void*, 1>{input.get()}, {}, stream.handle());
  };
  int runs = 0;
  for (int turn = 0; turn < 3; ++turn) {
    for (int i = 0; i < 20; ++i, ++runs) stream.replay({}, add_ones);
    CHECK(counter.variable("total") == Tensor::full(DType::f32, {1 << 20}, runs));
  }
}

TEST_CASE_FIXTURE(Caller, "the caller's stream waits for work that was added before an exception") {
  const Tensor ones = Tensor::full(DType::f32, scores.shape(), 1);
  stream.copy(output.get(), ones.data(), ones.byte_size());
  detail::kernels::cuda::Stream own(device);
  const auto stop_halfway = [&] {
    own.zero(output.get(), ones.byte_size());
    fail("halfway");
  };
  CHECK_ERROR(own.splice_into(stream.handle(), stop_halfway), "halfway");
  stream.copy(scores.data(), output.get(), scores.byte_size());
  stream.wait();
  CHECK(scores == Tensor(DType::f32, scores.shape()));
}

TEST_CASE("another thread may synchronise the GPU in the middle of a run") {
  for (const bool graphs : {false, true}) {
    CAPTURE(graphs);
    const auto device = std::make_shared<const Gpu>(CudaOptions{.graphs = graphs});
    const auto synchronise = reinterpret_cast<CUresult (*)()>(
        detail::kernels::cuda::Driver::open().find("cuCtxSynchronize"));
    detail::kernels::cuda::Stream stream(device);
    const auto flag = device->allocate(1);
    int refusals = 0;
    for (int turn = 0; turn < 3; ++turn) {
      std::byte value{1};
      stream.copy(flag.get(), &value, 1);
      stream.replay({}, [&] {
        std::thread([&] {
          const auto current = device->current();
          refusals += synchronise() != CUDA_SUCCESS ? 1 : 0;
        }).join();
        stream.zero(flag.get(), 1);
      });
      stream.copy(&value, flag.get(), 1);
      stream.wait();
      CHECK(value == std::byte{0});
    }
    // This is why graphs are not the default. The run itself survives either way.
    CHECK((refusals > 0) == graphs);
  }
}

TEST_CASE_FIXTURE(Caller, "pointers that cannot be right are refused") {
  CHECK_ERROR(context.enqueue({}, {}, nullptr), "expected 1 input (\"image\"), got 0");
  CHECK_ERROR(enqueue(nullptr), "input \"image\" must point to memory that is aligned to 16");
  CHECK_ERROR(enqueue(images.get() + 4), "aligned to 16 bytes");
  CHECK_ERROR(enqueue(output.get()), "output \"scores\" overlaps");
  context = Context(compile(graph));
  CHECK_ERROR(enqueue(images.get()), "are all on one GPU");
}

TEST_CASE("an index out of range names its node, even in a replay, and the context stays usable") {
  Graph g;
  const auto table = g.input<float>("x", {2});
  g.output("y", -g.add(Gather{}, table, g.input<std::int64_t>("i", {2})));
  Context context(compile(g, {gpu()}));
  const Tensor x = floats({2}, {5, 6});
  const auto indices = [](std::int64_t first) { return Tensor::of<std::int64_t>({2}, {first, 0}); };
  for (int turn = 0; turn < 2; ++turn) {
    CHECK_ERROR(context.run({x, indices(2)}),
                "Gather \"gather\": index 2 is out of range for an axis of size 2");
    check_close(context.run({x, indices(-1)}), {floats({2}, {-6, -5})}, 0);
  }
}

TEST_CASE("outputs may repeat, or be inputs, constants or variables") {
  Graph g;
  const auto x = g.input<float>("x", {2});
  const auto y = -x;
  for (const auto& value : {x, y, y, weights(g, {3}), g.variable<float>("v", floats({}, {7}))}) {
    g.output("", value);
  }
  const Tensors inputs = random_inputs(g);
  check_close(run_on_gpu(g, inputs), run_reference(g, inputs), 0);
}

TEST_CASE("weights are uploaded once, and the copy neither keeps nor outlives its source") {
  const detail::Engines& engines = gpu().engines();
  std::array<float, 4> reused{};
  const auto upload = [&](const std::shared_ptr<int>& owner) {
    const Tensor source = Tensor::borrow(DType::f32, {4}, reused.data(), owner);
    return engines.resident(detail::constant_operand(source)).constant;
  };
  auto owner = std::make_shared<int>();
  const auto first = upload(owner);
  CHECK(upload(owner) == first);
  CHECK(owner.use_count() == 1);
  owner.reset();
  CHECK(upload(std::make_shared<int>()) != first);
}

struct Squash {
  static constexpr auto sig = signature(
      {.name = "Squash", .types = {"T: {f32, f64}"}, .inputs = {"x: T"}, .outputs = {"y: T"}});

  template <class T>
  TENON_FN T operator()(T x) const {
    return x / (T(1) + math::abs(x));
  }
};

TEST_CASE("a user's formula fuses with built-in ones into one launch") {
  Graph g;
  const auto x = g.input<float>("x", {3, 1000});
  g.output("y", g.add(Tanh{}, g.add(Squash{}, x * weights(g, {1000})) + x));
  const Program program = compile(g, {gpu()});
  const auto& instructions = program.plans().only()->instructions;
  REQUIRE(instructions.size() == 1);
  CHECK(instructions[0].binding->steps.size() == 1);
  const Tensors inputs = random_inputs(g);
  check_close(Context(program).run(inputs), run_reference(g, inputs));
}

TEST_CASE("products and convolutions round to TF32 only if they are allowed to") {
  Graph g;
  const auto x = g.input<float>("x", {4, 64, 16, 16});
  g.output("", g.add(Conv{}, x, weights(g, {64, 64, 3, 3})));
  g.output("", g.add(MatMul{}, g.add(Reshape{{256, 256}}, x), weights(g, {256, 256})));
  const Tensors inputs = random_inputs(g);
  const Tensors expected = run_reference(g, inputs);
  const Tensors exact = run_on_gpu(g, inputs);
  const Tensors rounded = run_on_gpu(g, inputs, {cuda({.tf32 = true})});
  check_close(exact, expected);
  check_close(rounded, expected, 0x1p-9);
  CHECK((rounded[0] != exact[0]));
  CHECK((rounded[1] != exact[1]));
}

TEST_CASE("threads share a model on the GPU, each with shapes of its own") {
  const Model model(network({"batch", 3, 10, 10}), {gpu()});
  std::vector<Tensors> inputs, results(4);
  for (const int batch : {1, 2, 2, 3}) inputs.push_back(random_inputs(network({batch, 3, 10, 10})));
  {
    std::vector<std::jthread> threads;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      threads.emplace_back([&, i] {
        for (int turn = 0; turn < 3; ++turn) {
          Context context(model.program(inputs[i]));
          for (int each = 0; each < 3; ++each) results[i] = context.run(inputs[i]);
        }
      });
    }
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    check_close(results[i], run_reference(network(inputs[i][0].shape()), inputs[i]));
  }
}

}  // namespace
}  // namespace tenon::test
