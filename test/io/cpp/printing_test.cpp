#include "io/cpp/printed_program.hpp"
#include "op/loops/random_case.hpp"

namespace tenon::test {
namespace {

using namespace ops;

AnyValue new_input(Graph& g, const Ints& shape, DType dtype = DType::f32) {
  return g.input(std::to_string(g.size()), {dtype, shape});
}

Graph single(const Ints& shape, const std::function<AnyValue(Graph&, const AnyValue&)>& body) {
  Graph g;
  g.output("y", body(g, new_input(g, shape)));
  return g;
}

void add_products(PrintedProgram& program) {
  Graph g;
  // Their columns are folded, fill a panel, and end within one. The last sums in several runs.
  for (const auto& [m, k, n] :
       {std::array{5, 8, 1}, {18, 6, 8}, {3, 4, 3}, {7, 5, 32}, {1, 1100, 83}}) {
    const AnyValue sums = g.add(MatMul{}, new_input(g, {m, k}), weights(g, {k, n}));
    g.output("", g.add(Relu{}, sums + (n == 8 ? new_input(g, {m, n}) : AnyValue(weights(g, {n})))));
  }
  g.output("", g.add(MatMul{true, true}, new_input(g, {2, 1, 5, 4}), new_input(g, {3, 17, 5})));
  for (const DType dtype : {DType::f64, DType::i32})
    g.output("", g.add(MatMul{}, new_input(g, {3, 4}, dtype), new_input(g, {4, 9}, dtype)));
  program.compare("products", g);
}

void add_windows(PrintedProgram& program) {
  Graph g;
  const AnyValue x = new_input(g, {2, 16, 5, 6});
  const AnyValue same = g.add(Conv{.pads = {1, 1, 1, 1}, .groups = 16}, x,
                              weights(g, {16, 1, 3, 3}), weights(g, {16}));
  g.output("depthwise", same + x);
  g.output("grouped",
           g.add(Conv{.strides = {2, 1}, .dilations = {1, 2}, .pads = {1, 0, 2, 1}, .groups = 2}, x,
                 new_input(g, {10, 8, 3, 2}), weights(g, {10})));
  g.output("transposed",
           g.add(ConvTranspose{.strides = {2, 3}, .dilations = {2, 1}, .pads = {1, 0, 0, 1}}, x,
                 weights(g, {16, 3, 2, 2}), weights(g, {3})));
  g.output("spread", g.add(ConvTranspose{.strides = {1, 2}}, x, weights(g, {16, 16, 1, 2})) *
                         new_input(g, {2, 16, 5, 12}));
  g.output("max", g.add(MaxPool{.kernel = {2, 3}, .strides = {2, 2}, .pads = {1, 1, 0, 1}}, x));
  for (const bool counts : {false, true}) {
    const AveragePool mean{.kernel = {3, 2},
                           .strides = {2, 2},
                           .pads = {1, 1, 0, 0},
                           .ceil_mode = true,
                           .count_padding = counts};
    g.output("", g.add(mean, x));
  }
  program.compare("windows", g);
}

void add_movement_and_reductions(PrintedProgram& program) {
  Graph g;
  const AnyValue x = new_input(g, {3, 37, 21});
  g.output("transposed", g.add(Transpose{{2, 0, 1}}, x));
  g.output("padded", g.add(Pad{{1, 2}, {1}, Pad::Mode::reflect}, cast<f16>(x)));
  g.output("complex", g.add(Transpose{}, math::complex(x, x * x)));
  g.output("softmax", g.add(Softmax{}, x));
  g.output("mean", g.add(ReduceMean{{1}}, x));
  g.output("least", g.add(ReduceMin{{0}}, cast<std::int8_t>(x * 20)));
  g.output("position", g.add(ArgMax{1}, x));
  g.output("sums", g.add(CumSum{1, true, true}, x));
  std::vector<std::int64_t> rows(777);
  for (int i = 0; i < std::ssize(rows); ++i) rows[i] = i % 5 - 2;
  const ScatterElements adding{.reduction = ScatterReduction::add};
  g.output("scattered", g.add(adding, weights(g, {4}), new_input(g, {777}),
                              g.constant(Tensor::of({777}, rows))));
  g.output("as given", x);
  g.output("constant", weights(g, {3}));
  program.compare("movement and reductions", g);

  const Graph drifting =
      single({1 << 18}, [](Graph& own, const AnyValue& v) { return own.add(ReduceMean{}, v); });
  program.expect("a long mean", program.instance(program.print(drifting)),
                 {Tensor::full(DType::f32, {1 << 18}, 0.1)}, {Tensor::full(DType::f32, {1}, 0.1)},
                 0);
}

/// Each result is within a few units in the last place of the C library's in double precision.
void add_functions(PrintedProgram& program) {
  std::vector<float> values{0.0F,  -0.0F, NAN,     INFINITY, -INFINITY,
                            88.7F, 88.8F, -103.0F, 1e-40F,   1e30F};
  for (int i = 0; i < 1500; ++i)
    values.push_back(std::pow(1.01F, static_cast<float>(i - 1030)) * (i % 2 == 0 ? 1.0F : -1.0F));
  const Tensor x = floats({std::ssize(values)}, values);
  const auto graph_in = [&](DType dtype) {
    Graph g;
    const AnyValue v = new_input(g, x.shape(), dtype);
    for (const AnyValue& y : {math::exp(v), math::expm1(v), math::tanh(v), math::erf(v),
                              math::log(v), math::sqrt(v), math::pow(v, 3), math::max(v, 1),
                              math::min(-1, v), math::where(v < 0, v / 4, math::floor(v))}) {
      g.output("", y);
    }
    return g;
  };
  const Tensors exact = run_reference(graph_in(DType::f64), {x.cast(DType::f64)});
  const auto check = [=](const Tensors& outputs, const std::string& /*error*/) {
    for (std::size_t k = 0; k < exact.size(); ++k) {
      const std::vector<float> wanted = exact[k].to_vector<float>();
      const auto is_near = [](float a, float b) {
        const bool is_close =
            a == b || (std::isfinite(b) && std::abs(a - b) <= 3e-7F * std::abs(b) + 2e-45F);
        return std::isnan(b) ? std::isnan(a) : is_close && std::signbit(a) == std::signbit(b);
      };
      const auto first_wrong =
          std::ranges::mismatch(outputs[k].values<float>(), wanted, is_near).in2;
      INFO("function ", k, " at element ", first_wrong - wanted.begin());
      CHECK((first_wrong == wanted.end()));
    }
  };
  program.call("functions", program.instance(program.print(graph_in(DType::f32))), {x},
               Tensors(exact.size(), x), check);

  // A product and a sum that were contracted would leave the product's rounding error.
  const Graph rounded =
      single({37}, [](Graph& g, const AnyValue& v) { return v * v - new_input(g, {37}); });
  const Tensor v = Tensor::random(DType::f32, {37}, 1);
  const Tensor squares = run(rounded, {v, Tensor(DType::f32, {37})})[0];
  program.expect("rounding", program.instance(program.print(rounded)), {v, squares},
                 {Tensor(DType::f32, {37})}, 0);
}

void add_control_flow(PrintedProgram& program) {
  Graph g;
  const AnyValue x = new_input(g, {3});
  const auto branch = [](const std::function<AnyValue(Graph&, const AnyValue&)>& body) {
    return std::make_shared<const Graph>(single({3}, body));
  };
  const If choice{branch([](Graph&, const AnyValue& v) { return v; }),
                  branch([](Graph& own, const AnyValue& v) { return v * weights(own, {3}); })};
  const AnyValue chosen = g.add(choice, g.add(ReduceSum{}, x) > 0, x)[0];
  const auto [old, now, all] = repeat(40, std::tuple{chosen, x}, [&](auto a, auto b, auto t) {
    return std::tuple{b, math::tanh(a - b) + cast<float>(t) / 40, a * b};
  });
  for (const AnyValue& each : std::vector<AnyValue>{old, now, all}) g.output("", each);
  g.output("counted", repeat(g.input<std::int64_t>("trips", {}), x, [](auto v) { return v * 2; }));
  const std::string instance = program.instance(program.print(g));
  for (const auto& [first, trips] : {std::pair{5.0F, 3}, {-5.0F, 0}}) {
    const Tensors inputs{floats({3}, {first, 1, 2}), Tensor::scalar<std::int64_t>(trips)};
    program.expect("branches and loops", instance, inputs, run(g, inputs));
  }

  Graph waves;
  const AnyValue angles = math::sin(new_input(waves, {7, 1}) * new_input(waves, {19}));
  waves.output("", waves.add(ReduceSum{{0}}, angles));
  const Graph tiled = passes::Tile{200, 200}(infer(waves));
  REQUIRE(outline(tiled) == "Tiled");
  program.compare("tiles", tiled);
}

void add_bodies(PrintedProgram& program) {
  for (int seed = 0; seed < 6; ++seed) {
    const bodies::RandomCase each(seed);
    program.expect(detail::concat("random body ", seed),
                   program.instance(program.print(each.graph(each.body.n, each.body.m))),
                   each.inputs, each.expected(), 1e-11);
  }
}

void add_variables(PrintedProgram& program) {
  Graph g;
  const AnyValue total = g.variable("total", floats({2}, {1, 2}));
  g.add(Assign{}, total, total + new_input(g, {2}));
  g.output("total", total);
  const std::string type = program.print(g);
  const std::string first = program.instance(type);
  const std::string second = program.instance(type);
  const Tensors step{floats({2}, {10, 20})};
  program.expect("a variable", first, step, {floats({2}, {11, 22})});
  program.expect("its next run", first, step, {floats({2}, {21, 42})});
  program.expect("another instance", second, step, {floats({2}, {11, 22})});
  program.add_statement(second + " = " + first);
  program.add_statement(first + ".reset()");
  program.expect("after a reset", first, step, {floats({2}, {11, 22})});
  program.expect("a copy", second, step, {floats({2}, {31, 62})});
}

void add_streams(PrintedProgram& program) {
  const auto causal = [](const AnyValue& x, std::int64_t channels, std::int64_t dilation) {
    Graph& g = x.graph();
    return math::tanh(g.add(Conv{.dilations = {dilation}, .pads = {2 * dilation, 0}}, x,
                            weights(g, {channels, x.shape()[1].size(), 3})));
  };
  Graph dilated;
  dilated.output(
      "y", causal(causal(causal(dilated.input<float>("x", {1, 2, "time"}), 8, 1), 8, 19), 3, 3));
  Stream stream(dilated, {"time"});
  const std::string instance = program.instance(program.print(dilated, {"time", 8}));
  expect_stream(program, "dilated", instance, stream, {8, 1, 0, 5, 29, 8, 3, 64, 7});
  program.add_statement(instance + ".reset()");
  stream.reset();
  expect_stream(program, "after a reset", instance, stream, {13});

  // Its layer starts late, since the window before it is not padded.
  Graph g;
  const AnyValue code =
      g.add(Conv{.strides = {2}}, g.input<float>("x", {2, 1, "time"}), weights(g, {4, 1, 6}));
  const NodeId layer = g.add_node(
      Recurrent{Cell::gru},
      {g.add(Transpose{{2, 0, 1}}, code), weights(g, {1, 12, 4}), weights(g, {1, 12, 4})});
  g.output("y", g.add(Transpose{{1, 2, 0}}, g.values(layer)[0]));
  Stream recurrent(g, {"time"});
  const std::string other = program.instance(program.print(g, {"time", 5}));
  const Tensors odd{Tensor(DType::f32, {2, 1, 3})};
  program.expect_error(other, odd, odd, "the steps must be a multiple of 2, and not negative", 3);
  expect_stream(program, "recurrent", other, recurrent, {12, 2, 4, 22, 6});
}

void add_hostile_names(PrintedProgram& program) {
  using namespace std::string_literals;
  const std::string name = "*/ \"); }\n#error \\\n%s ?\?/ \0 \xff\u202e {\\"s;
  Graph g;
  const AnyValue x = g.input<float>(name, {4});
  const AnyValue indices = g.input<std::int64_t>("int", {1});
  const NodeId picked = g.add_node(Gather{}, {x, indices}, name);
  for (const std::string& each : {name, "a.b"s, "a_b"s, "A B"s, "a_b_4"s, ""s})
    g.output(each, g.value({picked}));
  const Tensor values = floats({4}, {1, 2, 3, 4});
  const std::string instance =
      program.compare("hostile names", g, {values, Tensor::of<std::int64_t>({1}, {-4})});
  program.expect_error(instance, {values, Tensor::of<std::int64_t>({1}, {4})},
                       Tensors(6, floats({1}, {0})),
                       to_string(g[picked]) + ": an index is out of range");
}

void add_foreign_weights(PrintedProgram& program) {
  const auto scaled = [](float scale) {
    return single(
        {2}, [=](Graph& g, const AnyValue& x) { return x * g.constant(floats({2}, {1, scale})); });
  };
  const std::string type = program.print(scaled(2));
  const Folder& folder = program.folder();
  save_cpp(scaled(3), folder / "other.cpp");
  std::filesystem::rename(folder / "other.cpp.bin", folder / (type + ".cpp.bin"));
  const Tensors x{floats({2}, {1, 1})};
  program.expect_error(program.instance(type), x, x,
                       "the weights were printed with another source");
}

TEST_CASE("printed models agree with the runtime") {
  PrintedProgram program;
  for (const auto add :
       {add_products, add_windows, add_movement_and_reductions, add_functions, add_control_flow,
        add_bodies, add_variables, add_streams, add_hostile_names, add_foreign_weights}) {
    add(program);
  }
  program.check();
}

TEST_CASE("what cannot be printed is refused by name, and nothing is written") {
  const Folder folder;
  const auto print = [&](const Graph& g, const CppOptions& options = {}) {
    save_cpp(g, folder / "m.cpp", options);
  };
  Graph open;
  open.output(
      "y", open.value({open.add_node(ReduceSum{}, {open.input<float>("x", {"batch"})}, "total")}));
  CHECK_ERROR(print(open),
              "input \"x\" is f32[batch], but printed code needs fixed sizes: give --shape");
  CHECK_ERROR(print(open, {"batch"}), "ReduceSum \"total\"");
  CHECK_ERROR(print(open, {"batch", 0}), "at least one step");

  const auto named = [](const Op& op) {
    return single({4}, [&](Graph& g, const AnyValue& x) {
      return g.value({g.add_node(op, {x}, "culprit")});
    });
  };
  CHECK_THROWS_WITH_AS(print(named(TopK{})), doctest::Contains("\"culprit"), Unsupported);
  CHECK_THROWS_WITH_AS(print(named(NonZero{})), doctest::Contains("\"culprit"), Unsupported);
  CHECK_ERROR(save_cpp(named(Relu{}), folder / "a\"b.cpp"), "only letters, digits");
  CHECK(std::filesystem::is_empty(folder / ""));
}

TEST_CASE("printing replaces only what was printed, and gives the same text each time") {
  const Folder folder;
  const Graph g = single({4}, [](Graph& own, const AnyValue& x) { return x * weights(own, {4}); });
  for (const char* name : {"3d-model.hpp", "3d-model.cpp.bin"}) {
    folder.write(name, "mine");
    CHECK_ERROR(save_cpp(g, folder / "3d-model.cpp"), "is in the way");
    CHECK(detail::read_file(folder / name) == "mine");
    save_cpp(g, folder / "3d-model.cpp", {.force = true});
  }
  const std::string first = detail::read_file(folder / "3d-model.cpp");
  save_cpp(g, folder / "3d-model.cpp");
  CHECK(detail::read_file(folder / "3d-model.cpp") == first);
  CHECK(detail::read_file(folder / "3d-model.hpp").find("struct Model3dModel {") !=
        std::string::npos);
}

}  // namespace
}  // namespace tenon::test
