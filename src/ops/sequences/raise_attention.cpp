/// Raises attention. The pattern is its core: a product, perhaps a scale and a mask, a softmax and
/// another product. The replacement then looks behind the queries, keys and values for what
/// Attention does for nothing: scales, the transposes that split heads, and repeated heads.
///
///     %q = Transpose(%x: [b,steps,12,32], perm=[0,2,1,3])        Attention takes [b,steps,384]
///     %k = Reshape(Expand(Unsqueeze(%cache: [b,3,total,64])))    Attention takes %cache

#include <cmath>

#include <tenon/ops/arithmetic.hpp>
#include <tenon/ops/attention.hpp>
#include <tenon/ops/linear.hpp>
#include <tenon/ops/logic.hpp>
#include <tenon/ops/normalisation.hpp>

#include "ops/elementwise/formula.hpp"
#include "ops/movement/open_sizes.hpp"
#include "ops/reductions/raising.hpp"
#include "ops/sequences/heads.hpp"

namespace tenon::detail::raising {
namespace {

using namespace ops;

/// The order that swaps an axis, counted from the end, with the one before it.
Permutation swapping(int rank, int axis) {
  Ints order = iota(rank);
  std::swap(order[rank + axis - 1], order[rank + axis]);
  return Permutation(order);
}

/// Attention holds its scale in f32, where one that is zero or infinite would make NaN of scores
/// that the separate steps keep finite.
bool is_usable_scale(double scale) { return std::isnormal(static_cast<float>(scale)); }

/// [..., heads, rows, columns], with exactly one axis before the heads.
Shape with_four_axes(const Shape& shape) {
  const int rank = shape.rank();
  if (rank <= 4) return Shape(Ints::filled(4 - rank, 1)) + shape;
  return shape.merged({rank - 3, rank - 2, rank - 1});
}

/// The queries, the keys or the values. `order` makes [..., heads, steps, size] of `source`.
struct Sequence {
  AnyValue source;
  Permutation order{};

  int rank() const { return source.shape().rank(); }
  Shape shape() const { return order(source.shape()); }

  /// Goes back through transposes. With `scale`, it also moves constant factors into that.
  void trace_back(double* scale) {
    while (skip_transpose() || (scale != nullptr && skip_factor(*scale))) {
    }
  }

  /// The same heads, each once, if they are repeated for the queries that share them.
  std::optional<Sequence> without_repeats() const {
    if (!order.is_identity() || rank() != 4 || !is_view(source)) return std::nullopt;
    const AnyValue repeated = source_of(source);
    if (!is_broadcast(repeated) || repeated.shape().rank() != 5) return std::nullopt;
    const Shape all = repeated.shape();
    AnyValue once = source_of(repeated);
    if (!agree(once.shape(), {all[0], all[1], 1, all[3], all[4]}) ||
        !agree(shape(), all.merged({1, 3, 4}))) {
      return std::nullopt;
    }
    while (is_view(once) && once.shape().rank() != 4) once = source_of(once);
    return Sequence{reshape(once, {all[0], all[1], all[3], all[4]})};
  }

  /// True if the source has its steps before its heads, as Attention's form with three axes has.
  bool is_by_steps() const {
    return rank() >= 3 && order == swapping(rank(), -2) && shape()[-3].known();
  }
  /// The attribute that goes with `as_input`.
  std::int64_t heads() const { return is_by_steps() ? shape()[-3].size() : 0; }
  AnyValue as_input() const {
    if (is_by_steps()) return reshape(source, with_four_axes(source.shape()).merged({1, 2}));
    return reshape(transpose(source, order.axes(rank())), with_four_axes(shape()));
  }

 private:
  bool skip_transpose() {
    const auto* op = source.node().op.as<Transpose>();
    if (op == nullptr || !source_of(source)) return false;
    order = op->permutation(rank()).then(order);
    source = source_of(source);
    return true;
  }

