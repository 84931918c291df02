/// Turns an indexed body into parts. A read becomes a view of its input that broadcasts to the
/// output, and the arithmetic becomes formulas, each over only the axes that it depends on.

#include <map>

#include <tenon/ops/movement.hpp>

#include "op/term.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/movement/movement.hpp"

namespace tenon::detail {
namespace {

/// `scale * index[axis] + offset`, or a constant if the scale is 0.
struct Affine {
  int axis = 0;
  std::int64_t scale = 0;
  std::int64_t offset = 0;

  Affine times(std::int64_t factor) const {
    return {axis, checked_multiply(scale, factor), checked_multiply(offset, factor)};
  }
};

/// The first `rank` traced inputs are the index.
std::optional<Affine> as_affine(const Term& term, int rank) {
  using enum Primitive;
  if (const auto* whole = std::get_if<std::int64_t>(&term.value);
      whole != nullptr && term.primitive == literal) {
    return Affine{.offset = *whole};
  }
  if (term.primitive == load && term.input < rank) return Affine{term.input, 1};
  if (term.primitive != neg && (term.primitive < add || term.primitive > mul)) return std::nullopt;

  const std::optional<Affine> a = as_affine(*term.arguments[0], rank);
  const std::optional<Affine> right = as_affine(*term.arguments[1], rank);
  if (!a || !right) return std::nullopt;
  if (term.primitive == neg) return a->times(-1);
  const Affine b = right->times(term.primitive == sub ? -1 : 1);
  const bool both_vary = a->scale != 0 && b.scale != 0;
  if (both_vary && (term.primitive == mul || a->axis != b.axis)) return std::nullopt;
  if (term.primitive == mul) return a->scale != 0 ? a->times(b.offset) : b.times(a->offset);
  return Affine{a->scale != 0 ? a->axis : b.axis, checked_add(a->scale, b.scale),
                checked_add(a->offset, b.offset)};
}

}  // namespace

class IndexedTrace {
 public:
  IndexedTrace(const std::vector<AnyValue>& inputs, const Ints& sizes)
      : graph_(inputs[0].graph()), inputs_(inputs), sizes_(sizes) {
    for (int axis = 0; axis < sizes.size(); ++axis) {
      Ints shape = Ints::filled(sizes.size(), 1);
      shape[axis] = sizes[axis];
      index_.push_back(operand(counting(graph_, shape)));
    }
  }

  const Traced* index() const { return index_.data(); }
  const AnyValue& input(int i) const { return inputs_[i]; }

  Traced read(int i, std::span<const Traced> position) {
    AnyValue x = inputs_[i];
    const Ints shape = x.shape().sizes();
    require(std::ssize(position) == shape.size(), "it reads input ", i, ", which has ",
            shape.size(), " axes, with ", position.size(), " indices");

    Ints computed;
    Ints fixed;
    std::map<int, int> mapped;
    Ints viewed = Ints::filled(sizes_.size(), 1);
    for (int axis = 0; axis < shape.size(); ++axis) {
      const std::optional<Affine> line = as_affine(position[axis].term(), sizes_.size());
      if (line && line->scale == 0) {
        require(line->offset >= -shape[axis] && line->offset < shape[axis], "it reads position ",
                line->offset, " of axis ", axis, " of input ", i, ", which has size ", shape[axis]);
        x = slice(x, axis, line->offset + (line->offset < 0 ? shape[axis] : 0), 1, 1);
        fixed.push_back(axis);
      } else if (line && stays_within(*line, shape[axis]) && !mapped.contains(line->axis)) {
        x = slice(x, axis, line->offset, sizes_[line->axis], line->scale);
        mapped[line->axis] = axis;
        viewed[line->axis] = sizes_[line->axis];
      } else {
        computed.push_back(axis);
      }
    }

    Ints order = computed;
    for (const auto& [output_axis, axis] : mapped) order.push_back(axis);
    x = transpose(x, order + fixed);
    if (computed.empty()) return operand(reshape(x, viewed));
    const auto [choices, choice] = joint_index(position, shape, computed);
    return operand(graph_.add(ops::Pick{}, reshape(x, Ints{choices} + viewed), choice));
  }

  /// The value of an expression, over the axes that it depends on.
  AnyValue compute(const Traced& result, DType dtype) {
    const Axes axes = axes_of(result.term()) | axes_of(result.imag().term());
    std::map<const Term*, Traced> seen;
    const Traced re = localised(result.real(), axes, false, seen);
    const Traced local =
        result.is_complex() ? Traced::complex(re, localised(result.imag(), axes, false, seen)) : re;
    const AnyValue value = add_formula(graph_, dtype, local, operands_);
    return value.shape().rank() == 0 ? reshape(value, Ints::filled(sizes_.size(), 1)) : value;
  }

