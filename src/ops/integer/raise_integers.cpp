/// Gives work on 8-bit tensors to the integer engine. That includes float operators between
/// dequantisers and a quantiser, which is how QDQ models spell it:
///
///     %a = Dequantise(%x, %sx, %zx)
///     %b = Dequantise(%w, %sw, %zw)
///     %c = Dequantise(%bias, %sx * %sw)   =>   %sums = PackedConvInteger(%x, %packed, %zx)
///     %d = Conv(%a, %b, %c)                    %y = Requantise(%sums, %sx, %sw, %sy, %zy)
///     %y = Quantise(%d, %sy, %zy)
///
/// Whatever else reads the sums is a formula, and so fuses into the product.

#include <set>

#include <tenon/graph/rebuild.hpp>
#include <tenon/ops/linear.hpp>
#include <tenon/ops/operators.hpp>
#include <tenon/ops/quantisation.hpp>

#include "graph/replay.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/integer/integer_products.hpp"
#include "ops/integer/packed_operators.hpp"

namespace tenon {
namespace detail {
namespace {

using Inputs = std::vector<AnyValue>;

AnyValue optional_at(const Inputs& inputs, std::size_t i) {
  return i < inputs.size() ? inputs[i] : AnyValue();
}

/// The inputs of a Dequantise to f32 that has no blocks.
struct Dequantised {
  AnyValue codes;
  AnyValue scale;
  AnyValue zero_point;
  std::int64_t axis;

  static std::optional<Dequantised> behind(const AnyValue& value) {
    const auto* op = value ? value.node().op.as<ops::Dequantise>() : nullptr;
    if (op == nullptr || op->block_size != 0 || value.type().dtype != DType::f32)
      return std::nullopt;
    Inputs inputs;
    for (const Entry input : value.node().inputs) {
      // A variable may have been written since.
      if (input && value.graph()[input.node].op.is<Variable>()) return std::nullopt;
      inputs.push_back(input ? value.graph().value(input) : AnyValue());
    }
    return Dequantised{inputs[0], inputs[1], optional_at(inputs, 2), op->axis};
  }

  /// Whether its scale and zero point vary, if at all, only along this axis.
  bool varies_along(int wanted) const {
    const Shape& shape = codes.shape();
    const auto suits = [&](const AnyValue& each) {
      return !each || is_one_number(each) ||
             ((axis == wanted || axis == wanted - shape.rank()) && each.shape().is_static() &&
              each.shape().sizes() == Ints{shape[wanted].size()});
    };
    return shape.is_static() && wanted < shape.rank() && suits(scale) && suits(zero_point);
  }
};

/// Whether a bias counts in the same steps as the sums, so that its codes can be added to them.
bool is_in_steps_of(const Dequantised& bias, const AnyValue& x_scale, const AnyValue& w_scale) {
  const Tensor own = early_constant(bias.scale);
  const Tensor x = early_constant(x_scale);
  const Tensor w = early_constant(w_scale);
  const Tensor zero = bias.zero_point ? early_constant(bias.zero_point) : Tensor(DType::i32, {});
  if (!own || !x || !w || !zero || zero != Tensor(zero.dtype(), zero.shape()) ||
      own.size() != w.size() || !bias.varies_along(0)) {
    return false;
  }
  return std::ranges::equal(own.values<float>(), w.values<float>(), [&](float step, float scale) {
    return std::abs(step - x.values<float>()[0] * scale) <= 0x1p-23F * std::abs(step);
  });
}

bool is_float_product(const Op& op) {
  if (const auto* gemm = op.as<ops::Gemm>())
    return !gemm->transpose_a && gemm->alpha == 1 && gemm->beta == 1;
  const auto* product = op.as<ops::MatMul>();
  return product != nullptr ? !product->transpose_a : op.is<ops::Conv>();
}

bool is_candidate(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (node.is_leaf() || node.is_constant || graph.is_pinned(id)) return false;
  if (is_float_product(node.op)) return graph[node.inputs[0].node].op.is<ops::Dequantise>();
  if (node.op.is<ops::QuantiseDynamically>()) return graph.type(node.inputs[0]).dtype == DType::f32;
  return node.op.is<ops::MatMulInteger>() || node.op.is<ops::ConvInteger>();
}

class IntegerRaising {
 public:
  explicit IntegerRaising(const Graph& source) : source_(source), uses_(use_counts(source)) {}

  Inputs visit(Graph& target, NodeId id, Inputs inputs) {
    Node node = source_[id];
    const NodeId first = target.size();
    if (const AnyValue y = raised(id, inputs)) {
      target.refine(y.entry(), node.outputs[0]);
      for (NodeId added = first; added < target.size(); ++added) target.place(added, node.device);
      return {y};
    }
    if (node.op.is<ops::QuantiseDynamically>() && is_candidate(source_, id))
      node.op = DynamicQuantiser{};
    if (without_bias_.contains(id)) inputs[5] = {};
    return target.values(target.copy_node(node, inputs));
  }

 private:
  /// The float result of a product, as `sums * (x_scale * weights_scale)`.
  struct Scaled {
    AnyValue sums;
    AnyValue x_scale;
    AnyValue weights_scale;
    std::int64_t axis;
  };

