/// The gradient of a loop is a loop backwards. A first loop saves the values that were carried into
/// each step. The second takes the steps from the last, computes each again from what was saved,
/// and carries the gradients:
///
///     saved = Loop(step: stacks state, carries body(state))
///     Loop(step from the end: carries the gradient of body(saved[step]))
///
/// Where the saved values would be large, the steps are cut into about as many segments as each has
/// steps. Only the start of each segment is kept, and the two loops run for one segment at a time.

#include "train/loop_rule.hpp"

#include <cmath>

#include <tenon/ops/movement.hpp>

#include "engine/long_sums.hpp"
#include "graph/open_sizes.hpp"
#include "graph/replay.hpp"
#include "ops/control/control.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/movement/movement.hpp"
#include "ops/movement/open_sizes.hpp"
#include "ops/movement/shape_arithmetic.hpp"
#include "pass/name_sizes.hpp"
#include "train/loop_step.hpp"
#include "train/postponed.hpp"
#include "train/rules.hpp"

namespace tenon::detail {
namespace {

/// Beyond this, the memory of the saved steps is worth one more forward pass.
constexpr std::int64_t most_saved_bytes = 16 << 20;

using Values = std::vector<AnyValue>;

Values operator+(Values front, const Values& rest) {
  front.insert(front.end(), rest.begin(), rest.end());
  return front;
}

/// Removes the first `count` values, and returns them.
Values take(Values& values, std::size_t count) {
  const auto end = values.begin() + static_cast<std::ptrdiff_t>(count);
  Values first(values.begin(), end);
  values.erase(values.begin(), end);
  return first;
}

AnyValue row_of(const AnyValue& stack, const AnyValue& index) {
  return stack ? AnyValue(stack.graph().add(ops::Gather{}, stack, index)) : stack;
}

Shape after_first(const Shape& shape) { return shape.slice(1, shape.rank()); }

/// Rounded up, and at least 1.
Size square_root(const Size& size) {
  if (size.is_constant()) return named_size_function("root")->compute(std::array{size.value()});
  return size.expression()->table->function("root", {size}, true);
}

class LoopGradient {
 public:
  LoopGradient(const ops::Loop& loop, const Backward& node, bool saves_memory)
      : loop_(loop),
        node_(node),
        graph_(node.graph()),
        carried_(loop.carried),
        saves_memory_(saves_memory),
        body_(settled_part(*specialise_body(loop, ports_of(node)), graph_)),
        trips_(count_trips()) {
    for (int i = 0; i < loop.carried; ++i) {
      const Shape& shape = body_.type({body_.inputs()[body_controls + i]}).shape;
      if (!shape.has_extents()) throw NotKnown("the shape of a carried value is not known");
      keeps_shapes_ = keeps_shapes_ && same_sizes(shape, argument(i).shape());
    }
    for (int i = 0; loop_controls + i < node.input_count(); ++i) context_.push_back(argument(i));
    std::vector<std::optional<TensorType>> slices(node.output_count());
    for (int i = loop.carried; i < node.output_count(); ++i) {
      if (node.has_gradient(i)) slices[i] = add_stack_head(i);
    }
    step_ = backward_step(body_, loop.carried, node, slices, trips_, saves_memory);
    const std::vector<int> uses = use_counts(step_.graph);
    for (const NodeId id : step_.graph.inputs()) {
      is_read_.push_back(uses[step_.graph.entry_index({id})] > 0);
    }
  }

  Values run() const {
    if (step_.graph.outputs().empty()) return Values(node_.input_count());
    Values gradients;
    for (const int i : step_.flowing) {
      const AnyValue result = node_.output(i);
      gradients.push_back(node_.has_gradient(i) ? expand_to(node_.gradient(i), result.shape())
                                                : full(graph_, result.type(), 0));
    }
    // A sum over the steps is a long one, so it is kept in double precision.
    for (const int i : step_.summed) {
      const DType wide = is_complex(argument(i).dtype()) ? DType::c128 : DType::f64;
      gradients.push_back(full(graph_, {wide, argument(i).shape()}, 0));
    }
    Values starts = context_;
    starts.resize(carried_);
    return by_input(needs_segments()
                        ? back_by_segments(starts, gradients)
                        : back_through(counting(graph_, {trips_}), starts, gradients, context_));
  }

 private:
  AnyValue argument(int i) const { return node_.input(loop_controls + i); }

