/// A saved plan gives the bits of the program that it was saved from, or is refused.

#include <random>

#include <tenon/graph/repeat.hpp>
#include <tenon/io/plan_file.hpp>
#include <tenon/runtime/quantise.hpp>

#include "io/file.hpp"
#include "io/plan/checksum.hpp"
#include "runtime/decoders.hpp"
#include "support/examples.hpp"
#include "support/onnx_writer.hpp"
#include "support/subgraph.hpp"

namespace tenon::test {
namespace {

using namespace ops;

struct PlanFile {
  Folder folder;
  std::filesystem::path file = folder / "model.plan";
  Backend one_thread = cpu({.threads = 1});

  /// It is loaded for another number of threads.
  void check_same_bits(const Graph& g, const std::vector<Tensors>& runs, PlanOptions options = {},
                       const PlanOperators& known = {}) const {
    static const Backend three_threads = cpu({.threads = 3});
    options.compile.backend = one_thread;
    save_plan(g, file, options);
    Context saved(load_plan(file, three_threads, known));
    Context compiled(compile(g, options.compile));
    for (const Tensors& inputs : runs) CHECK(saved.run(inputs) == compiled.run(inputs));
  }
};

Tensors normal_input(const Ints& shape) { return {Tensor::random(DType::f32, shape, 1)}; }

/// Over 2 MB of filters, for each of the CPU's ways to convolve.
Graph image_network(const Shape& image) {
  Graph g;
  const auto filters = [&](const Ints& shape) {
    return g.constant(Tensor::random(DType::f32, shape, g.size(), 0.05));
  };
  const Conv same{.pads = {1, 1, 1, 1}};
  AnyValue x = g.add(Conv{.strides = {2, 2}, .pads = {1, 1, 1, 1}}, g.input<float>("x", image),
                     filters({48, 3, 3, 3}));
  x = g.add(Relu{}, g.add(same, x, filters({48, 48, 3, 3}), filters({48})));
  x = g.add(Conv{}, g.add(MaxPool{.kernel = {2, 2}, .strides = {2, 2}}, x),
            filters({350, 48, 1, 1}));
  x = g.add(Conv{.groups = 2}, x, filters({256, 175, 1, 1}));
  x = g.add(same, x, filters({208, 256, 3, 3}));
  g.output("y", g.add(ConvTranspose{.strides = {2, 2}}, x, filters({208, 9, 3, 3})));
  return g;
}

TEST_CASE_FIXTURE(PlanFile, "the plan of each operator's example can be saved") {
  for (const Example& example : examples()) {
    INFO(std::string(example.op.name()));
    const Graph fixed = graph_of(example);
    const Tensors inputs = random_inputs(fixed);
    check_same_bits(fixed, {inputs});
    if (inputs.empty()) continue;

    Graph open;
    std::vector<AnyValue> values;
    PlanOptions options{.examples = {example.shapes}};
    for (const Ints& shape : example.shapes)
      values.push_back(
          open.input(std::to_string(open.size()), {DType::f32, Shape::of_rank(shape.size())}));
    if (const Tensor& last = example.last)
      values.push_back(open.constant(is_float(last.dtype()) ? last.cast(DType::f32) : last));
    for (const AnyValue& output : open.values(open.add_node(example.op, values)))
      open.output("", output);
    // Bounds keep the likely examples small.
    for (const NodeId id : open.inputs()) {
      Shape named;
      for (int axis = 0; axis < open.type({id}).shape.rank(); ++axis) {
        const std::int64_t size = inputs[id].shape()[axis];
        named.push_back(detail::concat("n", id, "_", axis));
        options.compile.bounds.emplace(named[axis].name(), size);
      }
      open.refine({id}, {{}, named});
    }
    check_same_bits(open, {inputs}, options);
  }
}

TEST_CASE_FIXTURE(PlanFile, "a saved plan holds filters only packed, and serves any image") {
  const Graph fixed = image_network({1, 3, 40, 40});
  std::int64_t weights = 0;
  for (NodeId id = 0; id < fixed.size(); ++id) {
    if (const auto* constant = fixed[id].op.as<Constant>()) weights += constant->value.byte_size();
  }
  const auto running = PlanOperators::only(convolution, pooling, operators<Relu>);
  check_same_bits(fixed, {normal_input({1, 3, 40, 40})}, {}, running);
  CHECK(std::filesystem::file_size(file) < 1.5 * weights);

  // The small images want other forms of the filters than those that were saved.
  const Graph open = image_network({"batch", 3, "height", "width"});
  const std::vector runs{normal_input({1, 3, 64, 48}), normal_input({2, 3, 9, 12}),
                         normal_input({1, 3, 8, 8})};
  check_same_bits(open, runs, {.examples = {{{1, 3, 8, 8}}}}, running);
  CHECK(std::filesystem::file_size(file) < 3 * weights);
  for (const Tensors& inputs : runs) {
    check_close(Context(load_plan(file)).run(inputs),
                run_reference(image_network(inputs[0].shape()), inputs), 1e-4);
  }
}

TEST_CASE("a program with open sizes frees its plain filters") {
  Graph g = image_network({"batch", 3, "height", "width"});
  // In this layout no pass makes another tensor of them.
  Tensor filters = Tensor::random(DType::f32, {300, 3, 3, 16}, 1);
  const std::weak_ptr<std::byte> given = filters.storage();
  const Conv conv{.pads = {2, 1, 2, 1}, .channels = Channels::last};
  const Tensor bias = Tensor::random(DType::f32, {300}, 2);
  g.output("z", g.add(conv, g.input<float>("other", {1, "rows", 4, 16}),
                      g.constant(std::exchange(filters, {})), g.constant(bias)));
  const Model model(std::move(g));
  CHECK(given.expired() == (supported_isas().back() != Isa::portable));

  // An image of padding alone goes to the portable kernel, which reads plain filters.
  const Tensor z =
      model.run({normal_input({1, 3, 16, 16})[0], Tensor(DType::f32, {1, 0, 4, 16})})[1];
  CHECK(std::ranges::equal(z.values<float>().last(300), bias.values<float>()));
}

TEST_CASE_FIXTURE(PlanFile, "a table that is tied to a matrix is held once") {
  constexpr std::int64_t tokens = 4111;
  const Tensor table = Tensor::random(DType::f32, {tokens, 128}, 1);
  Graph swap;
  swap.output("", swap.add(Transpose{}, swap.constant(table)));
  const Tensor tied = run(swap, {})[0];
  const Tensor nearly_tied = tied.clone();
  nearly_tied.values<float>().back() += 1;

  const Tensors ids{Tensor::of<std::int64_t>({1, 5}, {0, tokens - 1, 17, -2, 4000})};
  for (const Tensor& matrix : {table, tied, nearly_tied}) {
    Graph g;
    const AnyValue rows =
        g.add(Gather{}, g.constant(table), g.input<std::int64_t>("ids", {"batch", "length"}));
    g.output("rows", rows);
    g.output("logits", g.add(MatMul{.transpose_b = matrix == table}, rows, g.constant(matrix)));
    check_same_bits(g, {ids});
    const Model model(load_plan(file));
    check_close(model.run(ids), run_reference(g, ids));
    CHECK_ERROR(model.run({Tensor::of<std::int64_t>({1, 1}, {tokens})}), "out of range");
    if (supported_isas().back() == Isa::portable) continue;
    CHECK((std::filesystem::file_size(file) < 1.2 * table.byte_size()) == (matrix != nearly_tied));
  }
}

TEST_CASE_FIXTURE(PlanFile, "so is a tied table of halves") {
  const Tensor table = Tensor::random(DType::f32, {4111, 128}, 1).cast(DType::f16);
  Graph g;
  const AnyValue tied = g.constant(table);
  const AnyValue rows = g.add(Gather{}, tied, g.input<std::int64_t>("ids", {"batch", "length"}));
  g.output("rows", rows);
  g.output("logits", g.add(MatMul{.transpose_b = true}, rows, tied));
  const Tensors ids{Tensor::of<std::int64_t>({1, 4}, {0, 4110, 17, -2})};
  check_same_bits(g, {ids});
  check_close(Model(load_plan(file)).run(ids), run_reference(g, ids), 2e-3);
  if (supported_isas().back() != Isa::portable)
    CHECK(std::filesystem::file_size(file) < 1.2 * table.byte_size());
}

TEST_CASE_FIXTURE(PlanFile, "so is a tied table of codes") {
  constexpr std::int64_t tokens = 8203;
  constexpr std::int64_t row_bytes = 144;
  const Tensors ids{Tensor::of<std::int64_t>({1, 4}, {0, tokens - 1, 17, -2})};
  const auto bytes = [](const Ints& shape) {
    const Tensor all(DType::u8, shape);
    std::ranges::generate(all.values<std::uint8_t>(), std::mt19937(shape.back()));
    return all;
  };
  struct Form {
    std::int64_t bits, block_size;
    bool has_zeros, is_tied = true;
  };
  for (const auto& [bits, block_size, has_zeros, is_tied] :
       {Form{4, 32, false}, Form{4, 32, true}, Form{8, 16, true}, Form{2, 64, true},
        Form{4, 32, true, false}}) {
    const std::int64_t depth = row_bytes * 8 / bits;
    const std::int64_t blocks = depth / block_size;
    const Tensor factors = Tensor::random(DType::f32, {tokens, blocks}, 1, 0.1 / (1 << bits));
    const Tensor own_factors = factors.clone();
    if (!is_tied) own_factors.values<float>().back() += 1;
    Graph g;
    const AnyValue codes = g.constant(bytes({tokens, blocks, row_bytes / blocks}));
    AnyValue zeros;
    if (has_zeros) zeros = g.constant(bytes({tokens, (blocks * bits + 7) / 8}));
    const AnyValue rows =
        g.add(GatherBlockQuantised{0, 1, block_size, bits}, g.add(Reshape{{tokens, -1}}, codes),
              g.input<std::int64_t>("ids", {"batch", "length"}), g.constant(own_factors), zeros);
    g.output("rows", rows);
    g.output("logits", g.add(MatMulNBits{depth, tokens, bits, block_size}, rows, codes,
                             g.constant(factors), zeros));
    check_same_bits(g, {ids});
    const Model model(load_plan(file));
    const Tensors results = model.run(ids);
    const Tensors expected = run_reference(g, ids);
    CHECK(results[0] == expected[0]);
    check_close(results, expected, 1e-4);
    CHECK_ERROR(model.run({Tensor::of<std::int64_t>({1, 1}, {tokens})}), "out of range");
    if (supported_isas().back() == Isa::portable) continue;
    const auto once = static_cast<double>(tokens * (row_bytes + 5 * blocks));
    CHECK((std::filesystem::file_size(file) < 1.3 * once) == is_tied);
  }
}

TEST_CASE_FIXTURE(PlanFile, "the packed weights of a recurrent layer are saved once") {
  Graph g;
  const AnyValue x = g.input<float>("x", {"steps", 1, 300});
  g.output("y", std::get<0>(g.add(Recurrent{Cell::lstm}, x, weights(g, {1, 1024, 300}),
                                  weights(g, {1, 1024, 256}))));
  check_same_bits(g, {normal_input({5, 1, 300})});
  CHECK(std::filesystem::file_size(file) < 1.2 * 1024 * (300 + 256) * 4);
}

TEST_CASE_FIXTURE(PlanFile, "branches, loops, variables and sizes from data are saved") {
  Graph g;
  const AnyValue x = g.input<float>("x", {"steps", 1, 40});
  const AnyValue matrix = weights(g, {40, 40});
  const auto [last] = repeat(
      200, std::tuple{g.add(ReduceSum{{0}, false}, x)},
      [&](auto state, auto) { return std::tuple{g.add(Tanh{}, g.add(MatMul{}, state, matrix))}; });
  const Subgraph product = subgraph(
      2, [](Graph& own, const Values& in) { return Values{own.add(MatMul{}, in[0], in[1])}; });
  const Subgraph negation =
      subgraph(2, [](Graph& /*own*/, const Values& in) { return Values{-in[0]}; });
  const AnyValue is_positive = g.add(ReduceSum{}, x) > 0;
  g.output("branch", g.add(If{product, negation}, is_positive, last, matrix)[0]);
  g.output("where", g.add(NonZero{}, x > 1));
  const AnyValue total = g.variable("total", Tensor::random(DType::f32, {1, 40}, 3));
  g.add(Assign{}, total, total + last);
  g.output("total", total);
  const Tensors ones{Tensor::full(DType::f32, {3, 1, 40}, 2)};
  const Tensors negative{Tensor::full(DType::f32, {1, 1, 40}, -1)};
  check_same_bits(g, {ones, negative, normal_input({9, 1, 40})});
}

TEST_CASE_FIXTURE(PlanFile, "quantised weights are saved in their own size") {
  Graph g;
  g.output("y", g.add(MatMul{}, g.input<float>("x", {"n", 256}), weights(g, {256, 512})));
  for (const int bits : {4, 16}) {
    check_same_bits(quantise_weights({.bits = bits})(g),
                    {normal_input({1, 256}), normal_input({6, 256})});
    CHECK(std::filesystem::file_size(file) < 256 * 512 * (bits + 2) / 8);
  }
}

TEST_CASE_FIXTURE(PlanFile, "one file serves a decoder's generator and its plain runs") {
  for (const Spelling spelling : {Spelling::masked, Spelling::grouped, Spelling::reversed}) {
    const Graph g = decoder(spelling);
    save_plan(g, file, {.compile = {one_thread}, .capacity = 12});
    for (const Tokens& prompt : {Tokens{3}, Tokens{3, 1, 4, 1, 5}}) {
      Generator saved = load_generator(file);
      Generator compiled(g, {.capacity = 12});
      std::int64_t token = saved.prompt(prompt);
      compiled.prompt(prompt);
      for (; saved.length() < 12; token = saved.step(token)) {
        CHECK(std::ranges::equal(saved.logits(), compiled.logits()));
        compiled.step(token);
      }
      CHECK_ERROR(saved.step(token), "a capacity of 12");
    }
    Tensors inputs{Tensor(DType::i64, {1, 2}), Tensor::full(DType::i64, {1, 6}, 1),
                   Tensor(DType::i64, {1, 2})};
    inputs.resize(7, normal_input({1, 2, 4, 4})[0]);
    CHECK(Model(load_plan(file)).run(inputs) == Model(g).run(inputs));
  }
  save_plan(image_network({1, 3, 8, 8}), file);
  CHECK_ERROR(load_generator(file), "it has no generator, since the model has no cache");
}

struct Stretched {
  static constexpr auto sig = signature(
      {.name = "Stretched", .types = {"T: floats"}, .inputs = {"x: T"}, .outputs = {"y: T"}});
  float factor = 1;
  static constexpr auto attrs = fields(field("factor", &Stretched::factor));

