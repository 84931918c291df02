#include "ops/movement/shape_arithmetic.hpp"

#include <tenon/ops/reduction.hpp>
#include <tenon/ops/shaping.hpp>

#include "graph/deferred.hpp"
#include "op/term.hpp"
#include "ops/movement/movement.hpp"

namespace tenon::detail {
namespace {

using KnownElement = KnownElements::value_type;

bool is_size_type(std::optional<DType> dtype) {
  return dtype == DType::i64 || dtype == DType::i32 || dtype == DType::boolean;
}

/// Unknown if there is no such item.
KnownElement item(const KnownElements& list, std::int64_t i) {
  return i >= 0 && i < std::ssize(list) ? list[i] : std::nullopt;
}

/// Walks back from one tensor through the nodes that compute it.
class PartialEvaluator {
 public:
  explicit PartialEvaluator(const Graph& graph) : graph_(graph) {}

  KnownElements elements(Entry entry) {
    const TensorType& type = graph_.type(entry);
    if (!type.is_static()) return {};
    const std::int64_t count = type.shape.element_count();
    if (count > std::int64_t{2} * max_rank) return {};
    const Node& node = graph_[entry.node];
    KnownElements found;
    if (is_size_type(type.dtype) && !node.has_effects() && take_step()) found = result(node, count);
    found.resize(count);
    return found;
  }

  /// The attribute that a deferred input gives, or no tensor if some of it is unknown.
  Tensor whole(Entry entry) {
    if (const auto* constant = graph_[entry.node].op.as<Constant>()) return constant->value;
    const TensorType& type = graph_.type(entry);
    const KnownElements known = elements(entry);
    if (!type.is_static() || std::ssize(known) != type.shape.element_count()) return {};
    // `Tensor::cast` would link the conversions between all types into every program.
    Tensor value(type.element(), type.shape.sizes());
    for (std::size_t i = 0; const KnownElement& element : known) {
      if (!element) return {};
      if (type.dtype == DType::i64) value.values<std::int64_t>()[i] = *element;
      if (type.dtype == DType::i32) value.values<std::int32_t>()[i] = static_cast<int>(*element);
      if (type.dtype == DType::boolean) value.values<bool>()[i] = *element != 0;
      ++i;
    }
    return value;
  }

  Op resolved(const Node& node) {
    Op op = node.op;
    int input = node.port_count();
    for (const std::string_view attribute : node.op.deferred()) {
      if (const Tensor value = whole(node.inputs[input++])) op = op.with(attribute, value);
    }
    return op;
  }

 private:
  /// The walk is bounded, so that inference stays linear however long the arithmetic is.
  bool take_step() { return --steps_left_ >= 0; }

  /// What is known of the `count` elements of the node's output. Unknown ones at the end may be
  /// left off.
  KnownElements result(const Node& node, std::int64_t count) {
    if (const auto* constant = node.op.as<Constant>()) {
      const std::vector<std::int64_t> values = constant->value.to_vector<std::int64_t>();
      return {values.begin(), values.end()};
    }
    if (node.op.sig().traits.view) return elements(node.inputs[0]);
    if (node.outputs.size() != 1 || node.outputs[0].shape.rank() > 1) return {};
    if (node.op.record().trace != nullptr) return of_formula(node, count);

    const Op op = resolved(node);
    if (const auto* shape_of = op.as<ops::ShapeOf>()) return of_shape(*shape_of, node);
    if (op.is<ops::Concat>()) return of_concat(node);
    if (node.inputs.empty() || !node.inputs[0]) return {};
    const Shape& shape = graph_.type(node.inputs[0]).shape;
    if (!shape.is_static() || shape.rank() > 1) return {};
    return of_list(op, node, count);
  }

  KnownElements of_shape(const ops::ShapeOf& op, const Node& node) const {
    const Shape& shape = graph_.type(node.inputs[0]).shape;
    if (!shape.has_rank()) return {};
    const auto [first, last] = axis_range(op, shape.rank());
    KnownElements sizes;
    for (const Dim& dim : shape.slice(first, last)) {
      sizes.push_back(dim.known() ? KnownElement(dim.size()) : std::nullopt);
    }
    return sizes;
  }

