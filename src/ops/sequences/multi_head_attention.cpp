/// ONNX Runtime expresses padding and causality as numbers that are added to the scores, so a key
/// that is padding still counts a little. This builds the same sum, and hands it to Attention.

#include <tenon/ops/attention.hpp>
#include <tenon/ops/indexing.hpp>
#include <tenon/ops/operators.hpp>

#include "ops/elementwise/formula.hpp"
#include "ops/movement/movement.hpp"
#include "ops/movement/open_sizes.hpp"
#include "ops/sequences/heads.hpp"

namespace tenon::ops {
namespace {

/// Splits the query, key and value into heads, after adding to each its part of `bias`.
std::vector<AnyValue> biased_heads(const std::vector<AnyValue>& sequences, const AnyValue& bias,
                                   std::int64_t heads) {
  const auto width = [](const AnyValue& x) {
    const Shape& shape = x.shape();
    return shape.rank() == 4 ? shape[1].size() * shape[3].size() : shape[2].size();
  };
  const std::int64_t features = width(sequences[0]) + width(sequences[1]) + width(sequences[2]);
  require(!bias || bias.shape()[0].size() == features, "the bias must have ", features,
          " elements");
  std::vector<AnyValue> results;
  for (std::int64_t offset = 0; const AnyValue& sequence : sequences) {
    AnyValue x = detail::widened(sequence);
    if (bias && x.shape().rank() == 3) {
      x = x + detail::part_of(detail::widened(bias), 0, offset, width(x));
    }
    offset += width(x);
    results.push_back(detail::split_heads(x, heads));
  }
  return results;
}

/// Whether each of `positions` is padding, by a vector that starts with the lengths. In one of
/// 2 * batch elements, the starts follow. The rest of one of 3 * batch + 2 is only for GPUs.
AnyValue outside_lengths(const AnyValue& padding, const Size& batch, const AnyValue& positions) {
  const Size count = padding.shape()[0].extent();
  require(count == batch || count == 2 * batch || count == 3 * batch + 2, "a mask of ", count,
          " lengths does not suit ", batch, " sequences");
  const auto part = [&](const Size& first) {
    const AnyValue numbers = detail::part_of(padding, 0, first, batch);
    return detail::per_sequence(detail::cast(numbers, DType::i64));
  };
  const AnyValue is_late = positions >= part(0);
  if (count != 2 * batch) return is_late;
  return padding.graph().add(Or{}, is_late, positions < part(batch));
}

/// Whether each key is padding, in a shape that broadcasts to [batch, heads, queries, keys].
AnyValue padded_keys(const AnyValue& padding, const Size& batch, const Size& keys) {
  Graph& g = padding.graph();
  const int rank = padding.shape().rank();
  if (rank == 1) return outside_lengths(padding, batch, detail::counting(g, {keys}));
  return g.add(Unsqueeze{rank == 2 ? Ints{1, 2} : Ints{1}}, padding) <= 0;
}

/// `mask`, with the lowest f32 for each key that comes after its query. ONNX Runtime leaves the
/// last query's row alone, which matters only if there are more new keys than queries.
AnyValue with_causality(const AnyValue& mask, const Size& queries, const Size& keys,
                        const AnyValue& past_steps) {
  const auto penalised = [](auto mask, auto query, auto key, auto past, auto last) {
    const auto is_later = key > past + query && query < last;
    return math::where(is_later, double{std::numeric_limits<float>::lowest()}, mask);
  };
  Graph& g = mask.graph();
  return detail::formula(penalised, mask, detail::counting(g, {queries, 1}),
                         detail::counting(g, {keys}), past_steps,
                         detail::size_value(g, queries - 1));
}

/// A mask that reaches only the filled part of a cache, made as wide as all of it.
AnyValue across_cache(const AnyValue& mask, const Size& capacity) {
  if (!mask || mask.shape().rank() < 2) return mask;
  return detail::fitted_to(mask, mask.shape().rank() - 1, capacity);
}

}  // namespace

void MultiHeadAttention::infer(Inference& types) const {
  require(types.has_input(4) || !types.has_input(8), "a past length needs a past");
  if (types.has_input(7) && types.input(7).has_rank()) {
    require(types.input(7).rank() >= 1 && types.input(7).rank() <= 3, "a mask of shape ",
            types.input(7), " is not supported");
  }
  detail::infer_attention(types, heads, heads, !types.has_input(8));
  require(!types.has_input(4) || types.input(1).rank() == 3,
          "a key that is split into heads cannot have a past");
}

std::vector<AnyValue> MultiHeadAttention::compose(AnyValue query, AnyValue key, AnyValue value,
                                                  AnyValue score_bias, AnyValue past_keys,
                                                  AnyValue past_values, AnyValue bias,
                                                  AnyValue padding, AnyValue past_length) const {
  Graph& g = query.graph();
  const std::vector<AnyValue> x = biased_heads({query, key, value}, bias, heads);
  const Size batch = x[0].shape()[0].extent();
  const Size queries = x[0].shape()[2].extent();
  const AnyValue past_steps =
      past_length ? detail::cast(detail::reshape(past_length, {1}), DType::i64)
                  : detail::size_value(g, past_keys ? past_keys.shape()[2].extent() : 0);
  const auto with_past = [&](const AnyValue& past, const AnyValue& added) -> AnyValue {
    if (!past) return added;
    if (!past_length) return detail::appended(detail::widened(past), added);
    const AnyValue starts = detail::expand_to(past_steps, {batch});
    return g.add(TensorScatter{}, detail::widened(past), added, starts);
  };
  const AnyValue keys = with_past(past_keys, x[1]);
  const AnyValue values = with_past(past_values, x[2]);
  const Size total = keys.shape()[2].extent();

  AnyValue lengths;
  if (past_length) {
    lengths =
        detail::expand_to(past_steps + detail::size_value(g, x[1].shape()[2].extent()), {batch});
    padding = across_cache(padding, total);
    score_bias = across_cache(score_bias, total);
  }
  // Exporters give one column in place of a mask that they do not need.
  if (padding && padding.shape().rank() == 2 && padding.shape()[1].extent() != total &&
      padding.shape()[1].extent() == 1 && total > 1)
    padding = {};
  const bool hides_future = causal && queries > 1;
  AnyValue mask = padding || hides_future ? g.constant(Tensor(keys.dtype(), {})) : AnyValue();
  if (padding) mask = detail::masked_fill(mask, padded_keys(padding, batch, total), penalty);
  if (hides_future) mask = with_causality(mask, queries, total, past_steps);
  if (score_bias) mask = mask ? AnyValue(mask + detail::widened(score_bias)) : score_bias;
  require(!mask || mask.shape().rank() == 0 || mask.shape()[-1].extent() == total ||
              mask.shape()[-1].extent() == 1,
          "the masks must cover ", total, " keys");

  const auto cleaned = [&](const AnyValue& rows) {
    if (!padding || padding.shape().rank() != 1) return rows;
    return detail::with_finite_padding(
        rows, outside_lengths(padding, batch, detail::step_positions(rows)));
  };
  const std::vector<AnyValue> y =
      g.values(g.add_node(Attention{.scale = scale, .scores = Attention::Stage::masked},
                          {x[0], cleaned(keys), cleaned(values), mask, {}, {}, lengths}));
  const auto narrowed = [&](const AnyValue& wide) { return detail::cast(wide, query.dtype()); };
  return {detail::join_heads(narrowed(y[0]), query), narrowed(keys), narrowed(values),
          narrowed(y[3])};
}

}  // namespace tenon::ops