  template <class T>
  T operator()(T x) const {
    return x * factor;
  }
};

TEST_CASE_FIXTURE(PlanFile, "a plan names its operators, and the loader must have them") {
  const auto built_on = [](const Registry& registry) {
    Graph g(registry);
    g.output("y", g.add(Relu{}, g.add(Stretched{0.1F}, g.input<float>("x", {"n"}))));
    return g;
  };
  CHECK_ERROR(save_plan(built_on({}), file), "registry has no operator \"Stretched\"");
  const Graph g = built_on(operators<Stretched>);
  check_same_bits(g, {normal_input({5})}, {}, operators<Stretched>);
  check_same_bits(g, {normal_input({5})}, {}, PlanOperators::only(operators<Stretched, Relu>));
  CHECK_ERROR(load_plan(file), "it needs the operator \"Stretched\"");
  CHECK_ERROR(load_plan(file, cpu(), PlanOperators::only(operators<Stretched>)),
              "it needs the operator \"Relu\"");
}

TEST_CASE_FIXTURE(PlanFile, "inputs that no saved plan takes are told how to get one") {
  Graph g;
  const AnyValue a = g.input<float>("a", {"n"});
  g.output("y", a + g.input<float>("b", {"n"}));
  const Tensors uneven{normal_input({4})[0], normal_input({1})[0]};
  save_plan(g, file);
  CHECK_ERROR(Model(load_plan(file)).run(uneven), "--example 'a=4;b=1'");
  check_same_bits(g, {uneven}, {.examples = {{{4}, {1}}}});
  CHECK_ERROR(save_plan(g, file, {.examples = {{{4}, {3}}}}), "for an example");
}

TEST_CASE_FIXTURE(PlanFile, "a plan that is truncated, damaged or another's is refused") {
  Graph g;
  g.output("y", g.add(MatMul{}, g.input<float>("x", {"n", 8}), weights(g, {8, 8})));
  save_plan(g, file, {{one_thread}});
  const std::string whole = detail::read_file(file);
  const auto load_bytes = [&](const std::string& bytes) {
    return load_plan(folder.write("other.plan", bytes), one_thread, PlanOperators::only(linear));
  };
  load_bytes(whole);
  for (std::size_t i = 0; i < whole.size(); ++i) {
    std::string damaged = whole;
    damaged[i] = static_cast<char>(damaged[i] ^ 1 << i % 8);
    CHECK_ERROR(load_bytes(damaged), "make it again");
    CHECK_ERROR(load_bytes(whole.substr(0, i)), i > 0 ? "truncated" : "empty");
  }
  CHECK_ERROR(load_bytes(whole + '\0'), "damaged");
  std::string older = whole;
  constexpr std::size_t header_bytes = 32;
  older[older.find('.', header_bytes) - 1] = '9';
  CHECK_ERROR(load_bytes(older), "it was saved by Tenon 9.");
  if (supported_isas().size() > 1)
    CHECK_ERROR(load_plan(file, cpu({.isa = Isa::portable})), "saved for the instruction set");
}

TEST_CASE_FIXTURE(PlanFile, "a plan may be replaced while it is in use") {
  const auto scaling = [](float factor) {
    Graph g;
    g.output("y", g.input<float>("x", {"n"}) * g.constant(floats({2}, {factor, factor})));
    return g;
  };
  save_plan(scaling(2), file, {.examples = {{{2}}}});
  const Model old(load_plan(file));
  save_plan(scaling(3), file, {.examples = {{{2}}}});
  CHECK(old.run({floats({2}, {1, 2})})[0] == floats({2}, {2, 4}));
  CHECK(Model(load_plan(file)).run({floats({2}, {1, 2})})[0] == floats({2}, {3, 6}));
}

TEST_CASE("the checksum is made of CRC-32C, whoever sums which block") {
  using detail::saved::crc32c;
  CHECK(crc32c(std::as_bytes(std::span(std::string_view("123456789")))) == 0xE3069283);
  constexpr std::size_t block = 512 << 10;
  std::vector<std::byte> bytes(9 * block + 13);
  for (std::size_t i = 0; i < bytes.size(); i += 61) bytes[i] = static_cast<std::byte>(i % 251);
  std::vector<std::uint32_t> sums;
  for (std::size_t i = 0; i < bytes.size(); i += block)
    sums.push_back(crc32c(std::span(bytes).subspan(i, std::min(block, bytes.size() - i))));
  for (const int threads : {1, 3})
    CHECK(detail::saved::checksum(bytes, detail::kernels::Workers(threads)) ==
          crc32c(std::as_bytes(std::span(sums))));
}

}  // namespace
}  // namespace tenon::test
