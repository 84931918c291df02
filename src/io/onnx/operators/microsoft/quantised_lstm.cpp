/// DynamicQuantizeLSTM, as ONNX Runtime computes it on one thread. The input of all steps is
/// quantised at once, and the state of the whole batch at each step. Their products are of
/// integers.
///
/// So whatever shares a quantiser matters. Sequences that run backwards all start at the first
/// step, whatever their lengths, and padding counts up to the longest sequence.

#include <tenon/io/onnx.hpp>

#include "io/onnx/operators/microsoft/parts.hpp"
#include "io/onnx/operators/quantisation.hpp"
#include "io/onnx/operators/recurrent.hpp"
#include "ops/sequences/heads.hpp"
#include "ops/sequences/lstm_cell.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;
using Values = NodeImport::Values;

/// x[direction], if there is an x. A constant stays one, so that the integer engine can pack it.
AnyValue of_direction(const AnyValue& x, int direction) {
  if (!x) return x;
  Graph& g = x.graph();
  const Tensor* all = constant_of(x);
  if (all == nullptr || all->shape().empty() || direction >= all->shape()[0])
    return g.add(Gather{}, x, g.constant(Tensor::scalar<std::int64_t>(direction)));
  const Tensor own(all->dtype(), all->shape().slice(1, all->shape().size()));
  std::copy_n(all->data() + direction * own.byte_size(), own.byte_size(), own.data());
  return g.constant(own);
}

/// Weights with a scale and a zero point for all columns, or for each.
struct QuantisedMatrix {
  AnyValue codes;
  AnyValue scale;
  AnyValue zero_point;

  QuantisedMatrix with_each(const std::function<AnyValue(const AnyValue&)>& f) const {
    return {f(codes), f(scale), f(zero_point)};
  }

  AnyValue product_with(const AnyValue& x) const {
    Graph& g = x.graph();
    const Values quantised = g.values(g.add_node(QuantiseDynamically{}, {x}));
    const NodeId sums =
        g.add_node(MatMulInteger{}, {quantised[0], codes, quantised[2], zero_point});
    const AnyValue y = cast(g.value({sums}), DType::f32) * (quantised[1] * scale);
    // The rank of the scale may be unknown.
    g.refine(y.entry(), {{}, Shape::of_rank(x.shape().rank())});
    return y;
  }
};

class QuantisedLstm {
 public:
  explicit QuantisedLstm(NodeImport& node)
      : g_(node.graph()),
        layer_(*lstm_of(node).as<Recurrent>()),
        x_(node.input(0)),
        input_weights_{node.input(1), node.input(8), node.input(9)},
        state_weights_{node.input(2), node.input(10), node.input(11)},
        bias_(node.optional_input(3)),
        lengths_(node.optional_input(4)),
        first_{node.optional_input(5), node.optional_input(6)},
        peepholes_(peepholes_of(node)),
        gives_steps_(node.has_output(0)) {
    const Dim units =
        node.find("hidden_size") ? Dim(node.get<std::int64_t>("hidden_size", 0)) : Dim();
    node.check_all_read();
    require_type("X", x_, {DType::f32, Shape::of_rank(3)});
    require_type("W", input_weights_.codes, {{}, {directions(), {}, {}}});
    require_type("R", state_weights_.codes, {{}, {directions(), units, {}}});
    require_type("B", bias_, {DType::f32, {directions(), {}}});
    require_type("sequence_lens", lengths_, {DType::i32, {x_.shape()[1]}});
    const TensorType states{DType::f32, {directions(), x_.shape()[1], units}};
    require_type("initial_h", first_.state, states);
    require_type("initial_c", first_.memory, states);
    require_type("P", peepholes_, {DType::f32, {directions(), 3, units}});
    const AnyValue steps = reshape(size_along(x_, 0), {});
    if (lengths_) hide_padding(steps);
    is_empty_ = lengths_ ? g_.add(Unsqueeze{{1}}, lengths_) <= 0 : steps <= 0;
  }

  Values outputs() const {
    std::array<Values, 3> parts;
    for (int direction = 0; direction < directions(); ++direction) {
      const Values own = run(direction);
      for (const int i : {0, 1, 2}) parts[i].push_back(g_.add(Unsqueeze{{-3}}, own[i]));
    }
    return {g_.add(Concat{1}, parts[0]), g_.add(Concat{}, parts[1]), g_.add(Concat{}, parts[2])};
  }

 private:
  int directions() const { return layer_.direction == Recurrent::Direction::both ? 2 : 1; }

  void require_type(std::string_view name, const AnyValue& x, const TensorType& type) const {
    if (x) within([&] { return std::string(name); }, [&] { g_.refine(x.entry(), type); });
  }

