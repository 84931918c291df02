/// Traces the formulas that `attend` is given. Whatever depends on both the query and the key, or
/// on the score, stays in the formulas of a FlexAttention. The rest becomes nodes before it, each
/// over only the axes that it depends on:
///
///     s + slopes(at.head) * (at.key - at.query)       x0 + x1 * (x2 - x3), with the operands
///                                                     [1,heads,1,1], [1,1,1,keys], [1,1,queries,1]
///
/// The sizes need not be known, since those nodes can ask for them when they run.

#include <map>

#include <tenon/ops/movement.hpp>
#include <tenon/ops/operators.hpp>
#include <tenon/ops/shaping.hpp>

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
    const auto load = [](int axis) { return promoting(Traced::input(1 + axis, DType::i64)); };
    return {load(0), load(1), load(2), load(3), load(4)};
  }

  Traced read(const AnyValue& tensor, std::span<const Traced> position) {
    const Shape shape = tensor.shape();
    require(!is_complex(tensor.dtype()), "a formula of attention cannot read complex numbers");
    require(shape.rank() == std::ssize(position), "a formula reads ", tensor.node(), ", which has ",
            shape.rank(), " axes, with ", position.size(), " indices");
    // An axis that is read whole, at one of the score's own positions, needs only a view.
    std::map<int, int> viewed;
    Ints picked;
    Axes axes = 0;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      const Term& index = position[axis].term();
      require(!position[axis].is_complex() && !is_real_valued(index),
              "an index must be an integer");
      axes |= axes_of(position[axis]);
      const int along = index.primitive == Primitive::load ? index.input - 1 : -1;
      if (!spans(shape[axis], along) || !viewed.emplace(along, axis).second) picked.push_back(axis);
    }
    require((axes & of_score) == 0, "an index cannot depend on the score");

    Ints order = picked;
    Ints added;
    for (int along = 0; along < 4; ++along) {
      viewed.contains(along) ? order.push_back(viewed[along])
                             : added.push_back(picked.size() + along);
    }
    AnyValue x = with_axes(transpose(cast(tensor, held_as(tensor.dtype())), order), added);
    for (const int axis : picked) {
      const AnyValue index = compute(position[axis], DType::i64);
      x = graph_.add(ops::Pick{}, x, with_axes(index, iota(x.shape().rank() - 5)));
    }
    return promoting(add_operand(x, axes));
  }

  /// The formula as it runs on the scores.
  Traced on_scores(const Traced& formula) {
    require(!formula.is_complex(), "a score or a mask cannot be complex");
    std::map<const Term*, Traced> seen;
    return rewritten(formula, Hoists::all, seen);
  }

  /// Without the score, which is traced input 0.
  std::span<const AnyValue> operands() const { return std::span(operands_).subspan(1); }

 private:
  /// A bit for each axis of the scores that a value depends on, and one for the score itself.
  using Axes = unsigned;
  static constexpr Axes of_query_and_key = 0b1100;
  static constexpr Axes of_score = 0b10000;
  /// Which terms may be computed ahead. Real ones that a `where` guards may not, since their slopes
  /// may be infinite elsewhere.
  enum class Hoists : std::uint8_t { none, integers, all };

  DType held_as(DType dtype) const {
    if (dtype == DType::boolean) return dtype;
    return is_float(compute_type(dtype)) ? real_ : compute_type(dtype);
  }

  static AnyValue with_axes(const AnyValue& x, const Ints& axes) {
    return axes.empty() ? x : x.graph().add(ops::Unsqueeze{axes}, x);
  }

  Dim scores_along(int axis) const { return axis < 3 ? query_.shape()[axis] : key_.shape()[2]; }

  bool spans(const Dim& own, int axis) const {
    if (axis < 0 || axis > 3 || !own.has_extent() || !scores_along(axis).has_extent()) return false;
    return is_equal(own.extent(), scores_along(axis).extent()).value_or(false);
  }

  /// The size of an axis of the scores, as a scalar.
  AnyValue size_along(int axis) const {
    if (scores_along(axis).has_extent()) return size_value(graph_, scores_along(axis).extent());
    const std::int64_t own = std::min(axis, 2);
    const AnyValue size = graph_.add(ops::ShapeOf{own, own + 1}, axis < 3 ? query_ : key_);
    return graph_.add(ops::Reshape{}, size);
  }

  /// The value of a member of `ScorePosition`, by its number.
  AnyValue positions(int axis) const {
    if (axis == 4) return with_axes(size_along(3) - size_along(2), iota(4));
    const Ints others = iota(axis) + iota(4).slice(axis + 1, 4);
    if (scores_along(axis).has_extent()) {
      return with_axes(counting(graph_, {scores_along(axis)}), others);
    }
    const Op range = Op(ops::Range{}).with_types({DType::i64}).deferring("limit");
    return with_axes(graph_.value({graph_.add_node(range, {size_along(axis)})}), others);
  }

  Traced add_operand(const AnyValue& value, Axes axes) {
    operands_.push_back(value);
    operand_axes_.push_back(axes);
    return Traced::input(static_cast<int>(operands_.size()) - 1, value.dtype());
  }

  Axes axes_of(const Traced& part) {
    const Term& term = part.term();
    if (term.primitive == Primitive::load) return operand_axes_.at(term.input);
    if (const auto known = axes_.find(&term); known != axes_.end()) return known->second.first;
    Axes axes = 0;
    for (const auto& argument : term.operands()) axes |= axes_of(Traced(argument));
    axes_.try_emplace(&term, axes, part);
    return axes;
  }

  /// The value of an expression, with four axes.
  AnyValue compute(const Traced& part, DType dtype) {
    std::map<const Term*, Traced> seen;
    const Traced whole = rewritten(part, Hoists::none, seen);
    const AnyValue value = add_formula(graph_, dtype, whole, operands_);
    return with_axes(value, iota(4 - value.shape().rank()));
  }

  /// The expression, with the score's type for all its reals, and operands for the parts that can
  /// be computed ahead.
  Traced rewritten(const Traced& part, Hoists hoists, std::map<const Term*, Traced>& seen) {
    const Term& term = part.term();
    if (term.primitive == Primitive::load && term.input > 0 && !operands_[term.input]) {
      operands_[term.input] = positions(term.input - 1);
    }
    if (term.operands().empty()) return part;
    if (const auto known = seen.find(&term); known != seen.end()) return known->second;

    const Axes axes = axes_of(part);
    const bool is_small = (axes & of_score) == 0 && (axes & of_query_and_key) != of_query_and_key;
    if (is_small && term.dtype &&
        hoists >= (is_float(*term.dtype) ? Hoists::all : Hoists::integers)) {
      return seen[&term] = add_operand(compute(part, held_as(*term.dtype)), axes);
    }
    std::vector<Traced> arguments;
    for (const auto& argument : term.operands()) {
      const bool is_arm = term.primitive == Primitive::where && !arguments.empty();
      arguments.push_back(
          rewritten(Traced(argument), is_arm ? std::min(hoists, Hoists::integers) : hoists, seen));
    }
    const bool promotes = term.primitive == Primitive::cast && term.dtype == DType::f64;
    return seen[&term] = promotes ? arguments[0].cast(real_) : replayed(term, arguments);
  }

  Graph& graph_;
  AnyValue query_;
  AnyValue key_;
  DType real_;
  /// By traced input: the score, the members of `ScorePosition`, and then any others. A position
  /// gets its nodes when it is first read.
  std::vector<AnyValue> operands_ = std::vector<AnyValue>(6);
  std::vector<Axes> operand_axes_{of_score, 0b1, 0b10, 0b100, 0b1000, 0};
  /// It holds on to the terms, so that no other gets the address of one.
  std::map<const Term*, std::pair<Axes, Traced>> axes_;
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
    score = trace.on_scores(score);
  }
  std::optional<detail::Traced> mask;
  if (options.mask.trace) {
    const detail::Traced seen = options.mask.trace(trace, at);
    require(seen.term().dtype == DType::boolean || seen.term().is_literal(0) ||
                seen.term().is_literal(1),
            "a mask is a condition, such as at.key <= at.query: a bias belongs in the score");
    mask = trace.on_scores(seen);
  }
  return detail::add_flex_attention(query, key, value, score, mask, trace.operands(),
                                    options.scale);
}

}  // namespace tenon
