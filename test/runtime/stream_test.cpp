#include <cstdlib>
#include <random>

#include <tenon/tenon.hpp>

#include "support/allocations.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

using namespace ops;

constexpr std::int64_t open_end = std::numeric_limits<std::int64_t>::max();

/// Of the last axis.
Tensor part_of(const Tensor& x, std::int64_t first, std::int64_t count) {
  Ints shape = x.shape();
  const std::int64_t length = std::exchange(shape.back(), count);
  const Tensor part(DType::f32, shape);
  for (std::int64_t row = 0; row * length < x.size(); ++row) {
    std::ranges::copy(x.values<float>().subspan(row * length + first, count),
                      part.values<float>().subspan(row * count).begin());
  }
  return part;
}

/// Feeds a signal in blocks of `next()` steps, and checks that no run allocates.
Tensor streamed(Stream stream, const Tensor& x, const std::function<std::int64_t()>& next) {
  const std::int64_t length = x.shape().back();
  Shape shape = stream.outputs()[0].type.shape;
  shape[-1] = length;
  const Tensor y(DType::f32, shape.sizes());
  std::int64_t allocated = 0;
  for (std::int64_t first = 0, count = 0; first < length; first += count) {
    count = std::min(next(), length - first);
    const Tensor in = part_of(x, first, count);
    const Tensor out = part_of(y, first, count);
    allocated -= allocation_count();
    stream.run({&in, 1}, {&out, 1});
    allocated += allocation_count();
    for (std::int64_t row = 0; row * length < y.size(); ++row) {
      std::ranges::copy(out.values<float>().subspan(row * count, count),
                        y.values<float>().subspan(row * length + first).begin());
    }
  }
  CHECK(allocated == 0);
  return y;
}

/// The first outputs of the stream are left out, if the whole output is shorter than the input.
void check_streams(const Graph& g, const Tensor& x, std::int64_t max_block,
                   const std::vector<std::int64_t>& blocks) {
  const Tensor whole = Model(g).run({x})[0];
  const Stream stream(g, {"time", max_block});
  std::mt19937 bits(1);
  for (const std::int64_t block : blocks) {
    CAPTURE(block);
    const Tensor y = streamed(stream, x, [&] {
      return block > 0 ? block : static_cast<std::int64_t>(bits() % (2 * max_block));
    });
    const std::int64_t length = whole.shape().back();
    check_close({part_of(y, x.shape().back() - length, length)}, {whole});
  }
}

AnyValue conv(const AnyValue& x, std::int64_t dilation, const Ints& pads) {
  Graph& g = x.graph();
  return g.add(Conv{.dilations = {dilation}, .pads = pads}, x, weights(g, {5, 5, 3}),
               weights(g, {5}));
}

Graph on_signal(AnyValue (*body)(Graph& g, const AnyValue& x)) {
  Graph g;
  g.output("y", body(g, g.input<float>("x", {2, 5, "time"})));
  return g;
}

AnyValue wave_net(Graph& g, const AnyValue& x) {
  AnyValue y = x;
  for (const int dilation : {1, 4, 32})
    y = y + g.add(Tanh{}, conv(y, dilation, {2L * dilation, 0}));
  return y;
}

const Tensor& signal() {
  static const Tensor x = Tensor::random(DType::f32, {2, 5, 200}, 3);
  return x;
}

TEST_CASE("a stream equals the whole run, however the model is made causal") {
  using Body = AnyValue (*)(Graph&, const AnyValue&);
  const Body bodies[] = {
      wave_net,
      [](Graph& g, const AnyValue& x) -> AnyValue {
        return conv(g.add(Pad{{6, 0}, {2}}, x, g.constant(floats({}, {0.5F}))), 3, {0, 0});
      },
      [](Graph& g, const AnyValue& x) -> AnyValue {
        return x * g.add(Slice{{0}, {-4}, {2}}, conv(x, 2, {4, 4}));
      },
      [](Graph& g, const AnyValue& x) -> AnyValue {
        return conv(conv(x, 2, {0, 0}) + g.add(Slice{{2}, {-2}, {2}}, x), 1, {0, 0}) *
               g.add(Slice{{6}, {open_end}, {2}}, x);
      },
      [](Graph& g, const AnyValue& x) -> AnyValue { return x - g.add(Pad{{7, -7}, {2}}, x); },
      [](Graph& g, const AnyValue& x) -> AnyValue {
        return g.add(MaxPool{.kernel = {4}, .pads = {3, 0}}, x) +
               g.add(AveragePool{.kernel = {3}, .pads = {2, 0}, .count_padding = true}, x);
      },
      [](Graph& g, const AnyValue& x) -> AnyValue {
        const AnyValue steps = g.add(Transpose{{0, 2, 1}}, conv(x, 1, {2, 0}));
        const AnyValue mixed = g.add(Softmax{}, g.add(MatMul{}, steps, weights(g, {5, 6})));
        const AnyValue both = g.add(Concat{1}, std::vector{g.add(Transpose{{0, 2, 1}}, mixed), x});
        return g.add(Reshape{{22, -1}}, both);
      }};
  for (const Body& body : bodies) {
    CAPTURE(&body - bodies);
    check_streams(on_signal(body), signal(), 24, {1, 16, 24, 200, 0});
  }
}

