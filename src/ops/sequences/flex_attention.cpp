/// FlexAttention and its gradient: as parts, which hold all the scores, and as one call.

#include "ops/sequences/flex_attention.hpp"

#include <cmath>

#include <tenon/ops/movement.hpp>
#include <tenon/ops/operators.hpp>
#include <tenon/ops/reduction.hpp>

#include "engine/shortcuts.hpp"
#include "op/derivative.hpp"
#include "op/formula_text.hpp"
#include "op/lowering.hpp"
#include "op/map_call.hpp"
#include "op/term.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/movement/open_sizes.hpp"
#include "ops/sequences/heads.hpp"

namespace tenon {

template detail::Records detail::records(decltype(ops::flex_attention)&);

namespace detail {
namespace {

/// The query, the key and the value, which come before the operands.
constexpr int sequence_inputs = 3;

double scale_of(const ScoreFormulas& op, std::int64_t size) {
  return op.scale != 0 ? op.scale : 1 / std::sqrt(std::max<std::int64_t>(size, 1));
}

bool is_by_distance(const ScoreFormulas& op, std::int64_t operand) {
  return std::ranges::count(op.by_distance, operand) > 0;
}

/// For each score, its place in an operand that is by distance, as [1, 1, queries, keys].
AnyValue distance_places(const AnyValue& scores) {
  Graph& g = scores.graph();
  const Shape shape = scores.shape();
  const AnyValue later_queries = size_value(g, shape[2].extent() - 1) - step_positions(scores);
  return counting(g, {1, 1, 1, shape[3]}) + later_queries;
}

Traced read_with(const std::string& code, std::span<const Traced> inputs) {
  const Traced result = read_formula(code, [&](int i) {
    require(i < std::ssize(inputs), "a formula reads x", i, ", but there are ", inputs.size() - 1,
            " operands");
    return inputs[i];
  });
  require(!result.is_complex(), "a score or a mask cannot be complex");
  return result;
}

/// `first` is the query's position among the inputs.
void infer_scores(const ScoreFormulas& op, Inference& types, int first) {
  const int first_operand = first + sequence_inputs;
  std::vector<Traced> loads{Traced::input(0, DType::f64)};
  for (int i = first_operand; i < types.input_count(); ++i) {
    const DType dtype = types.input_type(i).dtype.value_or(DType::f64);
    require(!is_complex(dtype), "the operands of its formulas cannot be complex");
    loads.push_back(Traced::input(static_cast<int>(loads.size()), dtype));
    types.refine_input(i, Shape::of_rank(4));
  }
  read_with(op.score, loads);
  if (!op.mask.empty()) {
    require(std::ranges::count(write_formula(read_with(op.mask, loads)).inputs, 0) == 0,
            "its mask cannot depend on the score");
  }

  const Shape& keys = types.input(first + 1);
  const Shape scores = types.input(first).slice(0, 3) + Shape{keys[2]};
  for (int i = first_operand; i < types.input_count(); ++i) {
    Shape whole = scores;
    if (is_by_distance(op, i - first_operand)) {
      const Size distances = max(scores[2].extent() + scores[3].extent() - 1, 0);
      whole = scores.slice(0, 2) + Shape{1, distances};
      require(types.input(i)[3].admits(distances), "the operand ", types.input(i), " must have ",
              distances, " distances");
    }
    const auto fits = [](const Dim& own, const Dim& all) {
      return own.is(1) || own.admits(all) || own.admits(1);
    };
    require(std::ranges::equal(types.input(i), whole, fits), "the operand ", types.input(i),
            " does not broadcast to the scores, which are ", scores);
  }
  require_shared_heads(scores[1], keys[1]);
}

/// The parts up to the scores, which the result and the gradient share.
class WholeScores {
 public:
  WholeScores(const ScoreFormulas& op, const AnyValue& queries, const AnyValue& keys,
              std::span<const AnyValue> operands)
      : scale_(scale_of(op, op.scale != 0 ? 0 : queries.shape()[3].size())),
        values_{grouped_product({.transpose_b = true}, queries, keys) * scale_} {
    for (std::int64_t i = 0; AnyValue operand : operands) {
      if (is_by_distance(op, i++)) {
        const Shape shape = operand.shape();
        const AnyValue table =
            reshape(move_axis(operand, 3, 0), {shape[3], shape[0], shape[1], 1, 1});
        operand = operand.graph().add(ops::Pick{}, table, distance_places(values_[0]));
      }
      values_.push_back(operand);
    }
    std::vector<Traced> loads;
    for (const AnyValue& value : values_) {
      loads.push_back(Traced::input(static_cast<int>(loads.size()), value.dtype()));
    }
    score_ = read_with(op.score, loads).cast(queries.dtype());
    // As one formula, the two have no gradient where a key is hidden, whatever the score's slope.
    if (!op.mask.empty()) score_ = math::where(read_with(op.mask, loads), score_, unseen);
  }

