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

/// Feeds a signal in blocks of `next()` strides, and checks that no run allocates.
Tensor streamed(Stream stream, const Tensor& x, const std::function<std::int64_t()>& next) {
  const std::int64_t length = x.shape().back();
  const Tensor y(DType::f32, stream.output_shape(0, length));
  const std::int64_t width = y.shape().back();
  std::int64_t allocated = 0;
  for (std::int64_t first = 0, count = 0; first < length; first += count) {
    count = std::min(next() * stream.stride(), length - first);
    const Tensor in = part_of(x, first, count);
    const Tensor out(DType::f32, stream.output_shape(0, count));
    allocated -= allocation_count();
    stream.run({&in, 1}, {&out, 1});
    allocated += allocation_count();
    const std::int64_t steps = out.shape().back();
    for (std::int64_t row = 0; row * width < y.size(); ++row) {
      std::ranges::copy(out.values<float>().subspan(row * steps, steps),
                        y.values<float>().subspan(row * width + first * width / length).begin());
    }
  }
  CHECK(allocated == 0);
  return y;
}

/// The first outputs of the stream are left out, if the whole output is shorter. A block of 0
/// stands for random ones.
void check_streams(const Graph& g, const Tensor& x, std::int64_t max_block,
                   const std::vector<std::int64_t>& blocks) {
  const Stream stream(g, {"time", max_block});
  const Tensor whole = Model(g).run({x})[0];
  const std::int64_t most = 2 * max_block / stream.stride() + 2;
  std::mt19937 bits(1);
  for (const std::int64_t block : blocks) {
    CAPTURE(block);
    const Tensor y = streamed(
        stream, x, [&] { return block > 0 ? block : static_cast<std::int64_t>(bits() % most); });
    const std::int64_t length = whole.shape().back();
    check_close({part_of(y, y.shape().back() - length, length)}, {whole});
  }
}

AnyValue conv(const AnyValue& x, std::int64_t dilation, const Ints& pads) {
  Graph& g = x.graph();
  return g.add(Conv{.dilations = {dilation}, .pads = pads}, x, weights(g, {5, 5, 3}),
               weights(g, {5}));
}

AnyValue encode(const AnyValue& x, std::int64_t taps, std::int64_t stride, std::int64_t before) {
  Graph& g = x.graph();
  return g.add(Conv{.strides = {stride}, .pads = {before, 0}}, x, weights(g, {5, 5, taps}),
               weights(g, {5}));
}

AnyValue decode(const AnyValue& x, std::int64_t taps, std::int64_t stride, const Ints& pads) {
  Graph& g = x.graph();
  return g.add(ConvTranspose{.strides = {stride}, .pads = pads}, x, weights(g, {5, 5, taps}),
               weights(g, {5}));
}

/// A layer of 5 units, with the last axis of x as its steps. It gives y in that form too.
std::vector<AnyValue> recur(const AnyValue& x, const Recurrent& op, const AnyValue& state = {}) {
  Graph& g = x.graph();
  const std::int64_t rows = op.cell == Cell::lstm ? 20 : (op.cell == Cell::gru ? 15 : 5);
  const std::int64_t directions = op.direction == Recurrent::Direction::both ? 2 : 1;
  const std::vector<AnyValue> inputs{
      g.add(Transpose{{2, 0, 1}}, x), weights(g, {directions, rows, 5}),
      weights(g, {directions, rows, 5}), weights(g, {directions, 2, rows}), state};
  std::vector<AnyValue> outputs = g.values(g.add_node(op, inputs, g.unique_name(op, "layer")));
  outputs[0] = g.add(Transpose{{1, 2, 0}}, outputs[0]);
  return outputs;
}

AnyValue codec(Graph& g, const AnyValue& x) {
  const AnyValue half = g.add(Tanh{}, encode(x, 4, 2, 2));
  const AnyValue code = recur(encode(conv(half, 2, {4, 0}), 10, 5, 5), {Cell::lstm})[0];
  const AnyValue cropped = g.add(Slice{{0}, {-5}, {2}}, decode(code, 10, 5, {0, 0}));
  return conv(decode(half + cropped, 4, 2, {0, 2}), 1, {2, 0}) + x;
}

