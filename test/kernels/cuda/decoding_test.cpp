/// Open sizes, decoders and narrow weights on a GPU. The double counts what the driver is asked.

#include "cuda/gpu.hpp"
#include "double/counts.hpp"
#include "engine/engines.hpp"
#include "gpu.hpp"
#include "runtime/block_product.hpp"
#include "runtime/decoders.hpp"

namespace tenon::test {
namespace {

using namespace ops;
using detail::kernels::cuda::Driver;

std::size_t kernel_count() {
  return static_cast<const detail::kernels::cuda::Gpu&>(*gpu().engines().device())
      .compiler()
      .size();
}

/// Runs `work`. It returns nothing on a real GPU.
std::optional<DriverCalls<int>> driver_calls_of(const auto& work) {
  if (!is_double()) return work(), std::nullopt;
  auto& calls =
      *static_cast<decltype(tenon_double_calls)*>(Driver::open().find("tenon_double_calls"));
  calls.launches = calls.graph_launches = calls.allocations = calls.copies = calls.waits = 0;
  work();
  return DriverCalls<int>{calls.launches, calls.graph_launches, calls.allocations, calls.copies,
                          calls.waits};
}

TEST_CASE("each step of a decoder is one replay, whatever its length") {
  for (const Spelling spelling :
       {Spelling::concat, Spelling::masked, Spelling::attention, Spelling::grouped}) {
    INFO(static_cast<int>(spelling));
    const Graph g = decoder(spelling);
    Generator generator(g, {.capacity = 260, .backend = gpu()});
    const std::size_t kernels = kernel_count();
    Tokens tokens{3};
    generator.prompt(tokens);
    check_logits(generator, logits_after(g, tokens));
    for (int step = 0; step < 2; ++step) generator.step(tokens.emplace_back(step));

    for (const std::size_t length : {5, 63, 257}) {
      const auto known = std::ssize(tokens);
      while (tokens.size() < length) tokens.push_back(std::ssize(tokens) * 7 % vocabulary);
      generator.prompt(std::span(tokens).subspan(known));
      for (int step = 0; step < 3; ++step) {
        if (const auto calls =
                driver_calls_of([&] { generator.step(tokens.emplace_back(step)); })) {
          CHECK(calls->graph_launches == 1);
          CHECK(calls->launches == 0);
          CHECK(calls->allocations == 0);
          CHECK(calls->waits == 1);
          CHECK(calls->copies <= 8);
        }
        check_logits(generator, logits_after(g, tokens));
      }
    }
    CHECK(kernel_count() == kernels);
  }
}

TEST_CASE("so is that of a decoder in half precision") {
  for (const Spelling spelling : {Spelling::masked, Spelling::attention, Spelling::grouped}) {
    INFO(static_cast<int>(spelling));
    const Graph g = decoder(spelling, false, DType::f16);
    Generator generator(g, {.capacity = 20, .backend = gpu()});
    Tokens tokens{3, 1, 4};
    generator.prompt(tokens);
    for (int step = 0; step < 4; ++step) {
      const auto calls = driver_calls_of([&] { generator.step(tokens.emplace_back(step)); });
      if (calls && step > 1) CHECK(calls->launches == 0);
      // Each of some ten operators in a row rounds to 11 bits.
      check_logits(generator, logits_after(g, tokens), 10 * 0x1p-11);
    }
  }
}

TEST_CASE("a decoder on a GPU takes an encoder's results, a rewind and a refused token") {
  for (const Spelling spelling : {Spelling::masked, Spelling::reversed}) {
    const Graph g = decoder(spelling, true);
    Generator generator(g, {.capacity = 9, .backend = gpu()});
    for (std::uint64_t seed = 0; const std::int64_t frames : {5, 5, 9}) {
      const NamedTensors encoded{
          {"encoder_hidden_states", Tensor::random(DType::f32, {1, frames, 16}, ++seed)}};
      generator.reset();
      generator.set_inputs(encoded);
      generator.prompt(Tokens{1, 2});
      generator.step(6);
      generator.rewind(2);
      CHECK_ERROR(generator.step(vocabulary), "out of range");
      generator.step(4);
      check_logits(generator, logits_after(g, {1, 2, 4}, encoded));
    }
  }
}

/// It has a range and a size that are new for each length.
Graph scaled_by_position() {
  Graph g;
  const auto x = g.input<float>("x", {"length"});
  const AnyValue length = g.add(Reshape{}, g.add(ShapeOf{}, x));
  const Op range = Op(Range{}).with_types({DType::i64}).deferring("limit");
  g.output("y", x * g.add<float>(Cast{}, g.value({g.add_node(range, {length})}) + length));
  return g;
}

TEST_CASE("a new size uploads and compiles nothing, and one that comes again is replayed") {
  const Graph g = scaled_by_position();
  Context context(compile(g, {gpu()}));
  const auto run_with = [&](std::int64_t length) {
    const Tensors inputs{Tensor::random(DType::f32, {length}, length)};
    Tensors results;
    const auto calls = driver_calls_of([&] { results = context.run(inputs); });
    check_close(results, run_reference(g, inputs));
    return calls;
  };
  run_with(200);
  const std::size_t kernels = kernel_count();
  // The first turn has more sizes than are remembered.
  for (int turn = 0; turn < 3; ++turn) {
    for (std::int64_t length = turn == 0 ? 2 : 70; length < 100; ++length) {
      const auto calls = run_with(length);
      if (!calls) continue;
      CHECK(calls->allocations == 0);
      CHECK(calls->waits == 1);
      CHECK(calls->graph_launches == (turn > 0 ? 1 : 0));
      CHECK((calls->launches == 0) == (turn == 2));
    }
  }
  run_with(2);
  CHECK(kernel_count() == kernels);
}

TEST_CASE("sizes for which the GPU has no room leave the context usable") {
  Graph g;
  const auto x = g.input<float>("x", {"length", 1});
  const AnyValue square = g.add(MatMul{.transpose_b = true}, x, x);
  g.output("y", g.add(MatMul{}, square, g.add(Transpose{}, g.add(ReduceSum{{0}}, square))));
  Context context(compile(g, {.backend = gpu(), .optimise = false}));
  const Tensors small{Tensor::random(DType::f32, {9, 1}, 1)};
  for (int turn = 0; turn < 2; ++turn) {
    for (int i = 0; i < 2; ++i) check_close(context.run(small), run_reference(g, small));
    // More than the double has.
    if (is_double()) CHECK_ERROR(context.run({Tensor(DType::f32, {24'000, 1})}), "out of memory");
  }
}

TEST_CASE("weights in blocks stay in their own size on a GPU, for any number of rows") {
  const std::array products{
      BlockProduct{{.depth = 1100, .columns = 21, .bits = 4, .block_size = 32}},
      BlockProduct{{.depth = 70, .columns = 36, .bits = 4, .block_size = 16}, DType::u8},
      BlockProduct{{.depth = 131, .columns = 16, .bits = 2, .block_size = 64}, DType::f32},
      BlockProduct{{.depth = 256, .columns = 5, .bits = 8, .block_size = 128}, DType::u8}};
  for (const BlockProduct& product : products) {
    INFO(product.op.depth);
    Context context(compile(product.graph("rows"), {gpu()}));
    for (const std::int64_t rows : {1, 7, 17}) {
      const Tensor a = Tensor::random(DType::f32, {rows, product.op.depth}, 5);
      check_close(context.run({a}), {product.expected(a)});
      CHECK(context.profile({a}).at(0).step.starts_with("NarrowMatMul"));
    }
  }
}

TEST_CASE("so do half weights of an f32 product") {
  for (const DType dtype : {DType::f16, DType::bf16}) {
    Graph g;
    const AnyValue halves = g.constant(Tensor::random(DType::f32, {130, 131}, 1).cast(dtype));
    g.output("y",
             g.add(MatMul{}, g.input<float>("a", {"rows", 130}), g.add<float>(Cast{}, halves)));
    Context context(compile(g, {gpu()}));
    for (const std::int64_t rows : {2, 17}) {
      const Tensors inputs{Tensor::random(DType::f32, {rows, 130}, 2)};
      check_close(context.run(inputs), run_reference(g, inputs));
      CHECK(context.profile(inputs).at(0).step.starts_with("NarrowMatMul"));
    }
  }
}

}  // namespace
}  // namespace tenon::test