  double scale() const { return scale_; }
  AnyValue scores() const { return everywhere(score_, values_); }
  /// What the scores' gradient passes on to one of the formula's inputs, before any sum.
  AnyValue pulled_back(const AnyValue& gradient, int input) const {
    std::vector<AnyValue> values = values_;
    values.push_back(gradient);
    const Traced load = Traced::input(static_cast<int>(values_.size()), gradient.dtype());
    return everywhere(pull_back(score_, score_, load, input).value_or(0), values);
  }

 private:
  AnyValue everywhere(const Traced& result, std::span<const AnyValue> values) const {
    const AnyValue& products = values_[0];
    return expand_to(add_formula(products.graph(), products.dtype(), result, values),
                     products.shape());
  }

  double scale_;
  std::vector<AnyValue> values_;
  Traced score_;
};

/// `a^T b`, summed over the heads that share one of `keys`.
AnyValue product_by_keys(const AnyValue& a, const AnyValue& b, const AnyValue& keys) {
  const Dim groups = keys.shape()[1];
  return a.graph().add(ops::MatMul{.transpose_a = true}, stacked_heads(a, groups),
                       stacked_heads(b, groups));
}

Shape operand_gradient_shape(const Shape& query, const Shape& operand) {
  return query.slice(0, 2) + operand.slice(2, 4);
}

/// Sums terms, one for each score, into the gradient of an operand.
AnyValue summed_to(const Shape& shape, AnyValue terms, bool by_distance) {
  if (by_distance) {
    const AnyValue sums =
        add_with_sizes(terms.graph(), ops::Unpick{.summed = {2, 3}},
                       {terms, distance_places(terms)}, {{"size", {shape[3].extent()}}});
    sums.graph().refine(sums.entry(), {{}, {shape[3], shape[0], shape[1], 1, 1}});
    return reshape(move_axis(sums, 0, 4), shape);
  }
  for (const int axis : {3, 2}) {
    if (shape[axis].is(1) || shape[axis].extent() != terms.shape()[axis].extent()) {
      terms = terms.graph().add(ops::ReduceSum{{axis}}, terms);
    }
  }
  return reshape(terms, shape);
}

/// An operand that is by distance, as a view with an element for each score.
Operand along_diagonals(Operand operand, const Ints& scores) {
  operand = broadcast_to(operand, scores.slice(0, 2) + Ints{1, operand.shape[3]});
  operand.address.offset += std::max<std::int64_t>(scores[2] - 1, 0) * size_of(operand.dtype);
  return {operand.address, operand.dtype, scores, {operand.strides[0], operand.strides[1], -1, 1}};
}

/// `first` is as above. `wanted` is null unless it is for a gradient.
FlexAttentionCall call_for(const ScoreFormulas& op, const Lowering& node, int first,
                           const std::vector<std::int64_t>* wanted) {
  FlexAttentionCall call{node.input(first), node.input(first + 1), node.input(first + 2),
                         wanted != nullptr ? node.input(0) : node.output(0),
                         static_cast<float>(scale_of(op, node.input(first).shape[3]))};
  const Operand scores{{.buffer = FlexAttentionCall::products},
                       DType::f32,
                       call.y.shape.slice(0, 3) + Ints{call.keys.shape[2]}};
  std::vector<Operand> inputs{scores};
  std::vector<Traced> loads{Traced::input(0, DType::f32)};
  for (int i = first + sequence_inputs; i < node.input_count(); ++i) {
    const auto number = static_cast<int>(inputs.size());
    inputs.push_back(is_by_distance(op, number - 1) ? along_diagonals(node.input(i), scores.shape)
                                                    : node.input(i));
    // A constant would become a literal, along which nothing has a slope.
    const bool is_wanted = wanted != nullptr && std::ranges::count(*wanted, number - 1) > 0;
    loads.push_back(is_wanted ? Traced::input(number, node.input(i).dtype)
                              : trace_operand(number, node.input(i)));
  }
  if (!op.mask.empty()) {
    call.mask = map_call(read_with(op.mask, loads).cast(DType::boolean), inputs, scores);
  }

  const Traced score = read_with(op.score, loads).cast(DType::f32);
  std::vector<Store> results{{score, scores}};
  if (wanted != nullptr) {
    const auto slope = [&](std::int64_t input) {
      return pull_back(score, score, 1, static_cast<int>(input)).value_or(0);
    };
    for (const std::int64_t operand : *wanted) results.push_back({slope(1 + operand), scores});
    if (const Traced own = slope(0); !own.term().is_literal(1)) results.push_back({own, scores});
    for (int i = 0; i < node.output_count(); ++i) call.gradients.push_back(node.output(i));
  }
  if (results.size() > 1 || op.score != ScoreFormulas::unchanged) {
    call.score = map_call(results, inputs);
  }
  return call;
}

/// The text of a formula, with each input under the number that `number_of` gives it.
std::string renumbered(const Traced& formula, const auto& number_of) {
  const auto [code, inputs] = write_formula(formula);
  std::string text;
  std::size_t done = 0;
  for (std::size_t at = code.find(" x"); at != std::string::npos; at = code.find(" x", done)) {
    std::size_t digits = 0;
    const int input = inputs[std::stoul(code.substr(at + 2), &digits)];
    text += concat(code.substr(done, at - done), " x", number_of(input));
    done = at + 2 + digits;
  }
  return text + code.substr(done);
}

}  // namespace

AnyValue add_flex_attention(const AnyValue& query, const AnyValue& key, const AnyValue& value,
                            const Traced& score, const std::optional<Traced>& mask,
                            const std::function<ScoreOperand(int)>& operand_for, float scale) {
  ops::FlexAttention op;
  op.scale = scale;
  std::vector<AnyValue> inputs{query, key, value};
  std::vector<int> connected{0};
  const auto number_of = [&](int input) {
    const auto number = std::ranges::find(connected, input) - connected.begin();
    if (number == std::ssize(connected)) {
      connected.push_back(input);
      const ScoreOperand operand = operand_for(input);
      inputs.push_back(operand.value);
      if (operand.is_by_distance) op.by_distance.push_back(number - 1);
    }
    return number;
  };
  op.score = renumbered(score, number_of);
  if (mask) op.mask = renumbered(*mask, number_of);
  return query.graph().value({query.graph().add_node(op, inputs)});
}

}  // namespace detail

namespace ops {

FlexAttention::FlexAttention(std::string score, std::string mask, float scale,
                             std::vector<std::int64_t> by_distance)
    : ScoreFormulas{std::move(score), std::move(mask), scale, std::move(by_distance),
                    [](const Op& op, const detail::Lowering& node) {
                      return detail::call_for(*op.as<FlexAttention>(), node, 0, nullptr);
                    }} {}

void FlexAttention::infer(Inference& types) const { detail::infer_scores(*this, types, 0); }

AnyValue FlexAttention::compose(AnyValue query, AnyValue key, AnyValue value,
                                const std::vector<AnyValue>& operands) const {
  const detail::WholeScores whole(*this, detail::widened(query), key, operands);
  const auto [powers, total] = detail::softmax_fraction(whole.scores());
  return detail::cast(detail::grouped_product({}, powers, value) / total, query.dtype());
}

std::vector<AnyValue> FlexAttention::gradient(const Backward& node) const {
  FlexAttentionGradient op(*this);
  std::vector<AnyValue> inputs{node.gradient()};
  for (int i = 0; i < node.input_count(); ++i) {
    inputs.push_back(node.input(i));
    if (i >= detail::sequence_inputs && node.wants(i)) {
      op.wanted.push_back(i - detail::sequence_inputs);
    }
  }
  const std::vector<AnyValue> found = node.graph().values(node.graph().add_node(op, inputs));
  std::vector<AnyValue> gradients(found.begin(), found.begin() + detail::sequence_inputs);
  gradients.resize(node.input_count());
  for (std::size_t i = 0; i < op.wanted.size(); ++i) {
    gradients[detail::sequence_inputs + op.wanted[i]] = found[detail::sequence_inputs + i];
  }
  return gradients;
}

FlexAttentionGradient::FlexAttentionGradient(const FlexAttention& forward,
                                             std::vector<std::int64_t> wanted)
    : ScoreFormulas{forward.score, forward.mask, forward.scale, forward.by_distance,
                    [](const Op& op, const detail::Lowering& node) {
                      const auto& own = *op.as<FlexAttentionGradient>();
                      return detail::call_for(own, node, 1, &own.wanted);
                    }},
      wanted(std::move(wanted)) {}

int FlexAttentionGradient::output_count() const {
  return detail::sequence_inputs + static_cast<int>(wanted.size());
}

void FlexAttentionGradient::infer(Inference& types) const {
  constexpr int first_operand = 1 + detail::sequence_inputs;
  for (const std::int64_t operand : wanted) {
    require(operand < types.input_count() - first_operand, "there is no operand ", operand);
  }
  for (int i = 0; i < detail::sequence_inputs; ++i) types.same_shape(1 + i, i);
  for (int i = detail::sequence_inputs; const std::int64_t operand : wanted) {
    const int input = first_operand + static_cast<int>(operand);
    types.refine_input(input, Shape::of_rank(4));
    types.refine_output(i++, detail::operand_gradient_shape(types.input(1), types.input(input)));
  }
  detail::infer_scores(*this, types, 1);
}

std::vector<AnyValue> FlexAttentionGradient::compose(AnyValue gradient, AnyValue query,
                                                     AnyValue key, AnyValue value,
                                                     const std::vector<AnyValue>& operands) const {
  Graph& g = query.graph();
  const AnyValue queries = detail::widened(query);
  const AnyValue dy = detail::widened(gradient);
  const detail::WholeScores whole(*this, queries, key, operands);
  const auto [powers, total] = detail::softmax_fraction(whole.scores());
  const AnyValue weights = powers / total;
  const AnyValue of_weights = detail::grouped_product({.transpose_b = true}, dy, value);
  const AnyValue of_scores = weights * (of_weights - g.add(ReduceSum{{3}}, weights * of_weights));
  const AnyValue of_products = whole.pulled_back(of_scores, 0);

  std::vector<AnyValue> results{detail::grouped_product({}, of_products, key) * whole.scale(),
                                detail::product_by_keys(of_products, queries, key) * whole.scale(),
                                detail::product_by_keys(weights, dy, key)};
  for (const std::int64_t operand : wanted) {
    const Shape shape = detail::operand_gradient_shape(query.shape(), operands[operand].shape());
    const AnyValue terms = whole.pulled_back(of_scores, 1 + static_cast<int>(operand));
    results.push_back(detail::summed_to(shape, terms, detail::is_by_distance(*this, operand)));
  }
  for (AnyValue& result : results) result = detail::cast(result, query.dtype());
  return results;
}

}  // namespace ops
}  // namespace tenon