using Body = AnyValue (*)(Graph&, const AnyValue&);

Graph on_signal(const std::function<AnyValue(Graph&, const AnyValue&)>& body) {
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
  const Body bodies[] = {
      wave_net,
      [](Graph&, const AnyValue& x) -> AnyValue { return conv(conv(x, 2, {0, 0}), 1, {2, 0}); },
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

TEST_CASE("strided and transposed windows stream, at their own rates") {
  struct Case {
    Body body;
    std::int64_t stride;
    /// For 40 steps of input.
    std::int64_t outputs;
  };
  const Case cases[] = {
      {[](Graph&, const AnyValue& x) { return encode(encode(x, 8, 4, 4), 3, 2, 2); }, 8, 5},
      {[](Graph&, const AnyValue& x) { return encode(x, 11, 5, 0); }, 5, 8},
      {[](Graph& g, const AnyValue& x) -> AnyValue {
         return g.add(MaxPool{{2}, {2}}, x) + g.add(AveragePool{{2}, {2}}, x);
       },
       2, 20},
      {[](Graph&, const AnyValue& x) { return decode(decode(x, 4, 2, {0, 2}), 3, 3, {0, 0}); }, 1,
       240},
      {[](Graph&, const AnyValue& x) { return encode(decode(x, 6, 3, {0, 3}), 4, 2, 2); }, 2, 60},
      {codec, 10, 40}};
  for (const auto& [body, stride, outputs] : cases) {
    CAPTURE(outputs);
    const Graph g = on_signal(body);
    const Stream stream(g, {"time", 1});
    CHECK(stream.stride() == stride);
    CHECK(stream.output_shape(0, 40) == Ints{2, 5, outputs});
    check_streams(g, signal(), 24, {1, 3, 200, 0});
  }
}

TEST_CASE("strides across the signal stay as they are") {
  Graph g;
  AnyValue x = g.input<float>("x", {1, 2, 9, "time"});
  x = g.add(Conv{.strides = {2, 2}, .pads = {1, 1, 1, 0}}, x, weights(g, {4, 2, 3, 3}));
  x = g.add(MaxPool{.kernel = {2, 2}, .strides = {2, 2}, .ceil_mode = true}, x);
  const ConvTranspose spread{.strides = {3, 2}, .pads = {1, 0, 1, 1}, .groups = 2};
  g.output("y", g.add(spread, x, weights(g, {4, 1, 4, 3})));
  check_streams(g, Tensor::random(DType::f32, {1, 2, 9, 48}, 1), 12, {1, 0});
}

/// Any window at all, with a chance of being causal.
AnyValue random_window(const AnyValue& x, std::mt19937& bits) {
  Graph& g = x.graph();
  const auto below = [&](std::int64_t count) { return static_cast<std::int64_t>(bits() % count); };
  const std::int64_t taps = 1 + below(4);
  const Ints strides{1 + below(3)};
  const Ints dilations{1 + below(2)};
  const auto auto_pad = static_cast<AutoPad>(below(4) == 0 ? 1 + below(2) : 0);
  const Ints pads = auto_pad == AutoPad::none ? Ints{below(taps), below(taps) * below(2)} : Ints();
  const AnyValue w = weights(g, {5, 5, taps});
  switch (below(5)) {
    case 0: return g.add(Conv{{}, strides, dilations, pads, auto_pad}, x, w, weights(g, {5}));
    case 1: return g.add(MaxPool{{taps}, strides, dilations, pads, auto_pad, {}, below(2) == 0}, x);
    case 2:
      return g.add(Pad{{below(5) - 2, below(4) - 3}, {2}}, x,
                   g.constant(floats({}, {static_cast<float>(below(2))})));
    default:
      ConvTranspose op{strides, dilations, {}, {below(strides[0])}};
      op.auto_pad = auto_pad;
      if (auto_pad == AutoPad::none) op.pads = {below(2), below(2 * taps)};
      return g.add(op, x, w, weights(g, {5}));
  }
}

TEST_CASE("a random chain of windows is either refused, or streams as it runs whole") {
  int accepted = 0;
  for (int seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    std::mt19937 bits(seed);
    const Graph g = on_signal([&](Graph&, AnyValue x) {
      for (int i = 0; i <= seed % 3; ++i) x = random_window(x, bits);
      return x;
    });
    std::int64_t stride = 0;
    try {
      stride = Stream(g, {"time", 1}).stride();
    } catch (const Error& error) {
      const std::string message = error.what();
      const auto is_given = [&](const char* reason) {
        return message.find(reason) != std::string::npos;
      };
      CAPTURE(message);
      CHECK(std::ranges::any_of(std::array{"causal", "what precedes", "begins before"}, is_given));
      continue;
    }
    ++accepted;
    const std::int64_t frames = 100 / stride + 4;
    check_streams(g, Tensor::random(DType::f32, {2, 5, frames * stride}, 1), 3 * stride, {0});
  }
  CHECK(accepted > 100);
}

TEST_CASE("forward recurrent layers keep their states from block to block") {
  const Body bodies[] = {
      [](Graph&, const AnyValue& x) { return recur(x, {Cell::tanh})[0]; },
      [](Graph& g, const AnyValue& x) { return recur(x, {Cell::lstm}, weights(g, {1, 2, 5}))[0]; },
      [](Graph&, const AnyValue& x) {
        return recur(x, {.cell = Cell::gru, .reset_first = true})[0];
      },
      // The first steps of an unpadded window must leave no trace in the state.
      [](Graph&, const AnyValue& x) { return recur(encode(x, 8, 2, 0), {Cell::gru})[0]; },
      // Exporters take the batch of the first state from the shape of the input.
      [](Graph& g, const AnyValue& x) {
        const AnyValue batch = g.add(Slice{{0}, {1}}, g.add(ShapeOf{}, x));
        const AnyValue shape =
            g.add(Concat{0}, std::vector{g.constant(Tensor::full(DType::i64, {1}, 1)), batch,
                                         g.constant(Tensor::full(DType::i64, {1}, 5))});
        const NodeId ones =
            g.add_node(Op(Expand{}).deferring("shape"), {g.constant(floats({}, {1})), shape});
        return recur(x, {Cell::gru}, g.value({ones}))[0];
      },
      [](Graph& g, const AnyValue& x) -> AnyValue {
        const NodeId stack = g.add_node(RecurrentStack{Cell::lstm, 5, 2},
                                        {g.add(Transpose{{2, 0, 1}}, x), weights(g, {480})});
        return g.add(Transpose{{1, 2, 0}}, g.value({stack}));
      },
      // With the signal as its batch, a layer may run both ways.
      [](Graph& g, const AnyValue& x) -> AnyValue {
        const AnyValue across = g.add(Transpose{{2, 1, 0}}, x);
        return g.add(Transpose{{2, 1, 0}},
                     recur(across, {Cell::gru, Recurrent::Direction::both})[0]);
      }};
  for (const Body& body : bodies) {
    CAPTURE(&body - bodies);
    check_streams(on_signal(body), part_of(signal(), 0, 60), 12, {1, 7, 60, 0});
  }
}

TEST_CASE("a layer starts from the state that its first block is given, and tells its last") {
  Graph g;
  const AnyValue x = g.input<float>("x", {2, 5, "time"});
  g.output("last", recur(x, {Cell::gru}, g.input<float>("first", {1, 2, 5}))[1] * 2);
  const Tensor first = Tensor::random(DType::f32, {1, 2, 5}, 1);
  const Model whole(g);
  Stream stream(g, {"time", 8});
  for (int round = 0; round < 2; ++round, stream.reset()) {
    check_close(stream.run({part_of(signal(), 0, 5), first}),
                whole.run({part_of(signal(), 0, 5), first}));
    check_close(stream.run({part_of(signal(), 5, 3), Tensor(DType::f32, {1, 2, 5})}),
                whole.run({part_of(signal(), 0, 8), first}));
  }
}

TEST_CASE("a half layer's state is not rounded between blocks") {
  Graph g;
  const AnyValue one = g.constant(Tensor::full(DType::bf16, {1, 1, 1}, 1));
  const AnyValue x = g.input("x", {DType::bf16, {"time", 1, 1}});
  g.output("count", g.value({g.add_node(Recurrent{Cell::relu}, {x, one, one}), 1}));
  // In bf16, 256 + 1 is 256.
  CHECK(Stream(g, {"time", 1}).run({Tensor::full(DType::bf16, {300, 1, 1}, 1)})[0] ==
        Tensor::full(DType::bf16, {1, 1, 1}, 300));
}

TEST_CASE("the pass alone gives a graph for one size of block") {
  for (const Body body : {wave_net, codec}) {
    const Graph g = on_signal(body);
    Context context(compile(in_blocks("time", 50)(g)));
    const Tensor whole = Model(g).run({signal()})[0];
    for (int first = 0; first < 200; first += 50) {
      check_close(context.run({part_of(signal(), first, 50)}), {part_of(whole, first, 50)});
    }
  }
  CHECK_ERROR(in_blocks("time", 64)(on_signal(codec)),
              "a block of 64 steps is not a multiple of the model's stride, which is 10");
}

TEST_CASE("a model that is not causal is refused by the name of the node") {
  const auto refusal = [](Body body) { return Stream(on_signal(body), {"time"}); };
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
                return (x + g.add(MaxPool{{2}, {2}}, x)).named("mixed");
              }),
              "\"mixed\": its inputs do not run at the same rate");
  CHECK_ERROR(refusal([](Graph&, const AnyValue& x) -> AnyValue {
                return decode(x, 4, 2, {1, 1}).named("centred");
              }),
              "ConvTranspose \"centred\": its output goes on after its input has ended");
  CHECK_ERROR(refusal([](Graph&, const AnyValue& x) {
                return recur(x, {Cell::gru, Recurrent::Direction::reverse})[0];
              }),
              "Recurrent \"layer\": it runs backwards");
  CHECK_ERROR(
      refusal([](Graph& g, const AnyValue& x) {
        const std::vector<AnyValue> inputs{g.add(Transpose{{2, 0, 1}}, x), weights(g, {120})};
        return g.value({g.add_node(RecurrentStack{Cell::tanh, 5, 1, true}, inputs, "both")});
      }),
      "Recurrent \"both/");
  CHECK_ERROR(refusal([](Graph& g, const AnyValue& x) -> AnyValue {
                return x * g.add(Transpose{{1, 2, 0}}, recur(x, {Cell::gru})[1]);
              }),
              "Recurrent \"layer\": its last state depends on all steps");
  CHECK_ERROR(refusal([](Graph&, const AnyValue& x) {
                return recur(decode(x, 4, 2, {1, 2}), {Cell::gru})[0];
              }),
              "Recurrent \"layer\": its input starts late");
  CHECK_ERROR(refusal([](Graph& g, const AnyValue& x) -> AnyValue {
                const AnyValue length = g.add(Slice{{2}, {3}}, g.add(ShapeOf{}, x).named("sizes"));
                return x / g.add<float>(Cast{}, length);
              }),
              "\"sizes\": the model depends on the length of its whole signal");
  CHECK_ERROR(refusal([](Graph& g, const AnyValue& x) {
                const AnyValue w = weights(g, {1, 5, 5});
                const AnyValue lengths = g.constant(Tensor::full(DType::i32, {2}, 9));
                const AnyValue steps = g.add(Transpose{{2, 0, 1}}, x);
                return g.value({g.add_node(Recurrent{}, {steps, w, w, {}, {}, {}, lengths})});
              }),
              "it is given lengths");
  // The padding is no longer zero once a bias has been added to it.
  CHECK_ERROR(refusal([](Graph& g, const AnyValue& x) -> AnyValue {
                return conv(encode(g.add(Pad{{2, 0}, {2}}, x), 1, 1, 0), 1, {0, 0});
              }),
              "it reads what precedes the signal");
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
  Stream stream(on_signal(codec), {"time", 64});
  const Tensors block{part_of(signal(), 0, 40)};
  const Tensors first = stream.run(block);
  Stream copy = stream;
  CHECK_ERROR(stream.run(block, Tensors{part_of(signal(), 0, 41)}), "must have 40 steps");
  CHECK_ERROR(stream.run({part_of(signal(), 0, 45)}), "not a multiple of the model's stride");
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
