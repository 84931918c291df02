#include "support/subjects.hpp"

#include <tenon/tenon.hpp>

#include "support/examples.hpp"

namespace tenon::test {
namespace {

using namespace ops;
using DTypes = std::vector<DType>;

Subject subject_of(const Example& example) {
  Sample sample(example.shapes.begin(), example.shapes.end());
  if (example.last) sample.emplace_back(example.last);
  Subject subject{example.op, {.samples = {sample}}};
  const auto* resize = example.op.as<Resize>();
  if (resize != nullptr && resize->mode != Resize::Mode::nearest) {
    subject.options.takes = [](const DTypes& dtypes) { return is_float(dtypes[0]); };
  }
  // That type has no zero to fill in.
  if (example.op.is<Unslice>() || example.op.is<CenterCropPad>()) {
    subject.options.takes = [](const DTypes& dtypes) { return dtypes[0] != DType::f8e8m0; };
  }
  // Their gradients take the regions as constants, so they have tests of their own.
  if (example.op.is<RoiAlign>() || example.op.is<RoiAlignGradient>() ||
      example.op.is<MaxRoiPool>()) {
    subject.options.skip = {Law::gradient, Law::second_gradient};
  }
  // A boolean mask does not mean what its numbers would.
  if (example.op.is<Attention>() && sample.size() > 3) {
    subject.options.takes = [](const DTypes& dtypes) { return is_float(dtypes[3]); };
  }
  return subject;
}

/// The graph's first `D`, in just the types that it has there.
template <class D>
Subject found_in(const Graph& g) {
  NodeId id = 0;
  while (!g[id].op.is<D>()) ++id;
  Sample sample;
  DTypes own;
  for (const Entry input : g[id].inputs) {
    sample.emplace_back(g.type(input).shape.sizes());
    own.push_back(g.type(input).element());
  }
  const auto takes = [own](const DTypes& dtypes) { return dtypes == own; };
  return {g[id].op, {.samples = {sample}, .takes = takes}};
}

std::vector<Subject> holders_of_graphs() {
  Graph waves;
  const AnyValue a = waves.input<double>("a", {7, 1});
  const AnyValue angle = a * waves.input<double>("b", {9});
  waves.output("y", waves.add(ReduceSum{{0}}, waves.add(Sin{}, angle)));
  const auto branch = std::make_shared<const Graph>(waves);

  Graph choice;
  choice.add_node(If{branch, branch},
                  {choice.input<bool>("c", {}), choice.input<double>("a", {7, 1}),
                   choice.input<double>("b", {9})});
  Graph unsized;
  unsized.output("y", unsized.add(Sin{}, unsized.input<double>("x", {"n"})));
  const Op postponed = found_in<Gradient>(infer_from({.inputs = {{DType::f64, {5}}}})(
                                              gradient({.takes_heads = true})(unsized)))
                           .op;
  Graph mapped;
  const AnyValue x = mapped.input<double>("x", {"n"});
  mapped.output("y", jvp({math::sin(x)}, {x}, {vmap([](auto each) { return each * each; }, x)})[0]);
  mapped = infer_from({.inputs = {{DType::f64, {5}}}})(mapped);
  return {found_in<If>(choice),
          found_in<Jvp>(mapped),
          found_in<Vmap>(mapped),
          found_in<Fused>(fuse(infer(waves))),
          found_in<Tiled>(passes::Tile{200, 200}(infer(waves))),
          {postponed, {.samples = {{{5}, {5}}}, .takes = [](const DTypes& dtypes) {
                         return dtypes[0] == DType::f64;
                       }}}};
}

std::vector<Subject> loops() {
  Graph step;
  const AnyValue state = step.input<double>("state", {3});
  const AnyValue next = step.add(Sin{}, state * step.input<double>("x", {3}));
  step.output("state", next);
  step.output("y", next * state);
  const Scan scan{std::make_shared<const Graph>(step), 1, {1}, {-1}, {1}, {1}};
  Graph scanning;
  scanning.add_node(scan, {scanning.input<double>("a", {3}), scanning.input<double>("b", {3, 4})});

  Graph body;
  body.input<std::int64_t>("iteration", {});
  const AnyValue x = body.input<double>("x", {});
  body.output("goes_on", x > 0);
  body.output("x", x - 1);
  Graph looping;
  looping.add_node(Loop{std::make_shared<const Graph>(body), 1},
                   {looping.input<bool>("starts", {}), looping.input<std::int64_t>("limit", {}),
                    looping.input<double>("x", {})});
  Subject open = found_in<Loop>(looping);
  // Its number of iterations is not constant.
  open.options.skip = {Law::gradient, Law::second_gradient};
  return {found_in<Scan>(scanning), open};
}

/// y[i] is the sum over j of x[j] sin(x[i + j]), on a periodic axis.
Subject loop_program() {
  const LoopProgram correlation{
      "program Correlation; v0 = i64 size 0; input x f64 0 real v0; output y f64 0 real v0; "
      "v1 = i64 index v0; v2 = i64 index v0; v3 = i64 add v1 v2; v4 = f64 read 0 wrap v3; "
      "v5 = f64 sin v4; v6 = f64 read 0 checked v2; v7 = f64 mul v5 v6; "
      "v8 = f64 reduce add plain v2 v7; v9 = f64 read 1 checked v1; stage; set v9 v8 v1",
      {7}};
  const auto in_f64 = [](const DTypes& dtypes) { return dtypes[0] == DType::f64; };
  return {correlation, {.samples = {{{7}}}, .takes = in_f64}};
}

std::vector<Subject> with_effects() {
  const auto suits_adam = [](const DTypes& dtypes) {
    return detail::compute_type(dtypes[0]) == dtypes[4];
  };
  return {{Assign{}, {}},
          {RandomUniform{{3, 35}}, {}},
          {SgdUpdate{.momentum = 0.9, .nesterov = true}, {}},
          {AdamUpdate{}, {.takes = suits_adam}}};
}

std::vector<Subject> quantisers() {
  const std::vector<Sample> by_axis{{{2, 3, 4}, {3}, {3}}};
  const auto in_f32 = [](const DTypes& dtypes) {
    return dtypes[0] == DType::f32 && dtypes[1] == DType::f32;
  };
  // A scale that is rounded to a half type gives other codes.
  const auto is_not_half = [](const DTypes& dtypes) { return size_of(dtypes[0]) > 2; };
  const auto scales_in_f32 = [](const DTypes& dtypes) { return dtypes[1] == DType::f32; };
  return {{Quantise{}, {.samples = by_axis, .takes = in_f32}},
          {Dequantise{}, {.samples = by_axis}},
          {QuantiseDynamically{}, {.takes = is_not_half}},
          {MatMulNBits{40, 3}, {.samples = {{{2, 40}, {3, 2, 16}, {3, 2}}}}},
          {MatMulNBits{20, 2, 2, 16},
           {.samples = {{{3, 20}, {2, 2, 4}, {2, 2}, {2, 1}}},
            .takes = [](const DTypes& dtypes) { return dtypes[3] == DType::u8; }}},
          {GatherBlockQuantised{.block_size = 2, .bits = 8},
           {.samples = {{{3, 4}, Tensor::of<std::int64_t>({2}, {2, 0}), {3, 2}, {3, 2}}}}},
          {MatMulInteger{}, {.samples = {{{2, 3, 4}, {4, 5}, {3}, {5}}}}},
          {ConvInteger{.pads = {1, 0}}, {.samples = {{{1, 2, 5}, {3, 2, 2}, {1}, {3}}}}},
          {Requantise{}, {.samples = {{{3, 5}, {3}, {5}, {1}, {1}, {5}}}, .takes = scales_in_f32}}};
}

std::vector<Subject> attention_with_formulas() {
  const FlexAttention forward("t0 = tanh x0; t1 = mul t0 x1; t2 = add t1 x2; y = t2",
                              "t0 = less x3 0.5; y = t0", 0, {1});
  const Sample inputs{{2, 2, 3, 4}, {2, 1, 5, 4}, {2, 1, 5, 2},
                      {1, 2, 1, 1}, {2, 1, 1, 7}, {1, 1, 3, 5}};
  Sample with_head = inputs;
  with_head.insert(with_head.begin(), {2, 2, 3, 2});
  const auto has_one_type = [](const DTypes& dtypes) { return dtypes.front() == dtypes.back(); };
  return {
      {forward, {.samples = {inputs}, .takes = has_one_type}},
      {FlexAttentionGradient(forward, {0, 1}), {.samples = {with_head}, .takes = has_one_type}}};
}

/// These change the type or need special matrices, so random graphs do not draw them as examples.
std::vector<Subject> numerics() {
  const auto on = [](const Op& op, const std::vector<Sample>& samples) {
    return Subject{op, {.samples = samples}};
  };
  const auto is_complex_input = [](const DTypes& dtypes) { return is_complex(dtypes[0]); };
  // Random, but with a large diagonal: regular, positive definite, and with distinct eigenvalues.
  const auto matrices = [](std::int64_t rows, std::int64_t columns) {
    const Tensor a = Tensor::random(DType::c128, {2, 1, rows, columns}, 1, 0.4);
    for (std::int64_t i = 0; i < a.size(); ++i) {
      const std::int64_t row = i / columns % rows;
      if (row == i % columns) a.values<c128>()[i] += static_cast<double>(3 + 2 * row);
    }
    return a;
  };
  const Tensor square = matrices(4, 4);
  const Tensor none(DType::f64, {2, 0, 0});
  const std::vector<Sample> squares{{square}, {matrices(1, 1)}, {none}};
  const std::vector<Sample> oblongs{{square}, {matrices(5, 3)}, {matrices(3, 5)}, {none}};
  const std::vector<Sample> systems{{square, {3, 4, 2}}, {square, {4}}};
  return {on(FFT{{0, -1}, {4, 5}, FourierNorm::ortho}, {{{3, 2, 7}}}),
          on(IFFT{}, {{{5, 6}}}),
          on(RFFT{{2, 0}}, {{{5, 2, 3}}, {{6, 2, 3}}}),
          on(IRFFT{.norm = FourierNorm::forward}, {{{5, 4}}}),
          on(IRFFT{{1, 0}, {3, 7}}, {{{5, 4}}}),
          {AxisFFT{1}, {.samples = {{{2, 6, 3}}}, .takes = is_complex_input}},
          on(Cholesky{}, squares),
          on(Eigh{}, squares),
          on(QR{}, oblongs),
          on(SVD{}, oblongs),
          on(Solve{}, systems),
          on(SolveTriangular{}, systems),
          on(SolveTriangular{false, true, true}, systems),
          {Polygamma{1}, {}},
          {BesselJ{1}, {}},
          {BesselY{1}, {}},
          {BesselI{1, true}, {}},
          {BesselK{1, true}, {}}};
}

/// Their tables are of one type, which their inputs must have too.
std::vector<Subject> classical_models() {
  const auto whole = [](const Ints& shape, const std::vector<std::int32_t>& values) {
    return Tensor::of(shape, values);
  };
  const TreeEnsemble trees{.targets = 3,
                           .roots = whole({2}, {0, 1}),
                           .splits = whole({2, 5}, {0, 0, 1, 1, ~0, 0, 3, 0, ~1, ~2}),
                           .thresholds = Tensor::of<double>({2}, {0.37, -0.61}),
                           .weights = Tensor::random(DType::f64, {3, 2}, 1),
                           .first_targets = whole({3}, {0, 1, 0})};
  const auto in = [](DType dtype) {
    return [dtype](const DTypes& all) { return all[0] == dtype; };
  };
  return {{trees, {.samples = {{{7, 2}}}, .takes = in(DType::f64)}},
          {FindKeys{Tensor::of<std::int64_t>({3}, {1, 5, 1})},
           {.samples = {{{3, 4}}}, .takes = in(DType::i64), .skip = {Law::types}}},
          // It stops when it is close enough, which differences do not see.
          {PairwiseCoupling{3},
           {.samples = {{{5, 3}}}, .skip = {Law::gradient, Law::second_gradient}}}};
}

}  // namespace

std::vector<Subject> subjects() {
  const Registry registry = builtins;
  std::vector<Subject> all = holders_of_graphs();
  std::ranges::copy(loops(), std::back_inserter(all));
  all.push_back(loop_program());
  std::ranges::copy(with_effects(), std::back_inserter(all));
  std::ranges::copy(quantisers(), std::back_inserter(all));
  std::ranges::copy(attention_with_formulas(), std::back_inserter(all));
  std::ranges::copy(numerics(), std::back_inserter(all));
  std::ranges::copy(classical_models(), std::back_inserter(all));
  std::ranges::transform(examples(), std::back_inserter(all), subject_of);
  for (const Op& op : registry.all()) {
    if (op.record().trace != nullptr) all.push_back({op, {}});
    // It exists to disagree with differences.
    if (op.is<StopGradient>()) all.back().options.skip = {Law::gradient, Law::second_gradient};
  }
  for (Subject& subject : all) {
    subject.options.registry = registry;
    // Next to a pole, differences are no measure of a slope.
    if (subject.op.is<LogGamma>() || subject.op.is<Polygamma>()) {
      subject.options.samples = {
          {Tensor::of<double>({2, 4}, {-3.7, -1.2, -0.4, 0.3, 1, 2.5, 7.1, 40})}};
    }
  }
  return all;
}

}  // namespace tenon::test
