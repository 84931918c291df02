/// The engine for 8-bit integers, against 64-bit arithmetic and against the compositions.

#include <random>

#include <tenon/ops/builtins.hpp>

#include "runtime/tuned.hpp"

namespace tenon::test {
namespace {

using namespace ops;

constexpr DType byte_types[] = {DType::u8, DType::i8};

/// Over the whole range of a byte, or else from `least` to `greatest`.
Tensor random_codes(DType dtype, const Ints& shape, int least = 0, int greatest = 255) {
  static std::mt19937 bits(19);  // NOLINT(*-msc51-cpp, *-msc32-c)
  const Tensor codes(DType::i32, shape);
  for (std::int32_t& code : codes.values<std::int32_t>())
    code = least + static_cast<int>(bits() % (greatest - least + 1));
  return codes.cast(dtype);
}

/// On each set of loops, with 1 and 3 threads. The plan must have this step.
void check_bits(const Graph& g, const Tensors& inputs, const Tensors& expected,
                const std::string& step) {
  for (const Isa isa : supported_isas()) {
    for (int way = 0; way < 4 && isa != Isa::portable; ++way) {
      const CpuOptions options{
          .threads = 1 + way / 2 * 2, .isa = isa, .dot_products = way % 2 == 1};
      INFO(to_string(isa), ", ", options.threads, " threads, dot products ", options.dot_products);
      Context context(compile(g, {cpu(options)}));
      CHECK(context.run(inputs) == expected);
      if (way == 0) {
        const std::string steps = steps_of(context, inputs);
        CHECK_MESSAGE(steps.find(step) != std::string::npos, steps);
      }
    }
  }
  CHECK(run_reference(passes::OptimiseFor{cpu({.threads = 1})}(g), inputs) == expected);
}

void check_bits(const Graph& g, const Tensors& inputs, const std::string& step) {
  check_bits(g, inputs, run_reference(g, inputs), step);
}

void check_product(const Tensor& a, const Tensor& b, const Tensor& a_zero, const Tensor& b_zeros) {
  const std::int64_t depth = b.shape()[0];
  const std::int64_t columns = b.shape()[1];
  const auto [x, w, x_zero, w_zeros] =
      std::array{a.to_vector<std::int64_t>(), b.to_vector<std::int64_t>(),
                 a_zero.to_vector<std::int64_t>(), b_zeros.to_vector<std::int64_t>()};
  const Tensor sums(DType::i64, {a.shape()[0], columns});
  for (std::int64_t i = 0; std::int64_t& sum : sums.values<std::int64_t>()) {
    for (std::int64_t k = 0; k < depth; ++k) {
      sum += (x[i / columns * depth + k] - x_zero[0]) *
             (w[k * columns + i % columns] - w_zeros[i % std::ssize(w_zeros)]);
    }
    ++i;
  }
  Graph g;
  const AnyValue left = g.input("a", a.type());
  g.output("y", g.add(MatMulInteger{}, left, g.constant(b), g.input("zero", a_zero.type()),
                      g.constant(b_zeros)));
  check_bits(g, {a, a_zero}, {sums.cast(DType::i32)}, "PackedMatMulInteger");
}

TEST_CASE("integer products equal 64-bit arithmetic") {
  for (const DType left : byte_types) {
    for (const DType right : byte_types) {
      for (const auto& [rows, depth, columns] :
           {std::array<int, 3>{1, 1, 1}, {5, 67, 130}, {221, 24, 49}}) {
        check_product(random_codes(left, {rows, depth}), random_codes(right, {depth, columns}),
                      random_codes(left, {}), random_codes(right, {columns}));
      }
    }
  }
  check_product(random_codes(DType::u8, {30, 100}), random_codes(DType::i8, {100, 200}, -64, 64),
                random_codes(DType::u8, {}), Tensor(DType::i8, {}));
}

TEST_CASE("no sum of extreme integers saturates") {
  for (const int weight : {127, -128, 64, -64, 65, -65}) {
    INFO("all 255 against all ", weight);
    check_product(Tensor::full(DType::u8, {13, 600}, 255),
                  Tensor::full(DType::i8, {600, 20}, weight), Tensor(DType::u8, {}),
                  Tensor(DType::i8, {}));
  }
  check_product(Tensor::full(DType::i8, {2, 40'000}, -128),
                Tensor::full(DType::u8, {40'000, 3}, 255), Tensor::full(DType::i8, {}, 127),
                Tensor(DType::u8, {}));
}

TEST_CASE("a product of two inputs is exact at the depth where f32 stops being so") {
  for (const std::int64_t depth : {258, 259}) {
    Graph g;
    const AnyValue a = g.input<std::uint8_t>("a", {depth});
    g.output("y", g.add(MatMulInteger{}, a, a));
    CHECK(run(g, {Tensor::full(DType::u8, {depth}, 255)})[0] ==
          Tensor::full(DType::i32, {}, 255.0L * 255 * depth));
  }
}

TEST_CASE("integer convolutions pad with the zero point") {
  struct Case {
    ConvInteger op;
    Ints x;
    Ints filters;
  };
  const Case cases[] = {
      {{.strides = {2, 2}, .pads = {3, 3, 3, 3}}, {2, 3, 17, 15}, {20, 3, 7, 7}},
      {{.strides = {2, 3}}, {1, 8, 9, 10}, {70, 8, 1, 1}},
      {{.dilations = {2, 3}, .pads = {1, 0, 4, 2}}, {1, 5, 9, 10}, {6, 5, 3, 2}},
      {{.auto_pad = AutoPad::same_lower, .channels = Channels::last}, {3, 41, 12}, {17, 4, 12}},
      {{.pads = {1, 0, 1, 0, 1, 1}}, {1, 2, 4, 5, 6}, {3, 2, 2, 3, 2}},
      {{.pads = {1, 1, 1, 1}, .groups = 75}, {2, 75, 12, 11}, {75, 1, 3, 3}},
      {{.strides = {2, 2}, .dilations = {1, 2}, .groups = 32}, {1, 32, 13, 14}, {32, 1, 5, 3}}};
  for (const auto& [op, shape, filters] : cases) {
    for (const DType dtype : byte_types) {
      INFO(to_string(shape), " of ", to_string(dtype));
      const DType other = byte_types[filters[0] % 2];
      Graph g;
      g.output("y",
               g.add(op, g.input("x", {dtype, shape}), g.constant(random_codes(other, filters)),
                     g.constant(random_codes(dtype, {})),
                     g.constant(random_codes(other, {filters[0]}))));
      check_bits(g, {random_codes(dtype, shape)}, "PackedConvInteger");
    }
  }
}

TEST_CASE("formulas and requantisation fuse into an integer product, and change no bit") {
  const auto check_tail = [](std::int64_t columns, const std::string& step, const auto& tail) {
    Graph g;
    const AnyValue x = g.input<std::uint8_t>("x", {27, 20});
    const AnyValue other = g.input<std::int8_t>("other", {27, columns});
    g.output("y",
             tail(g, g.add(MatMulInteger{}, x, g.constant(random_codes(DType::i8, {20, columns}))),
                  other));
    check_bits(g, {random_codes(DType::u8, {27, 20}), random_codes(DType::i8, {27, columns})},
               step);
  };
  const auto number = [](Graph& g, DType dtype, double value) {
    return g.constant(Tensor::full(dtype, {}, value));
  };
  const auto requantised = [&](Graph& g, const AnyValue& sums, DType dtype) -> AnyValue {
    const Ints columns{sums.shape()[1].size()};
    return g.add(Requantise{}, sums, number(g, DType::f32, 0.003), weights(g, columns),
                 number(g, DType::f32, 0.7), number(g, dtype, 31),
                 g.constant(random_codes(DType::i32, columns, -9000, 9000)));
  };
  for (const DType dtype : byte_types) {
    check_tail(37, "PackedMatMulInteger+Formula", [&](Graph& g, AnyValue sums, AnyValue other) {
      const AnyValue own = g.add(Dequantise{}, requantised(g, sums, dtype),
                                 number(g, DType::f32, 0.1), number(g, dtype, 31));
      const AnyValue residual =
          g.add(Dequantise{}, other, number(g, DType::f32, 0.07), number(g, DType::i8, -5));
      return g.add(Quantise{}, g.add(Relu{}, own + residual), number(g, DType::f32, 0.11),
                   number(g, dtype, 3));
    });
  }
  check_tail(70, "PackedMatMulInteger+Cast+Mul+Add", [](Graph& g, AnyValue sums, AnyValue) {
    const AnyValue scaled = cast<float>(sums) * weights(g, {70});
    return scaled + weights(g, {70}) + weights(g, {27, 70});
  });
  // These leave work to the interpreter: on floats, on rounded ones and on the sums themselves.
  check_tail(500, "PackedMatMulInteger+Cast+Mul+Formula", [](Graph& g, AnyValue sums, AnyValue) {
    return formula([](auto x) { return x / (1 + math::abs(x)); },
                   cast<float>(sums) * weights(g, {500}));
  });
  check_tail(50, "PackedMatMulInteger+Formula", [&](Graph& g, AnyValue sums, AnyValue other) {
    return g.add(Max{}, requantised(g, sums, DType::i8), other);
  });
  check_tail(450, "PackedMatMulInteger+Formula", [](Graph&, AnyValue sums, AnyValue other) {
    return formula([](auto sum, auto term) { return sum % 7 + term; }, sums, other);
  });
}

TEST_CASE("operators between dequantisers and a quantiser run on integers") {
  Graph g;
  // With powers of two for scales, the float operators are exact too.
  const auto scale = [&](const Ints& shape, int exponent) {
    return g.constant(Tensor::full(DType::f32, shape, std::ldexp(1.0, exponent)));
  };
  const AnyValue zero = g.constant(Tensor::scalar<std::uint8_t>(101));
  const auto rounded = [&](const AnyValue& x) -> AnyValue {
    return g.add(Dequantise{}, g.add(Quantise{}, x, scale({}, -4), zero), scale({}, -4), zero);
  };
  const auto filters = [&](const Ints& shape) -> AnyValue {
    const Tensor scales = Tensor::full(DType::f32, {shape[0]}, 0x1p-10);
    scales.values<float>()[1] *= 2;
    return g.add(Dequantise{0}, g.constant(random_codes(DType::i8, shape)), g.constant(scales));
  };
  const auto bias = [&](std::int64_t count) -> AnyValue {
    const Tensor scales = Tensor::full(DType::f32, {count}, 0x1p-14);
    scales.values<float>()[1] *= 2;
    return g.add(Dequantise{0}, g.constant(random_codes(DType::i32, {count}, -9999, 9999)),
                 g.constant(scales));
  };
  const AnyValue x = rounded(g.input<float>("x", {"batch", 3, 9, 8}));
  const AnyValue a =
      rounded(g.add(Conv{.pads = {1, 1, 1, 1}}, x, filters({20, 3, 3, 3}), bias(20)));
  const AnyValue b = rounded(g.add(Relu{}, g.add(Conv{.pads = {1, 1, 1, 1}, .groups = 20}, a,
                                                 filters({20, 1, 3, 3}), bias(20))));
  // Weights that are still floats, and a bias that is not in the steps of the sums.
  const AnyValue learnt = g.add(Quantise{}, weights(g, {20, 20, 1, 1}), scale({}, -8), zero);
  const AnyValue c =
      rounded(g.add(Conv{}, b, g.add(Dequantise{}, learnt, scale({}, -8), zero), bias(20)));
  const AnyValue rows = rounded(g.add(Flatten{}, g.add(MaxPool{{4, 4}, {4, 4}}, a + c)));
  g.output("y", g.add(Gemm{.transpose_b = true}, rows, filters({10, 80}), bias(10)));

  const Tensors inputs{Tensor::random(DType::f32, {2, 3, 9, 8}, 1)};
  check_bits(g, inputs, "PackedMatMulInteger");
  const std::string steps = outline(passes::OptimiseFor{cpu({.threads = 1})}(g));
  for (std::size_t at = 0; (at = steps.find("Conv", at)) != std::string::npos; ++at)
    CHECK(steps.compare(at, 11, "ConvInteger") == 0);
}

TEST_CASE("dynamic quantisation equals its composition") {
  Graph g;
  const AnyValue x = g.input<float>("x", {"size"});
  for (const AnyValue& y : g.values(g.add_node(QuantiseDynamically{}, {x})))
    g.output("y" + std::to_string(y.entry().index), y);
  for (const Tensor& values : {Tensor::random(DType::f32, {70'003}, 1), floats({3}, {1, 2.5, 255}),
                               floats({2}, {-3, -1}), floats({2}, {0, 0}), floats({0}, {})}) {
    check_bits(g, {values}, run_reference(g, {values}),
               values.size() > 0 ? "DynamicQuantiser" : "");
  }
  const Tensors spoilt = run(g, {floats({3}, {1, NAN, 2})});
  CHECK(spoilt[0] == Tensor(DType::u8, {3}));
  CHECK(std::isnan(spoilt[1].values<float>()[0]));
}

TEST_CASE("a dynamically quantised product has one plan, and binds new sizes without allocating") {
  Graph g;
  const std::vector<AnyValue> x =
      g.values(g.add_node(QuantiseDynamically{}, {g.input<float>("x", {"length", 40})}));
  const AnyValue sums =
      g.add(MatMulInteger{}, x[0], g.constant(random_codes(DType::i8, {40, 50})), x[2]);
  g.output("y", g.add(Abs{}, cast<float>(sums) * (x[1] * weights(g, {50}))));
  Context context(compile(g, {.backend = cpu({.threads = 1}), .bounds = {{"length", 64}}}));
  for (const std::int64_t length : {64, 3, 37, 21, 50, 11}) {
    const Tensors inputs{Tensor::random(DType::f32, {length, 40}, length)};
    const Tensors outputs{Tensor(DType::f32, {length, 50})};
    const std::int64_t before = allocation_count();
    context.run(inputs, outputs);
    const std::int64_t allocated = allocation_count() - before;
    CHECK(allocated == 0);
    CHECK(outputs == run_reference(g, inputs));
  }
}

TEST_CASE("tuned maps convert floats to bytes as the portable ones do") {
  const Tensor x =
      floats({20}, {0,    -0.9F, 1.5F,  127,    128,      255.9F,    256, -1, -129, 1e9F,
                    3e9F, -3e9F, 1e19F, -1e19F, INFINITY, -INFINITY, NAN, 77, 300,  -200});
  Graph g;
  const AnyValue input = g.input<float>("x", {20});
  for (const DType dtype : byte_types) {
    g.output(to_string(dtype), cast(input, dtype));
    g.output("through " + to_string(dtype), cast<float>(cast(-input, dtype)));
  }
  check_bits(g, {x}, "Cast");
}

TEST_CASE("max pooling of integers gives the least one for a window of padding") {
  for (const auto& [dtype, least] : {std::pair{DType::u8, 0}, {DType::i8, -128}}) {
    Graph g;
    g.output("y", g.add(MaxPool{.kernel = {2}, .pads = {2, 0}}, g.input("x", {dtype, {1, 1, 3}})));
    check_bits(g, {Tensor::of<int>({1, 1, 3}, {9, 127, 4}).cast(dtype)},
               {Tensor::of<int>({1, 1, 4}, {least, 9, 127, 127}).cast(dtype)}, "MaxPool");
  }
}

}  // namespace
}  // namespace tenon::test