  Size count_trips() const {
    const auto* starts = node_.input(0).node().op.as<Constant>();
    const std::optional<std::vector<Size>> limit = all_elements(graph_, node_.input(1).entry());
    if (starts != nullptr && !starts->value.values<bool>()[0]) return 0;
    if (starts != nullptr && limit && never_breaks(body_)) return max(limit->at(0), 0);
    if (node_.output_count() > loop_.carried)
      return node_.output(loop_.carried).shape()[0].extent();

    // Only a run can tell, so a copy of the loop stacks its steps' numbers.
    const std::shared_ptr<SizeTable> sizes = size_table_of(graph_);
    if (!sizes) throw NotKnown("its number of iterations depends on data");
    Graph counter = *loop_.body;
    counter.output("", counter.value({counter.inputs()[0]}));
    const NodeId id =
        graph_.add_node(ops::Loop{std::make_shared<const Graph>(std::move(counter)), loop_.carried},
                        inputs_of(node_));
    name_sizes(graph_, id, *sizes);
    return graph_.type({id, loop_.carried}).shape[0].extent();
  }

  /// Adds a stack's gradient to the context, and returns the type of one step's. One that is the
  /// same for all steps, as that of a sum is, keeps a single row.
  TensorType add_stack_head(int result) {
    const AnyValue head = node_.gradient(result);
    const int missing = node_.output(result).shape().rank() - head.shape().rank();
    const Shape shape = Shape(Ints::filled(missing, 1)) + head.shape();
    context_.push_back(reshape(head, shape));
    return {head.dtype(), after_first(shape)};
  }

  bool needs_segments() const {
    Size bytes = 0;
    for (int i = 0; keeps_shapes_ && i < loop_.carried; ++i) {
      if (!is_read_[body_controls + i]) continue;
      bytes = bytes + argument(i).shape().volume() * size_of(argument(i).dtype());
    }
    if (same_size(bytes, 0)) return false;
    return saves_memory_ || is_at_least(bytes * trips_, most_saved_bytes).value_or(true);
  }

  /// The context with `values` in place of the carried ones that the loop starts from.
  Values arguments_with(const Values& values, const Values& context) const {
    return values + Values(context.begin() + loop_.carried,
                           context.begin() + (node_.input_count() - loop_controls));
  }

  /// Runs these steps forwards. Returns the last carried values and then, if it `saves`, a stack of
  /// the values that went into each step, for each that the backward step reads.
  Values forward_through(const AnyValue& steps, const Values& starts, const Values& context,
                         bool saves) const {
    const auto iterate = [&](const AnyValue& position, const Values& before, Values given) {
      const AnyValue step = row_of(take(given, 1)[0], position);
      Values results =
          inline_graph(step.graph(), body_, Values{step} + arguments_with(before, given));
      take(results, body_controls);
      results.resize(carried_);
      for (std::size_t i = 0; saves && i < carried_; ++i) {
        if (is_read_[body_controls + i]) results.push_back(before[i]);
      }
      return results;
    };
    return add_counted_loop(steps.graph(), steps.shape()[0].extent(), starts,
                            Values{steps} + context, iterate);
  }

  /// Values whose shapes change cannot be stacked. They are computed again from the first step,
  /// which takes time quadratic in the length.
  Values carried_into(const AnyValue& step, const Values& context) const {
    Graph& graph = step.graph();
    Values inputs = Values{graph.constant(Tensor::scalar(true)), step} + context;
    inputs.resize(node_.input_count());
    Values values = graph.values(graph.add_node(loop_, inputs));
    values.resize(carried_);
    for (std::size_t i = 0; i < carried_; ++i) {
      graph.refine(values[i].entry(), body_.type({body_.inputs()[body_controls + i]}));
    }
    return values;
  }

  /// Takes the `gradients` of the flowing values and the sums back through these steps, of which
  /// the first has the carried values `starts`. Returns those gradients, and then the stacks for
  /// the lookups, which begin with the last step.
  Values back_through(const AnyValue& steps, const Values& starts, const Values& gradients,
                      const Values& context) const {
    Values saved(carried_);
    if (keeps_shapes_) {
      Values stacks = forward_through(steps, starts, context, true);
      take(stacks, carried_);
      for (std::size_t i = 0; i < carried_; ++i) {
        if (is_read_[body_controls + i]) saved[i] = take(stacks, 1)[0];
      }
    }
    const auto iterate = [&](const AnyValue& count, Values sums, Values given) {
      const AnyValue position = from_end(count);
      const AnyValue step = row_of(take(given, 1)[0], position);
      Values before = take(given, carried_);
      for (AnyValue& value : before) value = row_of(value, position);
      if (!keeps_shapes_) before = carried_into(step, given);

      Values inputs =
          Values{step} + arguments_with(before, given) + take(sums, step_.flowing.size());
      take(given, node_.input_count() - loop_controls);
      for (const AnyValue& head : given) {
        inputs.push_back(head.shape()[0].is(1) ? reshape(head, after_first(head.shape()))
                                               : row_of(head, step));
      }
      Values results = inline_graph(step.graph(), step_.graph, inputs);
      for (std::size_t i = 0; i < sums.size(); ++i) {
        AnyValue& term = results[step_.flowing.size() + i];
        const AnyValue sum = keeps_shapes_ ? sums[i] : add_view(sums[i], term.shape());
        term = formula(std::plus{}, sum, cast(term, sum.dtype()));
      }
      return results;
    };
    return add_counted_loop(steps.graph(), steps.shape()[0].extent(), gradients,
                            Values{steps} + saved + context, iterate, keeps_shapes_);
  }