  /// Empty if the node stays.
  AnyValue raised(NodeId id, const Inputs& inputs) {
    const Node& node = source_[id];
    if (const auto own = before_quantiser_.find(id); own != before_quantiser_.end()) {
      const auto& [sums, x_scale, weights_scale, axis] = own->second;
      if (!is_one_number(inputs[1]) || !is_one_number(inputs[2]) || inputs[1].dtype() != DType::f32)
        return {};
      Graph& g = sums.graph();
      return g.value({g.add_node(ops::Requantise{axis},
                                 {sums, x_scale, weights_scale, inputs[1], inputs[2]}, node.name)});
    }
    if (!is_candidate(source_, id) || node.op.is<ops::QuantiseDynamically>()) return {};
    return is_float_product(node.op) ? from_floats(id, inputs) : from_integers(id, inputs);
  }

  /// The only node that reads this one, if that is a `D` and reads it as its first input, or -1.
  template <class D>
  NodeId sole_reader(NodeId id) const {
    const std::vector<Graph::Reader> readers = source_.readers({id});
    if (uses_[source_.entry_index({id})] != 1 || readers.size() != 1) return -1;
    const auto [reader, input] = readers[0];
    return input == 0 && source_[reader].op.is<D>() && !source_.is_pinned(reader) ? reader : -1;
  }

  AnyValue from_integers(NodeId id, const Inputs& inputs) {
    const Node& node = source_[id];
    IntegerOperands operands{inputs[0], optional_at(inputs, 2), inputs[1], optional_at(inputs, 3)};
    if (const auto* op = node.op.as<ops::ConvInteger>()) {
      operands.conv = {op->kernel,   op->strides,  op->dilations, op->pads,
                       op->auto_pad, op->channels, op->groups};
    }
    std::optional<IntegerProduct> product = IntegerProduct::of(operands);
    if (!product) return {};
    if (const NodeId reader = sole_reader<ops::Requantise>(id); reader >= 0)
      take_bias_of(reader, *product, inputs[0].graph());
    return product->add(node.name, packed_);
  }

  void take_bias_of(NodeId id, IntegerProduct& product, Graph& target) {
    const Node& node = source_[id];
    const std::int64_t axis = node.op.as<ops::Requantise>()->axis;
    const std::int64_t wanted = product.column_axis();
    if (node.inputs.size() < 6 || !node.inputs[5] ||
        (axis != wanted && (axis != 1 || wanted == -1)))
      return;
    // The bias may come later in the graph than the product does.
    const auto* bias = source_[node.inputs[5].node].op.as<Constant>();
    if (bias != nullptr && product.take_bias(target.constant(bias->value)))
      without_bias_.insert(id);
  }

  AnyValue from_floats(NodeId id, const Inputs& inputs) {
    const Node& node = source_[id];
    const std::optional<Dequantised> x = Dequantised::behind(inputs[0]);
    const std::optional<Dequantised> w = Dequantised::behind(inputs[1]);
    if (!x || !w || !is_one_number(x->scale)) return {};
    IntegerOperands operands{x->codes, x->zero_point, w->codes, w->zero_point};
    if (const auto* conv = node.op.as<ops::Conv>()) {
      operands.conv = *conv;
    } else {
      operands.is_transposed = std::get<bool>(node.op.attribute("transpose_b"));
    }
    if (!w->varies_along(operands.conv || operands.is_transposed ? 0 : 1)) return {};
    std::optional<IntegerProduct> product = IntegerProduct::of(operands);
    if (!product || !product->has_room_for(0)) return {};

    AnyValue bias = optional_at(inputs, 2);
    if (const std::optional<Dequantised> b = Dequantised::behind(bias);
        b && is_in_steps_of(*b, x->scale, w->scale) && product->take_bias(b->codes)) {
      bias = {};
    }
    const Scaled scaled{product->add(node.name, packed_), reshape(x->scale, {}), w->scale,
                        product->column_axis()};
    // One factor then stands for all three scales, as in a QLinear operator.
    if (const NodeId reader = sole_reader<ops::Quantise>(id); reader >= 0 && !bias) {
      const std::optional<DType> dtype = source_[reader].outputs[0].dtype;
      if (dtype == DType::u8 || dtype == DType::i8) before_quantiser_.emplace(reader, scaled);
    }
    const auto by_column = [&](const AnyValue& values) -> AnyValue {
      const Ints ones = Ints::filled(static_cast<int>(-1 - scaled.axis), 1);
      return values.graph().add(ops::Reshape{Ints{-1} + ones}, values);
    };
    const AnyValue y = cast(scaled.sums, DType::f32) * by_column(scaled.x_scale * w->scale);
    if (!bias) return y;
    // A Gemm's addend may have rows.
    return y + (operands.conv ? by_column(bias) : bias);
  }

  const Graph& source_;
  std::vector<int> uses_;
  PackedConstants packed_;
  /// By the Quantise that alone reads it.
  std::map<NodeId, Scaled> before_quantiser_;
  /// The Requantise nodes whose bias a product has taken.
  std::set<NodeId> without_bias_;
};

Graph with_integer_kernels(Graph graph) {
  if (!any_node(graph, [&](NodeId id) { return is_candidate(graph, id); })) return graph;
  IntegerRaising raising(graph);
  return rebuild(graph, [&](Graph& target, NodeId id, const Inputs& inputs) {
    return raising.visit(target, id, inputs);
  });
}

}  // namespace
}  // namespace detail

Graph ops::Dequantise::with_narrow_weights(Graph graph) {
  return detail::with_integer_kernels(std::move(graph));
}
Graph ops::QuantiseDynamically::with_narrow_weights(Graph graph) {
  return detail::with_integer_kernels(std::move(graph));
}
Graph ops::MatMulInteger::with_narrow_weights(Graph graph) {
  return detail::with_integer_kernels(std::move(graph));
}
Graph ops::ConvInteger::with_narrow_weights(Graph graph) {
  return detail::with_integer_kernels(std::move(graph));
}

}  // namespace tenon
