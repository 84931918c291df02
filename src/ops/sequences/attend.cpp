/// Traces the formulas that `attend` is given. Whatever depends on both the query and the key, or
/// on the score, stays in the formulas of a FlexAttention. The rest becomes nodes before it, each
/// over only the axes that it depends on:
///
///     s + slopes(at.head) * (at.key - at.query)       x0 + x1 * (x2 - x3), with the operands
///                                                     [1,heads,1,1], [1,1,1,keys], [1,1,queries,1]
///
/// A tensor that is read at a function of `at.key - at.query` is read once for each distance.
///
/// The sizes need not be known, since those nodes can ask for them when they run.

#include <deque>
#include <map>

#include <tenon/ops/movement.hpp>
#include <tenon/ops/operators.hpp>
#include <tenon/ops/shaping.hpp>

#include "op/formula_text.hpp"
#include "op/term.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/movement/open_sizes.hpp"
#include "ops/sequences/flex_attention.hpp"

namespace tenon {
namespace detail {

class AttentionTrace {
 public:
  AttentionTrace(const AnyValue& query, const AnyValue& key)
      : graph_(query.graph()), query_(query), key_(key), real_(compute_type(query.dtype())) {}

  Traced score() const { return Traced::input(0, real_); }
  static ScorePosition position() {
    const auto load = [](int member) { return promoting(Traced::input(1 + member, DType::i64)); };
    return {load(0), load(1), load(2), load(3), load(4)};
  }

  Traced read(const AnyValue& tensor, std::span<const Traced> position) {
    require(!is_complex(tensor.dtype()), "a formula of attention cannot read complex numbers");
    require(tensor.shape().rank() == std::ssize(position), "a formula reads ", tensor.node(),
            ", which has ", tensor.shape().rank(), " axes, with ", position.size(), " indices");
    Dependence all;
    for (const Traced& index : position) {
      require(!index.is_complex() && !is_real_valued(index.term()), "an index must be an integer");
      all = all.with(dependence_of(index));
    }
    require((all.axes & of_score) == 0, "an index cannot depend on the score");
    const DType dtype = held_as(tensor.dtype());
    all.reads_reals = is_float(dtype);
    const auto make = [=, this, indices = std::vector(position.begin(), position.end())](
                          Grid grid) { return picked(cast(tensor, dtype), indices, grid); };
    return promoting(add_input({all, make}, dtype));
  }

  /// The formula as it runs on the scores.
  Traced on_scores(const Traced& formula, bool is_masked) {
    require(!formula.is_complex(), "a score or a mask cannot be complex");
    std::map<const Term*, Traced> seen;
    return rewritten(formula, is_masked ? Hoists::under_mask : Hoists::all, seen);
  }

  ScoreOperand operand(int input) {
    const Dependence& own = inputs_[input].dependence;
    const bool is_by_distance = own.has_pairs() && own.drift == 0;
    return {value_of(input, is_by_distance ? Grid::distances : Grid::scores), is_by_distance};
  }

 private:
  static constexpr int query_axis = 2;
  static constexpr int key_axis = 3;
  static constexpr unsigned of_steps = 0b1100;
  static constexpr unsigned of_score = 0b10000;

  struct Dependence {
    /// A bit for each axis of the scores that a value varies along, and one for the score itself.
    unsigned axes = 0;
    /// How much it grows if the query and the key both move on by one, if that is a constant. So 0
    /// means that only their distance matters.
    std::optional<int> drift = 0;
    /// Whether it reads a tensor that may have a gradient.
    bool reads_reals = false;

    bool has_pairs() const { return (axes & of_steps) == of_steps; }
    /// For any function of both.
    Dependence with(const Dependence& other) const {
      return {axes | other.axes, drift == 0 && other.drift == 0 ? drift : std::nullopt,
              reads_reals || other.reads_reals};
    }
  };
  /// Where values are computed: for each score, or for each distance. There the query is 0, and the
  /// key runs over all values of key - query.
  enum class Grid : std::uint8_t { scores, distances };
  /// A traced input. It gets its nodes when they are first needed.
  struct Input {
    Dependence dependence;
    std::function<AnyValue(Grid)> make;
    std::map<Grid, AnyValue> made{};
  };
  /// Which terms may be computed ahead. Where a `where` or the mask discards a term, its slope may
  /// be infinite, and only the formula that discards it keeps that out of the gradient.
  enum class Hoists : std::uint8_t { none, in_where, under_mask, all };

  DType held_as(DType dtype) const {
    if (dtype == DType::boolean) return dtype;
    return is_float(compute_type(dtype)) ? real_ : compute_type(dtype);
  }

  static AnyValue with_axes(const AnyValue& x, const Ints& axes) {
    return axes.empty() ? x : x.graph().add(ops::Unsqueeze{axes}, x);
  }