  /// `back_through` for one segment. If that is short, its terms are added in their own precision,
  /// which moves half the bytes, and only their total in double.
  Values back_through_segment(const AnyValue& steps, const Values& starts, Values gradients,
                              const Values& context) const {
    if (!is_at_least(longest_run, steps.shape()[0].extent()).value_or(false)) {
      return back_through(steps, starts, gradients, context);
    }
    const Values totals = gradients;
    for (std::size_t k = step_.flowing.size(); const int i : step_.summed) {
      gradients[k++] =
          full(steps.graph(), {compute_type(argument(i).dtype()), argument(i).shape()}, 0);
    }
    Values results = back_through(steps, starts, gradients, context);
    for (std::size_t k = step_.flowing.size(); k < totals.size(); ++k) {
      results[k] = formula(std::plus{}, totals[k], cast(results[k], totals[k].dtype()));
    }
    return results;
  }

  /// Gives what `back_through` would for all steps. Those after the last whole segment come first.
  Values back_by_segments(const Values& starts, const Values& gradients) const {
    const Size length = square_root(trips_);
    const Size count = trips_ / length;
    const AnyValue steps = counting(graph_, {trips_});
    const AnyValue segments = reshape(part_of(steps, 0, 0, count * length), {count, length});
    const AnyValue rest = part_of(steps, 0, count * length, trips_ - count * length);

    const auto advance = [&](const AnyValue& segment, const Values& before, Values given) {
      const AnyValue own = row_of(take(given, 1)[0], segment);
      return forward_through(own, before, given, false) + before;
    };
    Values checkpoints =
        add_counted_loop(graph_, count, starts, Values{segments} + context_, advance);
    Values last = back_through(rest, take(checkpoints, carried_), gradients, context_);

    const auto go_back = [&](const AnyValue& counted, const Values& later, Values given) {
      const AnyValue segment = from_end(counted);
      Values rows = take(given, 1 + carried_);
      for (AnyValue& row : rows) row = row_of(row, segment);
      const AnyValue own = take(rows, 1)[0];
      return back_through_segment(own, rows, later, given);
    };
    Values results = add_counted_loop(graph_, count, take(last, gradients.size()),
                                      Values{segments} + checkpoints + context_, go_back);
    for (std::size_t i = 0; i < last.size(); ++i) {
      AnyValue& stack = results[gradients.size() + i];
      stack = reshape(stack, Shape{count * length} + after_first(last[i].shape()));
      if (!last[i].shape()[0].is(0)) stack = graph_.add(ops::Concat{}, last[i], stack);
    }
    return results;
  }

  Values by_input(Values results) const {
    Values gradients(node_.input_count());
    const auto contribute = [&](int i, AnyValue term) {
      if (!same_sizes(term.shape(), argument(i).shape()))
        term = add_view(term, argument(i).shape());
      term = cast(term, argument(i).dtype());
      AnyValue& total = gradients[loop_controls + i];
      total = total ? formula(std::plus{}, total, term) : term;
    };
    for (const int i : step_.flowing) contribute(i, take(results, 1)[0]);
    for (const int i : step_.summed) contribute(i, take(results, 1)[0]);
    for (const auto& [i, axis, order] : step_.lookups) {
      AnyValue rows = take(results, 1)[0];
      if (order == Lookup::Order::forwards) rows = reversed_stack(rows);
      rows = move_axis(rows, 0, axis);
      if (order == Lookup::Order::any) {
        rows = ungather(rows, take(results, 1)[0], axis, argument(i).shape()[axis].extent());
      }
      contribute(i, rows);
    }
    return gradients;
  }

  const ops::Loop& loop_;
  const Backward& node_;
  Graph& graph_;
  std::size_t carried_;
  bool saves_memory_;
  Graph body_;
  Size trips_;
  bool keeps_shapes_ = true;
  /// What all the loops here pass to their bodies: the arguments, and then the stacks' gradients.
  Values context_;
  BackwardStep step_;
  /// For each input of the backward step, whether it needs its value.
  std::vector<bool> is_read_;
};

}  // namespace

std::vector<AnyValue> loop_gradients(const ops::Loop& loop, const Backward& node,
                                     bool saves_memory) {
  refuse_joined(loop, "the gradient");
  return LoopGradient(loop, node, saves_memory).run();
}

}  // namespace tenon::detail
