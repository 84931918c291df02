/// Products with weights in blocks or in half types. The oracle is a loop in double precision.

#include <tenon/ops/builtins.hpp>

#include "runtime/block_product.hpp"
#include "runtime/tuned.hpp"

namespace tenon::test {
namespace {

std::vector<CpuOptions> integer_sets(int threads = 1) {
  std::vector<CpuOptions> all;
  for (const Isa isa : supported_isas()) {
    for (const bool dot_products : {false, true}) {
      if (isa != Isa::portable)
        all.push_back({.threads = threads, .isa = isa, .dot_products = dot_products});
    }
  }
  return all;
}

/// Each strip of a row as multiples of a 127th of its largest element.
Tensor rounded_in_strips(const Tensor& a, std::int64_t length) {
  std::vector<float> x = a.to_vector<float>();
  const std::int64_t depth = a.shape()[1];
  for (std::int64_t first = 0; first < a.size();) {
    const std::span strip = std::span(x).subspan(first, std::min(length, depth - first % depth));
    const float step =
        std::abs(std::ranges::max(strip, {}, [](float each) { return std::abs(each); })) / 127;
    for (float& each : strip) each = std::nearbyint(each / step) * step;
    first += std::ssize(strip);
  }
  return Tensor::of(a.shape(), x);
}

void check_block_product(const BlockProduct& product) {
  const auto [depth, columns, bits, block_size, level] = product.op;
  INFO(bits, " bits in blocks of ", block_size, " at level ", level);
  const Graph g = product.graph("rows");
  std::vector<std::pair<Tensor, Tensor>> cases;
  for (const std::int64_t rows : {1, 2, 5, 15}) {
    const Tensor a = Tensor::random(DType::f32, {rows, depth}, rows);
    cases.emplace_back(
        a, product.expected(
               level == 4 ? rounded_in_strips(a, std::min<std::int64_t>(block_size, 32)) : a));
  }
  for (const CpuOptions& options : integer_sets()) {
    INFO(to_string(cpu(options)), options.dot_products ? " with dot products" : "");
    Context context(compile(g, {cpu(options)}));
    for (const auto& [a, y] : cases) check_close(context.run({a}), {y}, 2e-6);
  }
  const Tensor& a = cases.back().first;
  check_close(run_reference(g, {a}), {product.expected(a)}, 2e-6);
  Context portable((optimise_for(cpu()) | plan_memory |
                    lower(cpu({1, Isa::portable})))(product.graph(a.shape()[0])));
  check_close(portable.run({a}), {product.expected(a)}, 2e-6);
}

TEST_CASE("MatMulNBits is right in every width, block, kind of zero point and level") {
  const std::array<std::optional<DType>, 3> zero_types{std::nullopt, DType::u8, DType::f32};
  for (int turn = 0; const std::int64_t bits : {2, 4, 8}) {
    for (const std::int64_t block_size : {16, 32, 128}) {
      for (const std::int64_t level : {0, 4}) {
        const std::int64_t depth = turn % 4 < 2 ? 384 : 301;
        check_block_product({{depth, 35 + 11 * turn % 50, bits, block_size, level},
                             zero_types.at((turn / 2 + turn / 6) % 3)});
        ++turn;
      }
    }
  }
}

TEST_CASE("the largest codes times the largest activations do not saturate") {
  for (const std::int64_t bits : {2, 4, 8}) {
    BlockProduct product{{256, 40, bits, 64, 4}, DType::u8};
    product.codes = Tensor::full(DType::u8, product.codes.shape(), 255);
    product.zeros = Tensor(DType::u8, product.zeros.shape());
    product.scales = Tensor::full(DType::f32, product.scales.shape(), 1);
    product.bias = Tensor(DType::f32, {40});
    for (const CpuOptions& options : integer_sets()) {
      for (const int each : {127, -127}) {
        const Tensor y =
            run(product.graph(7), {Tensor::full(DType::f32, {7, 256}, each)}, {cpu(options)})[0];
        CHECK(y == Tensor::full(DType::f32, {7, 40}, 256 * each * ((1 << bits) - 1)));
      }
    }
  }
}

TEST_CASE("activations are rounded only where that is permitted, and a NaN stays in its row") {
  const Tensor a = Tensor::random(DType::f32, {3, 64}, 1);
  const BlockProduct product{{64, 20}};
  check_close(run(product.graph(3), {a}), {product.expected(a)}, 2e-6);
  if (supported_isas().back() == Isa::portable) return skip("nothing rounds here");
  const Program rounding = compile(product.graph(3), {cpu({.round_activations = true})});
  check_close(Context(rounding).run({a}), {product.expected(rounded_in_strips(a, 32))}, 2e-6);

  std::ranges::fill(a.values<float>().first(64), 0);
  a.values<float>()[100] = NAN;
  const Tensor y = Context(rounding).run({a})[0];
  CHECK(std::ranges::equal(y.values<float>().first(20), product.bias.values<float>()));
  for (int i = 20; i < 60; ++i) CHECK(std::isnan(y.values<float>()[i]) == (i < 40));
}

TEST_CASE("a formula fuses into a narrow product, whose bits do not depend on the threads") {
  for (const std::int64_t level : {0, 4}) {
    for (const std::int64_t rows : {1, 300}) {
      Graph g;
      const AnyValue a = g.input<float>("a", {rows, 288});
      g.output("y", math::tanh((BlockProduct{{288, 288, 4, 32, level}}.add(a) + a) / 64));
      // Rounding these again changes nothing.
      const Tensors inputs{rounded_in_strips(random_inputs(g)[0], 32)};
      Context context(compile(g, {cpu({1})}));
      const Tensors outputs = context.run(inputs);
      if (supported_isas().back() != Isa::portable)
        CHECK(steps_of(context, inputs) == "NarrowMatMul+Add+Add+Div+Formula");
      CHECK(run(g, inputs, {cpu({3})}) == outputs);
      check_close(outputs, run(g, inputs, {cpu({1}), false}));
    }
  }
}

TEST_CASE("every half weight is widened exactly") {
  for (const DType dtype : {DType::f16, DType::bf16}) {
    const Tensor row(dtype, {1, 65536});
    std::iota(reinterpret_cast<std::uint16_t*>(row.data()),
              reinterpret_cast<std::uint16_t*>(row.data()) + 65536, 0);
    Graph g;
    g.output("y", g.add(ops::MatMul{}, g.input<float>("a", {"rows", 1}),
                        cast(g.constant(row), DType::f32)));
    const std::vector<float> exact = row.to_vector<float>();
    for (const CpuOptions& options : integer_sets()) {
      Context context(compile(g, {cpu(options)}));
      for (const std::int64_t rows : {1, 6}) {
        const Tensor y = context.run({Tensor::full(DType::f32, {rows, 1}, 1)})[0];
        const auto is_same = [](float a, float b) {
          return a == b || (std::isnan(a) && std::isnan(b));
        };
        CHECK(std::ranges::equal(y.values<float>().last(65536), exact, is_same));
      }
    }
  }
}

TEST_CASE("half weights stay narrow however a product is spelled") {
  for (const std::int64_t rows : {1, 3, 40}) {
    Graph g;
    const AnyValue a = g.input<float>("a", {rows, 301});
    const AnyValue w = g.constant(Tensor::random(DType::f16, {70, 301}, 1));
    const AnyValue wide = cast(w, DType::f32);
    g.output("product", g.add(ops::MatMul{}, a, g.add(ops::Transpose{}, wide)));
    g.output("gemm", g.add(ops::Gemm{.alpha = 2, .beta = 3, .transpose_b = true}, a * a, wide,
                           weights(g, {70})));
    const AnyValue dense = g.add(ops::Dense{.units = 70, .has_bias = false},
                                 g.input("h", {DType::f16, {rows, 301}}), w);
    g.output("dense", cast(dense, DType::f32));
    check_tuned(g, random_inputs(g), std::nullopt, 1e-3);
    if (supported_isas().back() == Isa::portable) continue;
    const Graph planned = optimise_for(cpu())(g);
    for (NodeId id = 0; id < planned.size(); ++id) {
      const auto* constant = planned[id].op.as<Constant>();
      CHECK((constant == nullptr || constant->value.size() <= 70 ||
             constant->value.dtype() == DType::u8));
    }
  }
}

TEST_CASE("a Dequantise before a product leaves the weights in their own size") {
  struct Form {
    DType codes;
    std::int64_t block_size;
    bool is_transposed;
    bool has_zeros;
  };
  for (const auto [dtype, block_size, is_transposed, has_zeros] :
       {Form{DType::i4, 32, false, false},
        {DType::u4, 16, true, true},
        {DType::i2, 64, true, true},
        {DType::u8, 0, false, true},
        {DType::i8, 0, true, false},
        {DType::i8, 256, false, true}}) {
    const auto shape = [transposes = is_transposed](std::int64_t depth) {
      return transposes ? Ints{90, depth} : Ints{depth, 90};
    };
    const Ints of_scales = block_size > 0 ? shape(detail::ceil_div(200, block_size)) : Ints{90};
    Graph g;
    const AnyValue zeros =
        has_zeros ? g.constant(random_bytes(of_scales, 1).cast(dtype)) : AnyValue();
    const ops::Dequantise op{is_transposed == (block_size > 0) ? 1 : 0, block_size};
    const AnyValue w = g.value({g.add_node(
        op, {g.constant(random_bytes(shape(200), 2).cast(dtype)), weights(g, of_scales), zeros})});
    g.output("y",
             g.add(ops::MatMul{.transpose_b = is_transposed}, g.input<float>("a", {2, 3, 200}), w));
    check_tuned(g, "NarrowMatMul");
  }
}

TEST_CASE("weights, scales and zero points of the wrong size are refused by node and name") {
  const auto with = [](Tensor BlockProduct::* part) {
    BlockProduct product{{100, 8}, DType::u8};
    product.*part = Tensor((product.*part).dtype(), {7});
    return product.graph(1);
  };
  CHECK_ERROR(with(&BlockProduct::codes),
              "\"layer\": codes must have the elements of [8,4,16], got [7]");
  CHECK_ERROR(with(&BlockProduct::scales), "scales must have the elements of [8,4]");
  CHECK_ERROR(with(&BlockProduct::zeros), "zero_points must have the elements of [8,2]");
  CHECK_ERROR((BlockProduct{{96, 8, 3}}.graph(1)), "bits must be 2, 4 or 8");
  CHECK_ERROR((BlockProduct{{96, 8, 4, 48}}.graph(1)), "a power of two");
  Graph g;
  CHECK_ERROR(g.add_node(ops::MatMulNBits{32, 1},
                         {g.input<float>("a", {32}), g.constant(random_bytes({16}, 1))}),
              "scales");
}

TEST_CASE("a table in blocks gives its rows, and 4-bit codes are kept two to a byte") {
  for (const DType dtype : {DType::i4, DType::u4}) {
    for (const bool has_zeros : {false, true}) {
      const Tensor codes = random_bytes({9, 48}, 1).cast(dtype);
      const Tensor zeros = random_bytes({9, 3}, 2).cast(dtype);
      const Tensor scales = Tensor::random(DType::f32, {9, 3}, 3);
      Graph g;
      const AnyValue ids = g.input<std::int64_t>("ids", {2, 2});
      const std::vector<AnyValue> inputs{g.constant(codes), ids, g.constant(scales),
                                         has_zeros ? g.constant(zeros) : AnyValue()};
      g.output("y", g.value({g.add_node(ops::GatherBlockQuantised{.block_size = 16}, inputs)}));
      Graph whole = g;
      const NodeId table =
          whole.add_node(ops::Dequantise{1, 16}, {whole.constant(codes), whole.constant(scales),
                                                  has_zeros ? whole.constant(zeros) : AnyValue()});
      whole.output("rows",
                   whole.add(ops::Gather{}, whole.value({table}), whole.value(ids.entry())));
      const Tensors given{Tensor::of<std::int64_t>({2, 2}, {8, 0, -2, 3})};
      const Tensors expected = run_reference(whole, given);
      CHECK(expected[0] == expected[1]);
      CHECK(run(g, given)[0] == expected[1]);
      if (supported_isas().back() != Isa::portable)
        CHECK(to_string(optimise_for(cpu())(g)).find("u8[9,24]") != std::string::npos);
    }
  }
}

}  // namespace
}  // namespace tenon::test