  /// Also makes a length fail the run unless it is from 0 to `steps`.
  void hide_padding(const AnyValue& steps) {
    const auto up_to = [&](const AnyValue& limit) {
      return add_deferring(Op(ops::Range{}).with_types({DType::i64}), "limit", {limit});
    };
    const auto refusing_negative = [](auto length, auto most) {
      return math::where(length < 0, most + 1, length);
    };
    lengths_ = g_.add(Gather{}, up_to(steps + 1),
                      formula(refusing_negative, cast(lengths_, DType::i64), steps));
    const AnyValue positions = g_.add(Unsqueeze{{1, 2}}, up_to(steps));
    has_ended_ = positions >= g_.add(Unsqueeze{{1}}, lengths_);
    x_ = masked_fill(with_finite_padding(x_, has_ended_),
                     positions >= g_.add(ReduceMax{}, lengths_), 0);
  }

  /// Returns every step's output, the last state and the last memory.
  Values run(int direction) const {
    const auto own = [&](const AnyValue& x) { return of_direction(x, direction); };
    const auto initial = [&](const AnyValue& given) {
      if (given) return own(given);
      const AnyValue shape =
          g_.add(Concat{}, size_along(x_, 1), size_along(state_weights_.codes, 1));
      return add_deferring(Expand{}, "shape", {g_.constant(Tensor::scalar(0.0F)), shape});
    };
    const bool reverses = layer_.direction == Recurrent::Direction::reverse || direction == 1;
    const auto in_order = [&](const AnyValue& x) -> AnyValue {
      return reverses && lengths_ ? g_.add(ReverseSequence{}, x, lengths_) : x;
    };
    AnyValue projected = input_weights_.with_each(own).product_with(in_order(x_));
    if (bias_) {
      const Values halves = g_.values(g_.add_node(Split{.axis = 0, .count = 2}, {own(bias_)}));
      projected = projected + (halves[0] + halves[1]);
    }

    const AnyValue state = initial(first_.state);
    Values arguments{masked_fill(state, is_empty_, 0),
                     masked_fill(initial(first_.memory), is_empty_, 0)};
    if (lengths_) arguments.push_back(state);
    Scan scan{.carried = static_cast<int>(arguments.size())};
    arguments.push_back(projected);
    if (lengths_) {
      arguments.push_back(has_ended_);
      scan.input_axes = {0, 0};
    } else if (reverses) {
      scan.reversed_inputs = scan.reversed_outputs = {1};
    }
    scan.body = std::make_shared<const Graph>(step(direction, arguments));
    // The pass that packs integer weights enters a Loop, but not a Scan.
    const Values results = scan.compose(arguments);
    return {in_order(results.back()), results[0], results[1]};
  }

  /// The body of the scan. Any values that it needs beside the `arguments` are appended to them.
  Graph step(int direction, Values& arguments) const {
    Graph body(g_.registry());
    Values inputs;
    const auto add_input = [&](const AnyValue& like, const Shape& shape) {
      return inputs.emplace_back(
          body.input(concat("input_", inputs.size()), {like.dtype(), shape}));
    };
    for (const AnyValue& each : arguments) add_input(each, Shape::of_rank(2));
    const auto passed_in = [&](const AnyValue& all) -> AnyValue {
      const AnyValue x = of_direction(all, direction);
      if (const Tensor* constant = constant_of(x)) return body.constant(*constant);
      return x ? add_input(arguments.emplace_back(x), x.shape()) : x;
    };
    const QuantisedMatrix weights = state_weights_.with_each(passed_in);
    const AnyValue peepholes = passed_in(peepholes_);

    const AnyValue multiplied = inputs[lengths_ ? 2 : 0];
    const AnyValue all_sums = inputs[lengths_ ? 3 : 2] + weights.product_with(multiplied);
    const Values blocks = body.values(body.add_node(Split{.axis = -1, .count = 4}, {all_sums}));
    Values sums;
    for (const std::int64_t gate : lstm_gates) sums.push_back(blocks[gate]);
    const auto [state, memory] = lstm_cell(layer_, direction, sums, inputs[1], peepholes);
    Values results{state, memory, state};
    if (lengths_) {
      const AnyValue has_ended = inputs[4];
      const AnyValue kept = body.add(Where{}, has_ended, inputs[0], state);
      const AnyValue y = masked_fill(state, has_ended, 0);
      // ONNX Runtime multiplies the last output, if it has that, in place of the state.
      results = {kept, body.add(Where{}, has_ended, inputs[1], memory), gives_steps_ ? y : kept, y};
    }
    for (const AnyValue& result : results) body.output("", result);
    return body;
  }

  Graph& g_;
  Recurrent layer_;
  AnyValue x_;
  QuantisedMatrix input_weights_;
  QuantisedMatrix state_weights_;
  AnyValue bias_;
  AnyValue lengths_;
  CellStates first_;
  AnyValue peepholes_;
  bool gives_steps_;
  /// [steps, batch, 1], if there are lengths.
  AnyValue has_ended_;
  /// The last states of a sequence of no steps are 0.
  AnyValue is_empty_;
};

}  // namespace

Values quantised_lstm(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  return QuantisedLstm(node).outputs();
}

}  // namespace tenon::detail::onnx