TEST_CASE("the pass alone gives a graph for one size of block") {
  const Graph g = on_signal(wave_net);
  Context context(compile(in_blocks("time", 50)(g)));
  const Tensor whole = Model(g).run({signal()})[0];
  for (int first = 0; first < 200; first += 50) {
    check_close(context.run({part_of(signal(), first, 50)}), {part_of(whole, first, 50)});
  }
}

TEST_CASE("a model that is not causal is refused by the name of the node") {
  const auto refusal = [](AnyValue (*body)(Graph&, const AnyValue&)) {
    return Stream(on_signal(body), {"time"});
  };
  CHECK_ERROR(refusal([](Graph& g, const AnyValue& x) -> AnyValue {
                return g.add(Relu{}, conv(conv(x, 1, {1, 1}).named("centred"), 1, {2, 0}));
              }),
              "Conv \"centred\": it reads ahead");
  CHECK_ERROR(refusal([](Graph&, const AnyValue& x) -> AnyValue {
                return x + conv(x, 1, {0, 2}).named("ahead");
              }),
              "Conv \"ahead\": it reads ahead");
  CHECK_ERROR(refusal([](Graph& g, const AnyValue& x) -> AnyValue {
                return x - g.add(ReduceMean{{2}}, x).named("mean");
              }),
              "\"mean\": it does not keep step with \"time\": it combines all steps");
  CHECK_ERROR(refusal([](Graph& g, const AnyValue& x) -> AnyValue {
                return g.add(MaxPool{{2}, {2}}, x).named("halved");
              }),
              "\"halved\": it does not keep step");
  CHECK_ERROR(refusal([](Graph& g, const AnyValue& x) -> AnyValue {
                return conv(g.add(Pad{{2, 0}, {2}, Pad::Mode::reflect}, x), 1, {0, 0});
              }),
              "it pads with what a stream cannot know");
  CHECK_ERROR(refusal([](Graph& g, const AnyValue& x) -> AnyValue {
                return conv(g.add(Exp{}, g.add(Pad{{2, 0}, {2}}, x)), 1, {0, 0});
              }),
              "it reads what precedes the signal");
  CHECK_ERROR(Stream(on_signal(wave_net), {"samples"}), "needs every size other than \"samples\"");
}

TEST_CASE("a stream's state can be copied and reset, and outlives a refused block") {
  Stream stream(on_signal(wave_net), {"time", 64});
  const Tensors block{part_of(signal(), 0, 40)};
  const Tensors first = stream.run(block);
  Stream copy = stream;
  CHECK_ERROR(stream.run(block, Tensors{part_of(signal(), 0, 41)}), "must have 40 steps");
  const Tensors second = stream.run(block);
  CHECK(second != first);
  CHECK(copy.run(block) == second);
  copy.reset();
  const std::int64_t before = allocation_count();
  stream = copy;
  const std::int64_t allocated = allocation_count() - before;
  CHECK(allocated == 0);
  CHECK(stream.run(block) == first);
}

TEST_CASE("an output feeds back as the next call's input") {
  Graph g;
  const AnyValue total = g.input<float>("total", {});
  g.output("next", total + g.input<float>("x", {}));
  g.output("before", total);
  Stream stream(feeding_back("next", "total")(g));
  for (const float before : {0.0F, 2.0F, 4.0F}) {
    CHECK(stream.run({floats({}, {2})}) == Tensors{floats({}, {before})});
  }
  CHECK_ERROR(feeding_back("next", "sum")(g), "there is no input named \"sum\"");
}

std::optional<std::filesystem::path> real_model(const char* name) {
  const auto data = test_data();
  return data ? std::optional(*data / "onnx-models" / name) : std::nullopt;
}

TEST_CASE("the amplifier model streams in blocks of any size" * may_skip()) {
  const auto folder = real_model("amp_wavenet");
  if (!folder) return;
  const Tensor audio = load_tensor(*folder / "test_data_set_0/input_0.pb");
  check_streams(load_onnx(*folder / "model.onnx"), part_of(audio, 20'000, 12'000), 512,
                {1, 64, 512, 0});
}

TEST_CASE("the voice detector runs on its own state, without allocating" * may_skip()) {
  const auto folder = real_model("silero_vad_16k");
  if (!folder) return;
  const Graph whole = load_onnx(*folder / "model.onnx");
  Graph g = whole;
  g.refine({g.inputs()[0]}, {{}, {1, 576}});
  g.refine({g.inputs()[1]}, {{}, {2, 1, 128}});
  Stream stream(feeding_back("stateN", "state")(g));
  const Model model(whole);
  const Tensor rate = Tensor::scalar<std::int64_t>(16'000);
  const Tensors outputs{Tensor(DType::f32, {1, 1})};
  Tensor state(DType::f32, {2, 1, 128});
  for (int i = 0; i < 20; ++i) {
    const Tensors inputs{Tensor::random(DType::f32, {1, 576}, i, 0.1), rate};
    const std::int64_t before = allocation_count();
    stream.run(inputs, outputs);
    const std::int64_t allocated = allocation_count() - before;
    CHECK(allocated == 0);
    const Tensors expected = model.run({inputs[0], state, rate});
    check_close(outputs, {expected[0]});
    state = expected[1];
  }
}

}  // namespace
}  // namespace tenon::test