  Dim scores_along(int axis) const {
    return axis == key_axis ? key_.shape()[2] : query_.shape()[axis];
  }

  /// The size of an axis of the scores, as a scalar.
  AnyValue size_along(int axis) const {
    if (scores_along(axis).has_extent()) return size_value(graph_, scores_along(axis).extent());
    const std::int64_t own = std::min(axis, 2);
    const AnyValue size = graph_.add(ops::ShapeOf{own, own + 1}, axis == key_axis ? key_ : query_);
    return graph_.add(ops::Reshape{}, size);
  }

  /// 0, 1, 2 and so on, along one of four axes.
  AnyValue counting_along(int axis, const Dim& count, const auto& count_value) const {
    const Ints others = iota(axis) + iota(4).slice(axis + 1, 4);
    if (count.has_extent()) return with_axes(counting(graph_, {count}), others);
    const Op range = Op(ops::Range{}).with_types({DType::i64}).deferring("limit");
    return with_axes(graph_.value({graph_.add_node(range, {count_value()})}), others);
  }

  AnyValue positions(int axis, Grid grid) const {
    if (grid == Grid::scores || axis < query_axis) {
      return counting_along(axis, scores_along(axis), [&] { return size_along(axis); });
    }
    if (axis == query_axis) return graph_.constant(Tensor(DType::i64, {1, 1, 1, 1}));
    const Dim queries = scores_along(query_axis);
    const Dim keys = scores_along(key_axis);
    const bool are_known = queries.has_extent() && keys.has_extent();
    const Dim count = are_known ? Dim(max(queries.extent() + keys.extent() - 1, 0)) : Dim();
    const AnyValue last_query = size_along(query_axis) - 1;
    return counting_along(axis, count, [&] { return last_query + size_along(axis); }) - last_query;
  }

  /// The score, and then the members of `ScorePosition`.
  std::deque<Input> first_inputs() {
    std::deque<Input> inputs{{{of_score, std::nullopt}, nullptr}};
    for (int axis = 0; axis < 4; ++axis) {
      inputs.push_back({{1U << static_cast<unsigned>(axis), axis < query_axis ? 0 : 1},
                        [this, axis](Grid grid) { return positions(axis, grid); }});
    }
    const auto past = [this](Grid /*grid*/) {
      return with_axes(size_along(key_axis) - size_along(query_axis), iota(4));
    };
    inputs.push_back({{}, past});
    return inputs;
  }

  Traced add_input(Input input, DType dtype) {
    inputs_.push_back(std::move(input));
    return Traced::input(static_cast<int>(inputs_.size()) - 1, dtype);
  }

  AnyValue value_of(int input, Grid grid) {
    AnyValue& value = inputs_[input].made[grid];
    if (!value) value = inputs_[input].make(grid);
    return value;
  }

  bool spans(const Dim& own, int axis) const {
    if (axis < 0 || axis > 3 || !own.has_extent() || !scores_along(axis).has_extent()) return false;
    return is_equal(own.extent(), scores_along(axis).extent()).value_or(false);
  }

  /// The elements of a tensor at these indices, with four axes.
  AnyValue picked(const AnyValue& tensor, std::span<const Traced> position, Grid grid) {
    // An axis that is read whole, at one of the score's own positions, needs only a view.
    std::map<int, int> viewed;
    Ints computed;
    for (int axis = 0; axis < std::ssize(position); ++axis) {
      const Term& index = position[axis].term();
      const int along = index.primitive == Primitive::load ? index.input - 1 : -1;
      if (!spans(tensor.shape()[axis], along) || !viewed.emplace(along, axis).second) {
        computed.push_back(axis);
      }
    }
    Ints order = computed;
    Ints added;
    for (int along = 0; along < 4; ++along) {
      viewed.contains(along) ? order.push_back(viewed[along])
                             : added.push_back(computed.size() + along);
    }
    AnyValue x = with_axes(transpose(tensor, order), added);
    for (const std::int64_t axis : computed) {
      const AnyValue index = compute(position[axis], DType::i64, grid);
      x = graph_.add(ops::Pick{}, x, with_axes(index, iota(x.shape().rank() - 5)));
    }
    return x;
  }

  Dependence dependence_of(const Traced& part) {
    const Term& term = part.term();
    if (term.primitive == Primitive::load) return inputs_.at(term.input).dependence;
    if (const auto known = dependences_.find(&term); known != dependences_.end()) {
      return known->second.first;
    }
    Dependence all;
    for (const auto& argument : term.operands()) all = all.with(dependence_of(Traced(argument)));
    if (!all.drift) all.drift = linear_drift(term);
    dependences_.try_emplace(&term, all, part);
    return all;
  }