  KnownElements of_concat(const Node& node) {
    KnownElements joined;
    for (const Entry part : node.inputs) {
      // It is not known where the parts after this one start.
      if (!graph_.type(part).is_static()) break;
      for (const KnownElement& element : elements(part)) joined.push_back(element);
    }
    return joined;
  }

  /// For an operator whose first input is a scalar or a vector.
  KnownElements of_list(const Op& op, const Node& node, std::int64_t count) {
    const KnownElements x = elements(node.inputs[0]);
    KnownElements y;
    if (x.empty()) return y;
    if (op.is<ops::Gather>()) {
      for (const KnownElement& i : elements(node.inputs[1])) {
        y.push_back(i ? item(x, *i < 0 ? *i + std::ssize(x) : *i) : std::nullopt);
      }
    } else if (const auto* slice = op.as<ops::Slice>(); slice && slice->starts.size() == 1) {
      const SlicedAxis taken = sliced_axis(*slice, 0, std::ssize(x));
      for (int i = 0; i < count; ++i) y.push_back(item(x, taken.start + i * taken.step));
    } else if (op.is<ops::Expand>()) {
      for (int i = 0; i < count; ++i) y.push_back(x[i % x.size()]);
    } else if (op.is<ops::ReduceProd>() && node.outputs[0].dtype == DType::i64) {
      std::int64_t product = 1;
      for (const KnownElement& factor : x) {
        if (!factor) return y;
        product = evaluate(Primitive::mul, product, *factor);
      }
      y.emplace_back(product);
    }
    return y;
  }

  KnownElements of_formula(const Node& node, std::int64_t count) {
    if (node.op.deferred_count() > 0) return {};
    std::vector<Traced> loads;
    std::vector<KnownElements> inputs;
    for (const Entry input : node.inputs) {
      if (!input || !is_size_type(graph_.type(input).dtype)) return {};
      loads.push_back(Traced::input(static_cast<int>(loads.size()), graph_.type(input).element()));
      inputs.push_back(elements(input));
    }
    const Traced body =
        node.op.record().trace(node.op.descriptor(), loads.data()).cast(node.outputs[0].element());
    KnownElements results;
    for (int i = 0; i < count; ++i) results.push_back(of_term(body.term(), inputs, i));
    return results;
  }

  /// The value of a formula's term at position `i`, to which the inputs broadcast.
  KnownElement of_term(const Term& term, const std::vector<KnownElements>& inputs, int i) {
    if (term.primitive == Primitive::literal) {
      const auto* integer = std::get_if<std::int64_t>(&term.value);
      const bool is_size = integer != nullptr && is_size_type(term.dtype.value_or(DType::i64));
      return is_size ? KnownElement(*integer) : std::nullopt;
    }
    if (!is_size_type(term.dtype) || !take_step()) return std::nullopt;
    if (term.primitive == Primitive::load) {
      return item(inputs[term.input], inputs[term.input].size() == 1 ? 0 : i);
    }
    std::array<std::int64_t, 3> x{};
    for (int k = 0; k < arity(term.primitive); ++k) {
      const KnownElement operand = of_term(*term.arguments[k], inputs, i);
      if (!operand) return std::nullopt;
      x[k] = *operand;
    }
    if (term.primitive != Primitive::cast) return evaluate(term.primitive, x[0], x[1], x[2]);
    return term.dtype == DType::i32 ? static_cast<std::int32_t>(x[0]) : x[0];
  }

  const Graph& graph_;
  int steps_left_ = 256;
};

}  // namespace

KnownElements known_elements(const Graph& graph, Entry entry) {
  return PartialEvaluator(graph).elements(entry);
}

Op with_known_attributes(const Graph& graph, const Node& node) {
  return PartialEvaluator(graph).resolved(node);
}

}  // namespace tenon::detail
