/// Computations in which a fast method is likeliest to lose accuracy, each followed by something
/// that shows the loss.

#include <tenon/ops/builtins.hpp>

#include "motifs.hpp"

namespace tenon::test {
namespace {

using namespace ops;

/// An operator for which it matters whether a value is exactly zero or whole, or of which sign.
void add_sensitive_reader(Draft& d, const AnyValue& y) {
  if (d.chance(30)) return;
  if (d.chance(30)) return void(d.add(Greater{}, {y, d.number(y.dtype(), 0)}));
  d.add(d.one_of<Op>({Sqrt{}, Sqrt{}, Log{}, Floor{}, Sign{}}), {y});
}

DType mostly_f32(Draft& d) {
  return d.by_share<DType>({{DType::f32, 80}, {DType::f16, 10}, {DType::bf16, 5}, {DType::f64, 5}});
}

/// It has enough channels and pixels for Winograd's method.
void winograd_convolution(Draft& d) {
  const auto channels = d.one_of<std::int64_t>({16, 16, 19, 32});
  const auto filters = d.one_of<std::int64_t>({16, 16, 24});
  const std::int64_t padding = d.between(0, 1);
  const std::int64_t side = d.one_of<int>({8, 8, 11, 12}) + 2 * (1 - padding);
  AnyValue x = d.input(DType::f32, {1, channels, side, side + d.between(0, 4)});
  if (d.chance(25)) x = d.add(Mul{}, {x, x});
  // A mask blanks whole pixels, so that some windows hold only zeros.
  if (d.chance(40)) {
    const Tensor mask = draw(d, Distribution::sparse, DType::f32, x.shape().sizes().slice(2, 4), 1);
    x = d.add(Mul{}, {x, d.graph().constant(mask)});
  }
  const AnyValue weights = d.constant(DType::f32, {filters, channels, 3, 3}, 0.1);
  const AnyValue bias = d.chance(25) ? d.constant(DType::f32, {filters}) : AnyValue();
  const Conv op{.kernel = {3, 3}, .pads = Ints::filled(4, padding)};
  add_sensitive_reader(d, d.add(op, {x, weights, bias}));
}

void long_sum(Draft& d) {
  const DType dtype = mostly_f32(d);
  const std::int64_t length = d.chance(50) ? d.between(300, 3000) : d.between(10'000, 40'000);
  const std::int64_t rows = d.between(1, 2);
  const std::int64_t columns = d.between(1, 3);
  // The rounding errors of equal terms all point one way, and so add up fastest.
  const bool is_level = d.chance(50);
  const auto signal = [&] {
    return d.input(dtype, {1, rows, length},
                   is_level ? Distribution::constant : input_distribution(d));
  };
  const auto across = [&] { return d.add(Transpose{{0, 2, 1}}, {signal()}); };
  const auto pair = [&](const Op& op, const AnyValue& x, const Ints& shape) {
    return d.add(op, {x, is_level ? d.graph().constant(Tensor::full(dtype, shape, 0.3))
                                  : d.operand(dtype, shape)});
  };
  const Op total = d.one_of<Op>({ReduceSum{}, ReduceMean{}});
  AnyValue y;
  switch (d.between(0, 6)) {
    case 0: y = pair(Conv{}, signal(), {columns, rows, length}); break;
    case 1: y = pair(ConvWeightsGradient{.kernel = {2}}, signal(), {1, columns, length - 1}); break;
    case 2: y = d.add(AveragePool{.kernel = {length - 1}}, {signal()}); break;
    case 3: y = d.add(total.with("axes", std::vector<std::int64_t>{2}), {signal()}); break;
    case 4: y = d.add(total.with("axes", std::vector<std::int64_t>{1}), {across()}); break;
    default: y = pair(MatMul{}, signal(), {length, columns});
  }
  add_sensitive_reader(d, y);
}

void running_sum(Draft& d) {
  const DType dtype = mostly_f32(d);
  AnyValue x = d.chance(50) ? d.real(1, 3) : d.input(dtype, {d.between(1, 2), d.between(9, 3000)});
  if (d.chance(50)) x = d.add(Abs{}, {x});
  const CumSum op{d.chance(80) ? -1 : 0, d.chance(20), d.chance(20)};
  d.output(d.add(op, {x}));
}

/// Its result is the small difference of large numbers, divided by another such.
void norm_of_level_rows(Draft& d) {
  const DType dtype = mostly_f32(d);
  const auto length = d.one_of<std::int64_t>({3, 7, 10, 33, 100, 384, 768});
  const Distribution level = d.chance(60) ? Distribution::constant : Distribution::offset;
  const AnyValue x = d.input(dtype, {1, d.between(1, 4), length}, level);
  if (d.chance(40)) return add_normalisation(d, x);
  if (d.chance(40)) return void(d.add(Standardise{.axis = d.between(1, 2)}, {x}));
  d.add(LayerNorm{.axis = 2}, {x, d.constant(dtype, {length}), d.constant(dtype, {length})});
}

/// Its steps leave the range of f16, though its result need not.
void half_precision(Draft& d) {
  const DType dtype = d.chance(75) ? DType::f16 : DType::bf16;
  const std::int64_t depth = d.size();
  const Distribution size = d.chance(50) ? Distribution::huge : input_distribution(d);
  const AnyValue x = d.input(dtype, {d.size(), depth}, size);
  const auto each = [&] { return d.constant(dtype, {depth}, 100); };
  switch (d.between(0, 2)) {
    case 0: return add_normalisation(d, x);
    case 1: d.add(BatchNorm{}, {x, each(), each(), each(), d.add(Abs{}, {each()})}); break;
    default: d.add(Gemm{1.0F / 1024}, {x, d.constant(dtype, {depth, d.size()}, 100)});
  }
}

/// Their neighbours are the same number to a float or a double.
void large_integer_arithmetic(Draft& d) {
  const auto dtype = d.one_of<DType>({DType::i64, DType::i64, DType::u64, DType::i32});
  const Ints shape{d.size(), d.size()};
  const AnyValue x = d.input(dtype, shape, Distribution::huge);
  switch (d.between(0, 3)) {
    case 0: d.add(MatMul{}, {x, d.constant(dtype, {shape[1], d.size()})}); break;
    case 1:
      d.add(d.one_of<Op>({CumSum{}, ReduceSum{{1}}, ReduceMean{{1}}, ReduceMax{{1}}, ArgMax{1},
                          ArgMin{0}, TopK{1}}),
            {x});
      break;
    default:
      d.add(d.one_of<Op>({Add{}, Sub{}, Div{}, Max{}, Less{}, Equal{}}),
            {x, d.input(dtype, shape, Distribution::huge)});
  }
}

}  // namespace

void delicate_motif(Draft& d) {
  d.by_share<Motif>({{winograd_convolution, 22},
                     {long_sum, 15},
                     {running_sum, 13},
                     {norm_of_level_rows, 20},
                     {half_precision, 17},
                     {large_integer_arithmetic, 13}})(d);
}

}  // namespace tenon::test
