#include "ops/movement/shape_arithmetic.hpp"

#include <bit>

#include <tenon/ops/reduction.hpp>
#include <tenon/ops/shaping.hpp>

#include "graph/deferred.hpp"
#include "op/views.hpp"
#include "ops/movement/movement.hpp"
#include "ops/movement/open_sizes.hpp"

namespace tenon::detail {
namespace {

/// Unknown if there is no such item.
KnownElement item(const KnownElements& list, std::int64_t i) {
  return i >= 0 && i < std::ssize(list) ? list[i] : std::nullopt;
}

/// The elements of `x` that a view of it has, in the view's order. Its offset counts elements.
KnownElements viewed(const KnownElements& x, const Operand& view) {
  KnownElements y;
  for (std::int64_t i = 0; i < view.size(); ++i) {
    std::int64_t position = view.address.offset;
    std::int64_t rest = i;
    for (int axis = view.shape.size() - 1; axis >= 0; rest /= view.shape[axis--]) {
      position += rest % view.shape[axis] * view.strides[axis];
    }
    y.push_back(item(x, position));
  }
  return y;
}

std::optional<std::vector<Size>> complete(const KnownElements& elements) {
  std::vector<Size> values;
  for (const KnownElement& element : elements) {
    if (!element) return std::nullopt;
    values.push_back(*element);
  }
  return values;
}

/// Walks back from one tensor through the nodes that compute it.
class PartialEvaluator {
 public:
  explicit PartialEvaluator(const Graph& graph) : graph_(graph) {}