 private:
  /// A bit for each axis of the output.
  using Axes = unsigned;

  Traced operand(const AnyValue& value) {
    operands_.push_back(value);
    return promoting(Traced::input(static_cast<int>(operands_.size()) - 1, value.dtype()));
  }

  bool stays_within(const Affine& line, std::int64_t size) const {
    const std::int64_t count = sizes_[line.axis];
    const std::int64_t last = checked_add(line.offset, checked_multiply(line.scale, count - 1));
    return count == 0 || (std::min(line.offset, last) >= 0 && std::max(line.offset, last) < size);
  }

  AnyValue slice(const AnyValue& x, int axis, std::int64_t start, std::int64_t count,
                 std::int64_t step) const {
    if (count == x.shape()[axis].size() && step == 1) return x;
    return graph_.add(stepping_slice(axis, start, count, step), x);
  }

  /// The number of positions in the `computed` axes together, and the one that is read.
  std::pair<std::int64_t, AnyValue> joint_index(std::span<const Traced> position, const Ints& shape,
                                                const Ints& computed) {
    std::int64_t stride = 1;
    AnyValue joint;
    for (int i = computed.size() - 1; i >= 0; --i) {
      const Traced& own = position[computed[i]];
      require(!own.is_complex() && !is_real_valued(own.term()), "an index must be an integer");
      AnyValue index = compute(own, DType::i64);
      if (computed.size() > 1) {
        // Looking the offset up checks the index against its own axis.
        const AnyValue offsets = counting(graph_, {shape[computed[i]]}, stride);
        index = graph_.add(ops::Gather{}, offsets, index);
      }
      joint = joint ? formula(std::plus{}, joint, index) : index;
      stride *= shape[computed[i]];
    }
    return {stride, joint};
  }

  Axes axes_of(const Term& term) const {
    if (const auto known = axes_.find(&term); known != axes_.end()) return known->second.first;
    Axes axes = 0;
    for (int axis = 0; term.primitive == Primitive::load && axis < sizes_.size(); ++axis) {
      if (!operands_[term.input].shape()[axis].is(1)) axes |= 1U << static_cast<unsigned>(axis);
    }
    for (const auto& argument : term.operands()) {
      const Axes own = axes_of(*argument);
      axes_.try_emplace(argument.get(), own, argument);
      axes |= own;
    }
    return axes;
  }

  /// The expression, reading as operands its parts that depend on fewer axes than these.
  /// Real ones that a `where` guards stay inside, since their slopes may be infinite elsewhere.
  Traced localised(const Traced& part, Axes axes, bool is_guarded,
                   std::map<const Term*, Traced>& seen) {
    const Term& term = part.term();
    if (term.operands().empty()) return part;
    if (const auto known = seen.find(&term); known != seen.end()) return known->second;
    if (term.dtype && axes_of(term) != axes && !(is_guarded && is_float(*term.dtype)))
      return seen[&term] = operand(compute(part, *term.dtype));
    std::vector<Traced> arguments;
    for (const auto& argument : term.operands()) {
      const bool is_arm = term.primitive == Primitive::where && !arguments.empty();
      arguments.push_back(localised(Traced(argument), axes, is_guarded || is_arm, seen));
    }
    return seen[&term] = replayed(term, arguments);
  }

  Graph& graph_;
  const std::vector<AnyValue>& inputs_;
  Ints sizes_;
  std::vector<Traced> index_;
  /// By traced input. Each has the rank of the output.
  std::vector<AnyValue> operands_;
  /// It holds on to the terms, so that no other gets the address of one.
  mutable std::map<const Term*, std::pair<Axes, std::shared_ptr<const Term>>> axes_;
};

std::int64_t TracedTensor::size(int axis) const {
  return trace_->input(input_).shape()[axis].size();
}

Traced TracedTensor::read(std::span<const Traced> position) const {
  return trace_->read(input_, position);
}

void compose_indexed(ElementFunction element, const void* descriptor, const TensorType& output,
                     const std::vector<AnyValue>& inputs, std::vector<AnyValue>& outputs) {
  const Ints sizes = output.shape.sizes();
  IndexedTrace trace(inputs, sizes);
  std::vector<TracedTensor> tensors;
  tensors.reserve(inputs.size());
  for (int i = 0; i < std::ssize(inputs); ++i) tensors.emplace_back(trace, i);
  const Traced result = element(descriptor, trace.index(), tensors.data());
  outputs = {expand_to(trace.compute(result, output.element()), sizes)};
}

}  // namespace tenon::detail