  bool skip_factor(double& scale) {
    if (!source.node().op.is<Mul>() || !source_of(source, 0) || !source_of(source, 1)) return false;
    for (const int side : {0, 1}) {
      const double scaled = scale * number(source_of(source, 1 - side));
      if (!is_usable_scale(scaled) || source_of(source, side).shape().rank() != rank()) continue;
      scale = scaled;
      source = source_of(source, side);
      return true;
    }
    return false;
  }
};

/// The mask, for scores whose axes before the heads have been merged into one.
AnyValue with_merged_batch(const AnyValue& mask, const Shape& scores) {
  const int rank = mask.shape().rank();
  if (scores.rank() <= 4 || rank <= 3) return mask;
  const Shape matrices = mask.shape().slice(rank - 3, rank);
  if (same_size(mask.shape().slice(0, rank - 3).volume(), 1)) return reshape(mask, matrices);
  const Shape whole = scores.slice(0, scores.rank() - 3) + matrices;
  return reshape(expand_to(mask, whole), with_four_axes(whole));
}

/// The ways in which scores are masked. `biased` adds a bias, such as ALiBi's, and then a mask.
enum class Masking : std::uint8_t { none, added, biased, where_seen, where_hidden };

bool is_attention(const Match& m, double factor, Masking masking) {
  const Shape& scores = m["product"].shape();
  const int rank = scores.rank();
  const bool selects = masking == Masking::where_seen || masking == Masking::where_hidden;
  if (m["q"].dtype() != DType::f32 || rank < 2 || !is_usable_scale(factor) ||
      (selects && number(m["unseen"]) != -HUGE_VAL) || m.op<MatMul>("product").transpose_a ||
      m.op<MatMul>("mix").transpose_a || !is_last_axis(scores, m.op<Softmax>("weights").axis)) {
    return false;
  }
  for (const char* name : {"q", "k", "v", "weights"}) {
    if (m[name].shape().rank() != rank) return false;
  }
  const auto batch = [&](const char* name) { return m[name].shape().slice(0, rank - 2); };
  Shape shared = batch("product");
  // All the heads of the queries may share one of the keys.
  if (rank > 2 && batch("k")[-1].is(1)) shared[-1] = 1;
  return agree(batch("q"), batch("product")) && agree(batch("k"), shared) &&
         agree(batch("v"), shared) && agree(m["weights"].shape(), scores) &&
         (rank == 2 || !shared[-1].is(0));
}

AnyValue as_attention(const Match& m, double scale, Masking masking) {
  const Shape result = m.root().shape();
  const int rank = result.rank();
  const auto swapped_if = [&](bool swaps) { return swaps ? swapping(rank, -1) : Permutation(); };
  Sequence queries{m["q"]};
  Sequence keys{m["k"], swapped_if(!m.op<MatMul>("product").transpose_b)};
  Sequence values{m["v"], swapped_if(m.op<MatMul>("mix").transpose_b)};
  queries.trace_back(&scale);
  keys.trace_back(&scale);
  values.trace_back(nullptr);
  const std::optional<Sequence> own_keys = keys.without_repeats();
  const std::optional<Sequence> own_values = values.without_repeats();
  if (own_keys && own_values && own_keys->shape()[1].extent() == own_values->shape()[1].extent()) {
    (keys = *own_keys).trace_back(&scale);
    (values = *own_values).trace_back(nullptr);
  }

  AnyValue mask = masking == Masking::none ? AnyValue() : m["mask"];
  if (masking == Masking::biased) mask = m.graph().add(Add{}, m["bias"], mask);
  if (masking == Masking::where_hidden) mask = formula([](auto hidden) { return !hidden; }, mask);
  const Attention op{.heads = queries.heads(),
                     .key_heads = std::max(keys.heads(), values.heads()),
                     .scale = static_cast<float>(scale),
                     .zeroed = m.op<Softmax>("weights").zero_nan ? Attention::Zeroed::nan
                                                                 : Attention::Zeroed::none};
  const AnyValue y = replacement(m, op,
                                 {queries.as_input(), keys.as_input(), values.as_input(),
                                  mask ? with_merged_batch(mask, m["product"].shape()) : mask});
  if (!queries.is_by_steps()) return reshape(y, result);
  // This transpose usually cancels with the one that joins the heads.
  return transpose(reshape(y, queries.order(result)), queries.order.axes(rank));
}

/// `scaled` is built on the node named "product". `factor` gives what it multiplies that by.
Rule attention_rule(const Pattern& scaled, double (*factor)(const Match&), Masking masking) {
  const std::array scores{scaled, of<Add>(scaled, "mask"), of<Add>(of<Add>(scaled, "bias"), "mask"),
                          of<Where>("mask", scaled, "unseen"), of<Where>("mask", "unseen", scaled)};
  const Pattern weights = of<Softmax>(scores.at(static_cast<int>(masking))).named("weights");
  return {"attention", of<MatMul>(weights, "v").named("mix"),
          [=](const Match& m) { return is_attention(m, factor(m), masking); },
          [=](const Match& m) { return as_attention(m, factor(m), masking); }};
}

/// PyTorch swaps the last two axes of the keys with their batch flattened.
template <class Outer, class Inner>
Rule transpose_between_views() {
  const auto swapped = [](const Match& m) { return swapping(m["x"].shape().rank(), -1); };
  return {.name = "swap-without-flattening",
          .pattern = of<Outer>(of<Transpose>(of<Inner>("x").named("flat")).named("swap")),
          .when =
              [=](const Match& m) {
                const Shape& x = m["x"].shape();
                const Shape& flat = m["flat"].shape();
                return x.rank() >= 2 && flat.rank() == 3 &&
                       m.op<Transpose>("swap").permutation(3) == Permutation{0, 2, 1} &&
                       agree(flat.slice(1, 3), x.slice(x.rank() - 2, x.rank())) &&
                       agree(m.root().shape(), swapped(m)(x));
              },
          .replace =
              [=](const Match& m) {
                return transpose(m["x"], swapped(m).axes(m["x"].shape().rank()));
              }};
}

bool only_splits_heads(const Match& m) {
  const Shape& flat = m["x"].shape();
  const Shape& split = m["split"].shape();
  return flat.rank() == 3 && split.rank() == 4 && m["x"].dtype() == DType::f32 &&
         is_last_axis(m["weights"].shape(), m.op<Softmax>("weights").axis) &&
         agree(split.slice(2, 4), flat.slice(1, 3)) && agree(m["masked"].shape(), split) &&
         agree(m.root().shape(), flat);
}

AnyValue softmax_with_flat_mask(const Match& m) {
  AnyValue mask = m["mask"];
  const Shape own = with_four_axes(mask.shape());
  const bool is_shared = same_size(own[0].extent(), 1) && same_size(own[1].extent(), 1);
  if (!is_shared) mask = expand_to(mask, m["split"].shape().slice(0, 2) + own.slice(2, 4));
  mask = reshape(mask, Shape{is_shared ? Dim(1) : m["x"].shape()[0]} + own.slice(2, 4));
  Softmax softmax = m.op<Softmax>("weights");
  softmax.axis = -1;
  return replacement(m, softmax, {m.graph().add(Add{}, m["x"], mask)});
}

/// Where the products have batch and heads as one axis, the scores get both back for their mask.
/// They lose one again before the softmax, as in BART, or after it, as in BLOOM.
template <class Outer, class Inner>
void add_flattening_rules(std::vector<Rule>& rules) {
  rules.push_back(transpose_between_views<Outer, Inner>());
  const Pattern masked = of<Add>(of<Inner>("x").named("split"), "mask").named("masked");
  for (const Pattern& pattern : {of<Softmax>(of<Outer>(masked)).named("weights"),
                                 of<Outer>(of<Softmax>(masked).named("weights"))}) {
    rules.push_back(
        {"mask-without-splitting-heads", pattern, only_splits_heads, softmax_with_flat_mask});
  }
}

std::vector<Rule> attention_rules() {
  std::vector<Rule> rules;
  add_flattening_rules<Reshape, Reshape>(rules);
  add_flattening_rules<View, View>(rules);
  add_flattening_rules<Reshape, View>(rules);
  add_flattening_rules<View, Reshape>(rules);
  const Pattern product = of<MatMul>("q", "k").named("product");
  using enum Masking;
  for (const Masking masking : {none, added, biased, where_seen, where_hidden}) {
    rules.push_back(attention_rule(product, [](const Match&) { return 1.0; }, masking));
    rules.push_back(attention_rule(
        of<Mul>(product, "factor"), [](const Match& m) { return number(m["factor"]); }, masking));
    rules.push_back(attention_rule(
        of<Div>(product, "divisor"), [](const Match& m) { return 1 / number(m["divisor"]); },
        masking));
  }
  return rules;
}

}  // namespace
}  // namespace tenon::detail::raising

std::vector<tenon::Rule> tenon::ops::MatMul::raising_rules() {
  return detail::raising::attention_rules();
}