  KnownElements elements(Entry entry) {
    const TensorType& type = graph_.type(entry);
    if (!is_size_list(type)) return {};
    const Node& node = graph_[entry.node];
    KnownElements found;
    if (node.outputs.size() == 1 && !node.has_effects() && take_step()) found = result(node);
    found.resize(type.shape.element_count());
    return found;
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

  /// The attribute that a deferred input gives, or no tensor unless all of it is constant.
  Tensor whole(Entry entry) {
    if (const auto* constant = graph_[entry.node].op.as<Constant>()) return constant->value;
    const TensorType& type = graph_.type(entry);
    const std::optional<std::vector<Size>> values = complete(elements(entry));
    if (!is_size_list(type) || !values || table_of(*values) != nullptr) return {};
    return Sizes{*values, type.shape.sizes()}.tensor(type.element(), {});
  }

  /// What is known of the elements of the node's output. Unknown ones at the end may be left off.
  KnownElements result(const Node& node) {
    if (const auto* constant = node.op.as<Constant>()) return of_constant(constant->value);
    if (const auto* sizes = node.op.as<Sizes>())
      return {sizes->values.begin(), sizes->values.end()};
    if (node.op.sig().traits.view) return elements(node.inputs[0]);
    if (node.op.record().trace != nullptr) return of_formula(node);

    const Op op = resolved(node);
    if (const auto* shape_of = op.as<ops::ShapeOf>()) return of_shape(*shape_of, node);
    if (const auto* concat = op.as<ops::Concat>()) return of_concat(*concat, node);
    if (node.inputs.empty() || !node.inputs[0]) return {};
    return is_size_list(graph_.type(node.inputs[0])) ? of_list(op, node) : KnownElements();
  }

  static KnownElements of_constant(const Tensor& value) {
    KnownElements elements;
    if (is_float(value.dtype())) {
      for (const double real : value.to_vector<double>()) {
        elements.emplace_back(std::bit_cast<std::int64_t>(real));
      }
    } else {
      for (const std::int64_t whole : value.to_vector<std::int64_t>()) elements.emplace_back(whole);
    }
    return elements;
  }

  KnownElements of_shape(const ops::ShapeOf& op, const Node& node) const {
    const Shape& shape = graph_.type(node.inputs[0]).shape;
    if (!shape.has_rank()) return {};
    const auto [first, last] = axis_range(op, shape.rank());
    KnownElements sizes;
    for (const Dim& dim : shape.slice(first, last)) {
      sizes.push_back(dim.has_extent() ? KnownElement(dim.extent()) : std::nullopt);
    }
    return sizes;
  }

  KnownElements of_concat(const ops::Concat& op, const Node& node) {
    KnownElements joined;
    if (node.outputs[0].shape.axis(op.axis) != 0) return joined;
    for (const Entry part : node.inputs) {
      // It is not known where the parts after this one start.
      if (!graph_.type(part).is_static()) break;
      for (const KnownElement& element : elements(part)) joined.push_back(element);
    }
    return joined;
  }

  /// An operand whose elements are bytes, so that its offset is the position of its first.
  Operand positions_in(Entry entry) const {
    return {{}, DType::u8, graph_.type(entry).shape.sizes()};
  }

  /// For an operator whose first input is a list too.
  KnownElements of_list(const Op& op, const Node& node) {
    const KnownElements x = elements(node.inputs[0]);
    const Operand all = positions_in(node.inputs[0]);
    if (const auto* slice = op.as<ops::Slice>()) return viewed(x, slice_of(*slice, all));
    if (const auto* swap = op.as<ops::Transpose>()) {
      return viewed(x, transposed(all, swap->permutation(all.shape.size())));
    }
    if (op.is<ops::Expand>()) return viewed(x, broadcast_to(all, node.outputs[0].shape.sizes()));
    if (all.shape.size() > 1) return {};

    KnownElements y;
    if (op.is<ops::Gather>()) {
      for (const KnownElement& index : elements(node.inputs[1])) {
        if (!index || !index->is_constant()) break;
        y.push_back(item(x, index->value() + (index->value() < 0 ? std::ssize(x) : 0)));
      }
    } else if (op.is<ops::ReduceProd>() && node.outputs[0].dtype == DType::i64) {
      const Traced times = Traced::input(0, DType::i64) * Traced::input(1, DType::i64);
      y.emplace_back(1);
      for (const KnownElement& factor : x)
        y[0] = evaluate_on_sizes(times, std::array{y[0], factor});
    }
    return y;
  }

  KnownElements of_formula(const Node& node) {
    if (node.op.deferred_count() > 0) return {};
    const TensorType& type = node.outputs[0];
    std::vector<Traced> loads;
    std::vector<KnownElements> inputs;
    for (const Entry input : node.inputs) {
      if (!input || !is_size_list(graph_.type(input))) return {};
      loads.push_back(Traced::input(static_cast<int>(loads.size()), graph_.type(input).element()));
      inputs.push_back(
          viewed(elements(input), broadcast_to(positions_in(input), type.shape.sizes())));
      if (std::ranges::none_of(inputs.back(), &KnownElement::has_value)) return {};
    }
    const Traced body =
        node.op.record().trace(node.op.descriptor(), loads.data()).cast(type.element());
    KnownElements results;
    for (int i = 0; i < type.shape.element_count(); ++i) {
      KnownElements arguments;
      for (const KnownElements& input : inputs) arguments.push_back(input[i]);
      results.push_back(evaluate_on_sizes(body, arguments));
    }
    return results;
  }

  const Graph& graph_;
  int steps_left_ = 256;
};

}  // namespace

bool is_size_list(const TensorType& type) {
  return type.is_static() && Sizes::sig.output(0).allowed.contains(type.element()) &&
         type.shape.element_count() <= std::int64_t{2} * max_rank;
}

KnownElements known_elements(const Graph& graph, Entry entry) {
  return PartialEvaluator(graph).elements(entry);
}

std::optional<std::vector<Size>> all_elements(const Graph& graph, Entry entry) {
  return is_size_list(graph.type(entry)) ? complete(known_elements(graph, entry)) : std::nullopt;
}

Op with_known_attributes(const Graph& graph, const Node& node) {
  return PartialEvaluator(graph).resolved(node);
}

}  // namespace tenon::detail