  /// Of a sum, a difference, a negation or a comparison of integers that drift.
  std::optional<int> linear_drift(const Term& term) {
    using enum Primitive;
    std::array<int, 3> drifts{};
    for (std::size_t i = 0; const auto& argument : term.operands()) {
      const std::optional<int> own = dependence_of(Traced(argument)).drift;
      if (!own || std::abs(*own) > 8 || is_real_valued(*argument)) return std::nullopt;
      drifts.at(i++) = *own;
    }
    if (term.primitive == add) return drifts[0] + drifts[1];
    if (term.primitive == sub) return drifts[0] - drifts[1];
    if (term.primitive == neg) return -drifts[0];
    return is_comparison(term.primitive) && drifts[0] == drifts[1] ? std::optional(0)
                                                                   : std::nullopt;
  }

  /// The value of an expression, with four axes.
  AnyValue compute(const Traced& part, DType dtype, Grid grid) {
    std::map<const Term*, Traced> seen;
    const Traced whole = rewritten(part, Hoists::none, seen);
    std::vector<AnyValue> values(inputs_.size());
    for (const int input : write_formula(whole).inputs) values[input] = value_of(input, grid);
    const AnyValue value = add_formula(graph_, dtype, whole, values);
    return with_axes(value, iota(4 - value.shape().rank()));
  }

  static bool is_hoisted(Primitive primitive, DType dtype, const Dependence& own, Hoists hoists) {
    using enum Primitive;
    if (hoists == Hoists::none || (own.axes & of_score) != 0) return false;
    // Integers divide slowly, so that is done once for each distance.
    if (own.has_pairs())
      return own.drift == 0 && is_integer(dtype) && (primitive == div || primitive == rem);
    if (!is_float(dtype) || !own.reads_reals) return true;
    return hoists >= ((own.axes & of_steps) != 0 ? Hoists::all : Hoists::under_mask);
  }

  /// The expression, with the score's type for all its reals, and inputs for the parts that can be
  /// computed ahead.
  Traced rewritten(const Traced& part, Hoists hoists, std::map<const Term*, Traced>& seen) {
    const Term& term = part.term();
    if (term.operands().empty()) return part;
    if (const auto known = seen.find(&term); known != seen.end()) return known->second;

    const Dependence own = dependence_of(part);
    if (term.dtype && is_hoisted(term.primitive, *term.dtype, own, hoists)) {
      const DType dtype = held_as(*term.dtype);
      const auto make = [=, this](Grid grid) { return compute(part, dtype, grid); };
      return seen[&term] = add_input({own, make}, dtype);
    }
    std::vector<Traced> arguments;
    for (const auto& argument : term.operands()) {
      const bool is_arm = term.primitive == Primitive::where && !arguments.empty();
      arguments.push_back(
          rewritten(Traced(argument), is_arm ? std::min(hoists, Hoists::in_where) : hoists, seen));
    }
    const bool promotes = term.primitive == Primitive::cast && term.dtype == DType::f64;
    return seen[&term] = promotes ? arguments[0].cast(real_) : replayed(term, arguments);
  }

  Graph& graph_;
  AnyValue query_;
  AnyValue key_;
  DType real_;
  std::deque<Input> inputs_ = first_inputs();
  /// It holds on to the terms, so that no other gets the address of one.
  std::map<const Term*, std::pair<Dependence, Traced>> dependences_;
};

Traced AttendedTensor::read(std::span<const Traced> position) const {
  return trace_->read(tensor_, position);
}

}  // namespace detail

AnyValue attend(const AnyValue& query, const AnyValue& key, const AnyValue& value,
                const AttendOptions& options) {
  for (const AnyValue& sequence : {query, key, value}) {
    require(sequence.shape().rank() == 4, "attend takes [batch, heads, steps, size], but ",
            sequence.node(), " is ", sequence.shape());
  }
  detail::AttentionTrace trace(query, key);
  const ScorePosition at = detail::AttentionTrace::position();
  detail::Traced score = trace.score();
  if (options.score.trace) {
    score = options.score.trace(trace, score, at);
    require(score.term().dtype != DType::boolean,
            "a score is a number: a condition on the position belongs in the mask");
    score = trace.on_scores(score, options.mask.trace != nullptr);
  }
  std::optional<detail::Traced> mask;
  if (options.mask.trace) {
    const detail::Traced seen = options.mask.trace(trace, at);
    require(seen.term().dtype == DType::boolean || seen.term().is_literal(0) ||
                seen.term().is_literal(1),
            "a mask is a condition, such as at.key <= at.query: a bias belongs in the score");
    mask = trace.on_scores(seen, false);
  }
  const auto operand_for = [&](int input) { return trace.operand(input); };
  return detail::add_flex_attention(query, key, value, score, mask, operand_for, options.scale);
}

}  // namespace tenon
