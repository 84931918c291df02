/// The steps that random graphs are made of: any operator of the registry, and the shapes of
/// graph that rewrites and fast kernels look for.

#include "motifs.hpp"

#include <tenon/ops/builtins.hpp>

#include "ops/elementwise/formula.hpp"
#include "support/examples.hpp"

namespace tenon::test {
namespace {

using namespace ops;
using Values = Draft::Values;

const Registry& registry() {
  static const Registry all = builtins;
  return all;
}

Ints sizes(const AnyValue& x) { return x.shape().sizes(); }
std::int64_t axis_of(Draft& d, const AnyValue& x) {
  return d.between(-x.shape().rank(), x.shape().rank() - 1);
}
AnyValue either_way(Draft& d, const Op& op, const AnyValue& a, const AnyValue& b) {
  return d.add(op, d.chance(50) ? Values{a, b} : Values{b, a});
}
Ints last_two_swapped(int rank) {
  Ints order = detail::iota(rank);
  std::swap(order[rank - 2], order[rank - 1]);
  return order;
}

/// `x`, or an operand that is transposed into this shape.
AnyValue perhaps_transposed(Draft& d, DType dtype, const Ints& shape, const Ints& order) {
  if (d.chance(50)) return d.operand(dtype, shape);
  return d.add(Transpose{order}, {d.operand(dtype, Permutation(order).inverse()(shape))});
}

void any_formula(Draft& d) {
  static const std::vector<Op> formulas = [] {
    std::vector<Op> all = registry().all();
    std::erase_if(all, [](const Op& op) { return op.record().trace == nullptr; });
    return all;
  }();
  const Op op = d.one_of(formulas);
  const AnyValue x = d.any();
  Values inputs;
  for (const Port& port : op.sig().inputs) {
    const DType dtype = port.allowed.only().value_or(x.dtype());
    const bool is_first = dtype == x.dtype() && (inputs.empty() || d.chance(20));
    inputs.push_back(is_first ? x : d.operand(dtype, d.broadcasting(sizes(x))));
  }
  using enum DType;
  const DType chosen = d.chance(40) ? x.dtype() : d.one_of<DType>({f32, f32, f64, f16, i32, u8});
  d.add(op.sig().free_types().empty() ? op : op.with_types({chosen}), inputs);
}

/// An earlier value with this shape, by repeating or dropping elements.
AnyValue refitted(Draft& d, const AnyValue& x, const Ints& shape) {
  const std::int64_t have = x.shape().element_count();
  const std::int64_t wanted = detail::product(shape);
  if (have == 0) return d.input(x.dtype(), shape);
  AnyValue flat = d.add(Reshape{{-1}}, {x});
  if (have < wanted) flat = d.add(ops::Tile{{detail::ceil_div(wanted, have)}}, {flat});
  return d.add(Reshape{shape}, {d.add(Slice{{0}, {wanted}}, {flat})});
}

void any_example(Draft& d) {
  static const std::vector<Example> all = examples();
  const Example example = d.one_of(all);
  AnyValue x = d.real(0, max_rank);
  const bool takes_any_shape = example.shapes.size() == 1 && !example.last;
  if (!takes_any_shape || d.chance(50)) {
    const Ints order = d.order(example.shapes[0].size());
    x = refitted(d, x, Permutation(order).inverse()(example.shapes[0]));
    x = d.add(Transpose{order}, {x});
  }
  Values inputs{x};
  for (std::size_t i = 1; i < example.shapes.size(); ++i) {
    inputs.push_back(d.operand(x.dtype(), example.shapes[i]));
  }
  if (const Tensor& last = example.last) {
    inputs.push_back(d.graph().constant(is_float(last.dtype()) ? last.cast(x.dtype()) : last));
  }
  d.add(example.op, inputs);
}

/// What follows a product in real networks.
void epilogue(Draft& d, AnyValue y, int channel) {
  const DType dtype = y.dtype();
  const Ints shape = sizes(y);
  Ints per_channel = Ints::filled(shape.size(), 1);
  per_channel[channel] = shape[channel];
  for (std::int64_t left = d.between(0, 3); left > 0; --left) {
    const Ints other = d.one_of<Ints>({per_channel, per_channel, shape, d.broadcasting(shape)});
    switch (d.between(0, 7)) {
      case 0: y = either_way(d, Mul{}, y, d.operand(dtype, other)); break;
      case 1:
      case 2: y = either_way(d, Add{}, y, d.operand(dtype, other)); break;
      case 3: y = d.add(Relu{}, {y}); break;
      case 4: y = either_way(d, d.one_of<Op>({Min{}, Max{}}), y, d.constant(dtype, {})); break;
      case 5: y = either_way(d, Mul{}, y, d.add(Sigmoid{}, {y})); break;
      case 6: y = d.add(d.one_of<Op>({Gelu{}, Tanh{}, HardSwish{}, LeakyRelu{}}), {y}); break;
      default: {
        const auto each = [&] { return d.constant(dtype, {shape[channel]}); };
        d.add(Op(BatchNorm{}).with("axis", std::int64_t{channel}),
              {y, each(), each(), each(), d.add(Abs{}, {each()})});
      }
    }
  }
}

template <class Windowed>
Windowed any_window(Draft& d, int axes) {
  Windowed op;
  const auto side = d.one_of<std::int64_t>({1, 2, 3, 3, 3, 5});
  const std::int64_t stride = d.chance(70) ? 1 : 2;
  const bool is_odd = d.chance(25);
  for (int i = 0; i < axes; ++i) {
    op.kernel.push_back(is_odd ? d.between(1, 4) : side);
    op.strides.push_back(is_odd ? d.between(1, 3) : stride);
    op.dilations.push_back(is_odd ? d.between(1, 2) : 1);
  }
  for (int i = 0; i < 2 * axes; ++i) {
    op.pads.push_back(is_odd ? d.between(0, op.kernel[i % axes] - 1) : side / 2);
  }
  op.channels = d.chance(80) ? Channels::first : Channels::last;
  return op;
}

AnyValue convolve(Draft& d, const AnyValue& x, const Conv& op, std::int64_t filters) {
  const int channel = op.channels == Channels::first ? 1 : x.shape().rank() - 1;
  require(op.groups > 0, "it has no channels");
  const Ints own{sizes(x)[channel] / op.groups};
  const Ints shape = Ints{filters} + (channel == 1 ? own + op.kernel : op.kernel + own);
  const double deviation = 1 / std::sqrt(1 + own[0] * detail::product(op.kernel));
  const AnyValue weights = d.operand(x.dtype(), shape, deviation);
  const AnyValue y =
      d.add(op, {x, weights, d.chance(60) ? d.operand(x.dtype(), {filters}) : AnyValue()});
  epilogue(d, y, channel);
  return y;
}

void convolution(Draft& d) {
  const AnyValue x = d.real(d.chance(70) ? 4 : 3, d.chance(70) ? 4 : 5);
  auto op = any_window<Conv>(d, x.shape().rank() - 2);
  const std::int64_t channels = x.shape()[op.channels == Channels::first ? 1 : -1].size();
  op.groups = d.one_of<std::int64_t>({1, 1, 1, channels, channels % 2 == 0 ? 2 : 1});
  convolve(d, x, op, op.groups * (op.groups > 2 ? d.one_of<int>({1, 1, 2}) : d.size()));
}

/// Large enough for Winograd's method, or for threads and for chains of convolutions.
void large_convolutions(Draft& d) {
  const bool is_chain = d.chance(25);
  const std::int64_t side = is_chain ? d.between(44, 50) : d.between(5, 14);
  const std::int64_t channels = is_chain ? d.between(1, 4) : d.one_of<int>({16, 16, 19, 32});
  const AnyValue x = d.input(DType::f32, {d.between(1, 2), channels, side, side + d.between(0, 5)});
  const Conv square{.kernel = {3, 3}, .pads = Ints::filled(4, d.between(0, 1))};
  if (!is_chain) return void(convolve(d, x, square, d.one_of<int>({16, 24, 33})));
  const std::int64_t wide = d.between(32, 36);
  convolve(d, x, {.kernel = {1, 1}}, wide);
  auto spatial = any_window<Conv>(d, 2);
  spatial.channels = Channels::first;
  spatial.groups = wide;
  convolve(d, d.real(4, 4), spatial, wide);
  convolve(d, d.real(4, 4), {.kernel = {1, 1}}, d.between(1, 5));
}

void pooling(Draft& d) {
  const AnyValue x = d.real(3, 5);
  const int axes = x.shape().rank() - 2;
  const Op op = d.chance(50) ? Op(any_window<MaxPool>(d, axes)) : any_window<AveragePool>(d, axes);
  d.add(op.with("ceil_mode", d.chance(20)), {x});
}

/// As gradients build it.
void backward_pooling(Draft& d) {
  const AnyValue x = d.real(3, 4);
  const Op forward = any_window<MaxPool>(d, x.shape().rank() - 2);
  const AnyValue gradient = d.operand(x.dtype(), sizes(d.add(forward, {x})));
  const AnyValue routed = d.add(Op(MaxPoolGradient{}).parse(forward.dictionary()), {x, gradient});
  if (d.chance(50)) return void(d.add(ReduceSum{d.one_of<Ints>({{}, {0, 2, -1}, {2}})}, {routed}));
  const auto slope = [is_relu = d.chance(50)](detail::Traced v, detail::Traced g) {
    return is_relu ? math::where(v > 0, g, 0) : g * v;
  };
  d.add(Neg{}, {detail::formula(slope, x, routed)});
}

void product(Draft& d) {
  AnyValue a = d.chance(85) ? d.real(2, 4) : d.any();
  require(a.shape().rank() >= 2, "it is no matrix");
  if (d.chance(30)) a = d.add(Transpose{last_two_swapped(a.shape().rank())}, {a});
  const MatMul op{d.chance(15), d.chance(25)};
  const Ints left = sizes(a);
  const std::int64_t depth = left[left.size() - (op.transpose_a ? 2 : 1)];
  const std::int64_t columns = d.chance(90) ? d.size() : d.between(60, 140);
  const Ints right = (d.chance(60) ? Ints{} : d.broadcasting(left.slice(0, left.size() - 2))) +
                     (op.transpose_b ? Ints{columns, depth} : Ints{depth, columns});
  const AnyValue b = perhaps_transposed(d, a.dtype(), right, last_two_swapped(right.size()));
  epilogue(d, d.add(op, {a, b}), left.size() - 1);
}

void movement(Draft& d) {
  const AnyValue x = d.any();
  const Ints shape = sizes(x);
  const std::int64_t axis = axis_of(d, x);
  Ints other = shape;
  other[x.shape().axis(axis)] = d.between(0, 3);
  const auto position = [&] { return Ints{d.between(-9, 9)}; };
  switch (d.between(0, 9)) {
    case 0: d.add(Reshape{Permutation(d.order(shape.size()))(shape)}, {x}); break;
    case 1: d.add(Reshape{d.chance(50) ? shape : Ints{shape[0], 1, -1}}, {x}); break;
    case 2:
      d.add(Concat{axis}, {x, d.operand(x.dtype(), other), d.operand(x.dtype(), shape)});
      break;
    case 3: d.add(Split{axis, 2}, {x}); break;
    case 4: d.add(Slice{position(), {99}, {axis}, {d.between(1, 2)}}, {x}); break;
    case 5: {
      const auto mode = static_cast<Pad::Mode>(d.between(0, 3));
      d.add(Pad{{d.between(-1, 2), d.between(0, 2)}, {axis}, mode}, {x});
      break;
    }
    case 6:
      d.add(d.one_of<Op>({Identity{}, Expand{Ints{2} + shape}, Unsqueeze{{axis}}}), {x});
      break;
    default: d.add(Transpose{d.order(shape.size())}, {x});
  }
}

void reduction(Draft& d) {
  const AnyValue x = d.any();
  const Ints axes = d.order(x.shape().rank());
  const Op op = d.one_of<Op>({ReduceSum{}, ReduceSum{}, ReduceMean{}, ReduceMax{}, ReduceMin{}});
  const std::vector<std::int64_t> some(axes.begin(), axes.begin() + d.between(0, axes.size()));
  d.add(op.with("axes", some).with("keep_dims", d.chance(60)), {x});
}

void normalisation(Draft& d) { add_normalisation(d, d.real(1, 4)); }

AnyValue softmax(Draft& d, const AnyValue& x) {
  const std::int64_t axis = d.chance(90) ? -1 : axis_of(d, x);
  const auto spelled = [&] {
    const AnyValue powers = d.add(Exp{}, {d.add(Sub{}, {x, d.add(ReduceMax{{axis}}, {x})})});
    return d.add(Div{}, {powers, d.add(ReduceSum{{axis}}, {powers})});
  };
  const AnyValue weights = d.chance(80) ? d.add(Softmax{axis}, {x}) : spelled();
  if (d.chance(70)) return weights;
  const AnyValue is_nan =
      detail::add_formula(d.graph(), DType::boolean,
                          detail::is_nan(detail::Traced::input(0, x.dtype())), {&weights, 1});
  return d.add(Where{}, {is_nan, d.number(x.dtype(), 0), weights});
}

/// The mask may follow a bias, and may see the first of three axes as a batch and its heads.
AnyValue masked_softmax(Draft& d, AnyValue scores) {
  const DType dtype = scores.dtype();
  const Ints shape = sizes(scores);
  if (d.chance(30)) scores = either_way(d, Add{}, scores, d.input(dtype, d.broadcasting(shape)));
  const bool splits = shape.size() == 3 && d.chance(60);
  if (splits) {
    const std::int64_t batch = shape[0] % 2 == 0 ? 2 : 1;
    scores = d.add(Reshape{{batch, -1, shape[1], shape[2]}}, {scores});
  }
  const AnyValue open = d.input(DType::boolean, d.broadcasting(sizes(scores)));
  const AnyValue closed = d.number(dtype, d.chance(50) ? -HUGE_VAL : -9);
  scores = either_way(d, Add{}, scores, d.add(Where{}, {open, d.number(dtype, 0), closed}));
  if (!splits) return softmax(d, scores);
  const Reshape flat{{-1, shape[1], shape[2]}};
  return d.chance(50) ? softmax(d, d.add(flat, {scores})) : d.add(flat, {softmax(d, scores)});
}

void attention(Draft& d) {
  AnyValue q = d.real(2, 4);
  const DType dtype = q.dtype();
  const int rank = q.shape().rank();
  const auto scaled = [&](const AnyValue& x) {
    if (d.chance(60)) return x;
    return d.add(d.chance(70) ? Op(Mul{}) : Div{}, {x, d.constant(dtype, {}, 1)});
  };
  if (d.chance(40)) q = d.add(Transpose{d.order(rank)}, {q});
  const Ints batch = sizes(q).slice(0, rank - 2);
  const std::int64_t depth = sizes(q).back();
  const std::int64_t keys = d.size();
  AnyValue k = perhaps_transposed(d, dtype, batch + Ints{depth, keys}, d.order(rank));
  if (d.chance(20)) {
    const AnyValue flat =
        d.add(Reshape{{-1, keys, depth}}, {d.input(dtype, batch + Ints{keys, depth})});
    k = d.add(Reshape{batch + Ints{depth, keys}}, {d.add(Transpose{{0, 2, 1}}, {flat})});
  }
  const AnyValue scores = scaled(d.add(MatMul{}, {scaled(q), scaled(k)}));
  const AnyValue weights = d.chance(50) ? masked_softmax(d, scores) : softmax(d, scores);
  const AnyValue y =
      d.add(MatMul{},
            {weights, perhaps_transposed(d, dtype, batch + Ints{keys, d.size()}, d.order(rank))});
  if (d.chance(40)) d.add(Transpose{d.order(rank)}, {y});
}

void complex_numbers(Draft& d) {
  const AnyValue x = d.real(0, 4);
  AnyValue z = d.chance(70) ? d.add(MakeComplex{}, {x, d.operand(x.dtype(), sizes(x))}) : x;
  for (std::int64_t left = d.between(1, 2); left > 0; --left) z = d.add(Conj{}, {z});
}

/// A read of a variable on each side of a write.
void variable(Draft& d) {
  const AnyValue x = d.real(0, 4);
  const AnyValue held = d.graph().variable(detail::concat("v", d.graph().size()),
                                           Tensor::random(x.dtype(), sizes(x), d.between(0, 99)));
  const auto read = [&] {
    return d.add(d.one_of<Op>({Identity{}, Neg{}, Transpose{}, Reshape{{-1}}}), {held});
  };
  const AnyValue before = read();
  d.add(Assign{}, {held, d.chance(50) ? x : d.add(Add{}, {x, held})});
  read();
  d.add(Sin{}, {before});
}

void control_flow(Draft& d) {
  const AnyValue x = d.real(0, 4);
  const auto body = [&](bool loops) {
    Graph g(registry());
    if (loops) g.input<std::int64_t>("trip", {});
    AnyValue y = g.input("x", x.type());
    if (loops) g.output("goes_on", g.constant(Tensor::scalar(true)));
    for (std::int64_t left = d.between(0, 2); left > 0; --left) {
      y = g.value({g.add_node(d.one_of<Op>({Neg{}, Tanh{}, Identity{}, Relu{}}), {y})});
    }
    g.output("y", y);
    return std::make_shared<const Graph>(std::move(g));
  };
  const AnyValue condition = d.operand(DType::boolean, {});
  if (d.chance(50)) return void(d.add(If{body(false), body(false)}, {condition, x}));
  const AnyValue trips = d.add(Min{}, {d.operand(DType::i64, {}), d.number(DType::i64, 12)});
  d.add(Loop{body(true), 1}, {condition, trips, x});
}

Motif any_motif(Draft& d) {
  const auto lone_softmax = [](Draft& draft) { softmax(draft, draft.real(1, 4)); };
  return d.by_share<Motif>({{any_formula, 17},
                            {movement, 17},
                            {convolution, 11},
                            {any_example, 12},
                            {product, 8},
                            {delicate_motif, 7},
                            {reduction, 6},
                            {pooling, 3},
                            {normalisation, 3},
                            {attention, 3},
                            {whole_attention, 2},
                            {spelled_rotation, 1},
                            {lone_softmax, 2},
                            {backward_pooling, 2},
                            {variable, 2},
                            {control_flow, 2},
                            {complex_numbers, 1},
                            {large_convolutions, 1}});
}

}  // namespace

/// It comes in each form that exporters write, and in some that only look like them.
void add_normalisation(Draft& d, AnyValue x) {
  const DType dtype = x.dtype();
  const ReduceMean mean{{d.chance(85) ? -1 : axis_of(d, x)}};
  if (d.chance(60)) x = d.add(Sub{}, {x, d.add(mean, {x})});
  const AnyValue squares = d.chance(50) ? d.add(Mul{}, {x, x})
                                        : d.add(Pow{}, {x, d.number(dtype, d.chance(90) ? 2 : 4)});
  const AnyValue root =
      d.add(Sqrt{}, {either_way(d, Add{}, d.add(mean, {squares}), d.number(dtype, 0.01))});
  if (d.chance(40)) {
    x = d.add(Div{}, {x, root});
  } else {
    const AnyValue one = d.number(dtype, d.chance(90) ? 1 : 2);
    x = either_way(d, Mul{}, x,
                   d.chance(50) ? d.add(Reciprocal{}, {root}) : d.add(Div{}, {one, root}));
  }
  for (std::int64_t left = d.between(0, 3); left > 0; --left) {
    const Ints shape = d.chance(80) ? Ints{sizes(x).back()} : d.broadcasting(sizes(x));
    x = either_way(d, d.one_of<Op>({Mul{}, Add{}}), x, d.operand(dtype, shape));
  }
}

Recipe recipe_for(std::uint64_t seed) {
  std::mt19937_64 bits(seed);
  Recipe recipe(2 + bits() % 9);
  std::ranges::generate(recipe, std::ref(bits));
  return recipe;
}

Case make_case(const Recipe& recipe) {
  Draft draft(registry());
  for (const std::uint64_t seed : recipe) {
    draft.reseed(seed);
    try {
      any_motif(draft)(draft);
    } catch (const Error&) {
      // The step does not suit these values. What it has added so far is valid.
      continue;
    }
  }
  return std::move(draft).finish();
}

}  // namespace tenon::test
