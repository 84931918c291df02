/// Turns a loop program into plain operators. Every tensor has an axis for each loop, of size 1
/// where it does not depend on that. A read becomes a view of its input, and the arithmetic becomes
/// formulas, each over only the axes that it depends on.

#include <set>

#include <tenon/ops/movement.hpp>
#include <tenon/ops/reduction.hpp>

#include "op/term.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/loops/loops.hpp"
#include "ops/loops/terms.hpp"
#include "ops/movement/movement.hpp"
#include "ops/movement/open_sizes.hpp"

namespace tenon::detail::loops {
namespace {

class Expansion {
 public:
  Expansion(Graph& graph, const Program& p, std::span<const Size> sizes,
            const std::vector<AnyValue>& inputs)
      : graph_(graph), p_(p), sizes_(sizes), inputs_(inputs) {
    for (const Stage& stage : p.stages) {
      if (stage.time != none) throw NotKnown("a scan has no parts");
      for (const Statement& each : stage.statements)
        std::ranges::for_each(each.axes, [&](Id axis) { add_axis(axis); });
      for (const Id id : p.reached_from(stage.statements)) {
        if (p[id].kind == Value::Kind::index) add_axis(id);
      }
    }
  }

  std::vector<AnyValue> run() {
    std::vector<AnyValue> outputs;
    for (int i = 0; i < std::ssize(p_.arrays); ++i) {
      const Array& array = p_.arrays[i];
      if (array.role != Array::Role::output || array.is_imaginary) continue;
      const bool is_complex = i + 1 < std::ssize(p_.arrays) && p_.arrays[i + 1].is_imaginary;
      outputs.push_back(output(i, is_complex));
    }
    return outputs;
  }

 private:
  void add_axis(Id axis) {
    if (contains(axes_, axis)) return;
    if (std::ssize(axes_) + 1 == max_rank) throw NotKnown("it has too many loops to have parts");
    axes_.push_back(axis);
    extents_.push_back(max(size(p_.count_of(axis)), 0));
  }

  Size size(Id id) const { return size_from(p_, id, sizes_); }
  int number_of(Id axis) const {
    return static_cast<int>(std::ranges::find(axes_, axis) - axes_.begin());
  }

  Shape shape_over(const Ids& axes) const {
    Shape shape = Ints::filled(extents_.rank(), 1);
    for (const Id axis : axes) shape[number_of(axis)] = extents_[number_of(axis)];
    return shape;
  }

  Shape shape_of(int array) const {
    Shape shape;
    for (const Id each : p_.arrays[array].shape) shape.push_back(size(each));
    return shape;
  }

  AnyValue output(int real, bool is_complex) {
    const DType part = p_.arrays[real].dtype;
    const DType dtype = !is_complex ? part : part == DType::f32 ? DType::c64 : DType::c128;
    // The statements for the two parts of an element are made one.
    std::map<std::tuple<Ids, Boundaries, Ids, bool>, std::array<Ids, 2>> writes;
    for (const Stage& stage : p_.stages) {
      for (const Statement& each : stage.statements) {
        const Value& place = p_[each.place];
        if (place.number == real || (is_complex && place.number == real + 1))
          writes[{place.arguments, place.boundaries, each.axes, each.adds}][place.number - real]
              .push_back(each.value);
      }
    }
    AnyValue total;
    for (const auto& [target, parts] : writes) {
      const auto& [position, boundaries, axes, adds] = target;
      const AnyValue value = compute(parts, adds ? compute_type(dtype) : dtype);
      const AnyValue placed =
          scattered(expand_to(value, shape_over(axes)), real, position, boundaries, axes);
      total = total ? formula(std::plus{}, total, placed) : placed;
    }
    return total ? cast(total, dtype) : full(graph_, {dtype, shape_of(real)}, 0);
  }

  /// The sum of the real parts, and of the imaginary ones.
  AnyValue compute(const std::array<Ids, 2>& parts, DType dtype) {
    std::set<Id> axes;
    for (const Ids& part : parts) {
      for (const Id id : part) std::ranges::copy(p_.axes_of(id), std::inserter(axes, axes.end()));
    }
    Local local{Ids(axes.begin(), axes.end())};
    const auto sum = [&](const Ids& terms) {
      Traced result = terms.empty() ? Traced(0) : expression(terms[0], local, false);
      for (std::size_t i = 1; i < terms.size(); ++i) result += expression(terms[i], local, false);
      return result;
    };
    const Traced real = sum(parts[0]);
    return as_tensor(parts[1].empty() ? real : Traced::complex(real, sum(parts[1])), dtype);
  }

  AnyValue as_tensor(const Traced& result, DType dtype) {
    const AnyValue value = add_formula(graph_, dtype, result, operands_);
    return value.shape().rank() == 0 ? reshape(value, shape_over({})) : value;
  }

  AnyValue tensor_of(Id id) {
    if (const auto known = tensors_.find(id); known != tensors_.end()) return known->second;
    return tensors_[id] = compute({Ids{id}, {}},
                                  is_comparison(p_[id].primitive) ? DType::boolean : p_[id].lane);
  }

  Traced operand(const AnyValue& value) {
    const auto is_same = [&](const AnyValue& other) { return other.entry() == value.entry(); };
    const auto number = std::ranges::find_if(operands_, is_same) - operands_.begin();
    if (number == std::ssize(operands_)) operands_.push_back(value);
    return Traced::input(static_cast<int>(number), value.dtype());
  }

  Traced operand(const Size& size) {
    return size.is_constant() ? Traced(size.value()).cast(DType::i64)
                              : operand(detail::size_value(graph_, size));
  }

  /// One formula, as it is put together.
  struct Local {
    Ids axes;
    std::map<Id, Traced> seen{};
  };

  /// It reads as operands the parts that depend on fewer axes than the formula. Real ones that a
  /// `where` guards stay inside, since their slopes may be infinite elsewhere.
  Traced expression(Id id, Local& local, bool is_guarded) {
    if (const auto known = local.seen.find(id); known != local.seen.end()) return known->second;
    const Value& value = p_[id];
    if (value.kind != Value::Kind::arithmetic && value.kind != Value::Kind::cast) return leaf(id);
    if (p_.axes_of(id) != local.axes && !(is_guarded && is_float(value.lane)))
      return local.seen[id] = operand(tensor_of(id));
    std::vector<Traced> x;
    for (const Id argument : value.arguments) {
      const bool is_condition = value.is(Primitive::where) && x.empty();
      const Traced own =
          expression(argument, local, is_guarded || (value.is(Primitive::where) && !is_condition));
      x.push_back(is_condition || own.term().lane() == p_[argument].lane
                      ? own
                      : own.cast(p_[argument].lane));
    }
    const bool casts = value.kind == Value::Kind::cast;
    return local.seen[id] =
               casts ? x[0].cast(value.through).cast(value.lane) : replayed({value.primitive}, x);
  }

  Traced leaf(Id id) {
    if (const auto known = leaves_.find(id); known != leaves_.end()) return known->second;
    const Value& value = p_[id];
    switch (value.kind) {
      case Value::Kind::literal: return traced_literal(value);
      case Value::Kind::size: return leaves_[id] = operand(size(id));
      case Value::Kind::index:
        return leaves_[id] = operand(positions_along(graph_, extents_, number_of(id)));
      case Value::Kind::frozen:
        return leaves_[id] =
                   operand(graph_.add(ops::StopGradient{}, tensor_of(value.arguments[0])));
      case Value::Kind::reduce: return leaves_[id] = operand(reduction(id));
      default: return leaves_[id] = read(value);
    }
  }

  AnyValue reduction(Id id) {
    const Value& value = p_[id];
    Ids axes = p_.axes_of(id);
    axes.push_back(value.arguments[0]);
    const Ints along{number_of(axes.back())};
    if (Value::Use(value.number) == Value::Use::needs_terms && extents_[along[0]].is(0))
      throw NotKnown("its range is empty");
    const AnyValue terms =
        expand_to(cast(tensor_of(value.arguments[1]), value.lane), shape_over(axes));
    if (value.primitive == Primitive::add) return graph_.add(ops::ReduceSum{along}, terms);
    return value.primitive == Primitive::min ? graph_.add(ops::ReduceMin{along}, terms)
                                             : graph_.add(ops::ReduceMax{along}, terms);
  }

  /// True if an axis that is padded with zeros has no elements.
  bool is_all_padding(int array, const Boundaries& boundaries) const {
    for (std::size_t i = 0; i < boundaries.size(); ++i) {
      if (boundaries[i] == Boundary::zero && p_.is_literal(p_.arrays[array].shape[i], 0))
        return true;
    }
    return false;
  }

  Traced read(const Value& value) {
    const Array& array = p_.arrays[value.number];
    if (array.role != Array::Role::input) throw NotKnown("a local array has no parts");
    if (is_all_padding(value.number, value.boundaries)) return Traced(0).cast(value.lane);
    auto& [view, is_inside] = views_[{array.port, value.arguments, value.boundaries}];
    if (!view) view = gathered(inputs_[array.port], value, is_inside);
    const Traced element = array.is_imaginary ? operand(view).imag() : operand(view).real();
    return is_inside ? Traced::where(*is_inside, element, 0) : element;
  }

  /// Nothing unless it is a slice of the axis: fixed, or evenly spaced along one loop.
  std::optional<AnyValue> sliced(const AnyValue& x, int axis, Id position,
                                 const std::map<int, int>& mapped) const {
    const Affine line = p_.affine(position);
    if (line.coefficients.size() > 1 || (line.rest != none && !p_.is_fixed(line.rest)))
      return std::nullopt;
    const Size extent = x.shape()[axis].extent();
    const Size first = line.rest == none ? Size(line.constant) : line.constant + size(line.rest);
    if (line.coefficients.empty()) {
      if (first >= 0 && first < extent) return part_of(x, axis, first, 1);
      return std::nullopt;
    }
    const auto [loop, step] = *line.coefficients.begin();
    const Size count = extents_[number_of(loop)].extent();
    if (mapped.contains(number_of(loop))) return std::nullopt;
    if (step == 1 && first >= 0 && first + count <= extent) return part_of(x, axis, first, count);
    const Size last = first + step * (count - 1);
    if (count != 0 && (min(first, last) < 0 || max(first, last) >= extent)) return std::nullopt;
    return graph_.add(stepping_slice(axis, first.value(), count.value(), step), x);
  }

  AnyValue gathered(AnyValue x, const Value& read, std::optional<Traced>& is_inside) {
    const Shape shape = x.shape();
    Ints computed;
    Ints fixed;
    std::map<int, int> mapped;
    Ids loops;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      const std::optional<AnyValue> part = sliced(x, axis, read.arguments[axis], mapped);
      const Affine line = p_.affine(read.arguments[axis]);
      if (part) x = *part;
      if (!part) {
        computed.push_back(axis);
      } else if (line.coefficients.empty()) {
        fixed.push_back(axis);
      } else {
        loops.push_back(line.coefficients.begin()->first);
        mapped[number_of(loops.back())] = axis;
      }
    }
    Ints order = computed;
    for (const auto& [loop, axis] : mapped) order.push_back(axis);
    x = transpose(x, order + fixed);
    if (computed.empty()) return reshape(x, shape_over(loops));
    const auto [choices, choice] =
        joint_index(read.number, read.arguments, computed, read.boundaries, is_inside);
    return graph_.add(ops::Pick{}, reshape(x, Shape{choices} + shape_over(loops)), choice)
        .named(p_.arrays[read.number].name);
  }

  /// Applies a boundary rule, and adds to `is_inside` if that is `zero`.
  Traced resolved(const Traced& position, const Traced& size, Boundary boundary,
                  std::optional<Traced>& is_inside) const {
    const auto modulo = [&](const Traced& period) { return (position % period + period) % period; };
    if (boundary == Boundary::checked) return position;
    if (boundary == Boundary::strict) return math::where(position < 0, position - size, position);
    if (boundary == Boundary::wrap) return modulo(size);
    if (boundary == Boundary::reflect) return size - 1 - math::abs(size - 1 - modulo(2 * size - 2));
    const Traced is_here = position >= 0 && position < size;
    if (boundary == Boundary::zero) is_inside = is_inside ? *is_inside && is_here : is_here;
    return math::clamp(position, 0, size - 1);
  }

  /// The number of positions in the `computed` axes together, and the one that is meant.
  std::pair<Size, AnyValue> joint_index(int array, const Ids& position, const Ints& computed,
                                        const Boundaries& boundaries,
                                        std::optional<Traced>& is_inside) {
    const Shape shape = shape_of(array);
    Size stride = 1;
    AnyValue joint;
    for (int i = computed.size() - 1; i >= 0; --i) {
      const Size extent = shape[computed[i]].extent();
      const Traced own = operand(tensor_of(position[computed[i]])).cast(DType::i64);
      AnyValue index =
          as_tensor(resolved(own, operand(extent), boundaries[computed[i]], is_inside), DType::i64);
      if (computed.size() > 1) {
        // Looking the offset up checks the index against its own axis.
        index = graph_.add(ops::Gather{}, counting(graph_, {extent}, stride), index)
                    .named(p_.arrays[array].name);
      }
      joint = joint ? formula(std::plus{}, joint, index) : index;
      stride = stride * extent;
    }
    return {stride, joint};
  }

  /// A tensor of the array's shape, with the sum of the values that go to each element.
  AnyValue scattered(AnyValue values, int array, const Ids& position, const Boundaries& boundaries,
                     const Ids& axes) {
    const Shape shape = shape_of(array);
    Ids kept;
    Ints summed;
    for (const Id axis : axes) {
      const bool is_kept =
          std::ranges::any_of(position, [&](Id each) { return p_.depends_on(each, axis); });
      is_kept ? kept.push_back(axis) : summed.push_back(number_of(axis));
    }
    if (!summed.empty()) values = graph_.add(ops::ReduceSum{summed}, values);
    const auto count_of = [&](Id axis) { return p_.count_of(axis); };
    if (std::ranges::is_permutation(kept, position) &&
        std::ranges::equal(position, p_.arrays[array].shape, {}, count_of)) {
      Ints order;
      for (const Id axis : position) order.push_back(number_of(axis));
      for (int i = 0; i < extents_.rank(); ++i) {
        if (!order.contains(i)) order.push_back(i);
      }
      return reshape(transpose(values, order), shape);
    }
    if (is_all_padding(array, boundaries)) return full(graph_, {values.dtype(), shape}, 0);
    std::optional<Traced> is_inside;
    const auto [elements, index] =
        joint_index(array, position, iota(shape.rank()), boundaries, is_inside);
    if (is_inside)
      values = as_tensor(Traced::where(*is_inside, operand(values), 0), values.dtype());
    const Shape line{values.shape().volume()};
    return reshape(ungather(reshape(values, line), reshape(expand_to(index, values.shape()), line),
                            0, elements),
                   shape);
  }

  Graph& graph_;
  const Program& p_;
  std::span<const Size> sizes_;
  const std::vector<AnyValue>& inputs_;
  Ids axes_;
  Shape extents_;
  /// By traced input.
  std::vector<AnyValue> operands_;
  std::map<Id, AnyValue> tensors_;
  std::map<Id, Traced> leaves_;
  /// Both parts of a complex input are read through one view. It may come with a mask.
  std::map<std::tuple<int, Ids, Boundaries>, std::pair<AnyValue, std::optional<Traced>>> views_;
};

}  // namespace

std::vector<AnyValue> expand_program(Graph& graph, const Program& program,
                                     std::span<const Size> sizes,
                                     const std::vector<AnyValue>& inputs) {
  return Expansion(graph, program, sizes, inputs).run();
}

}  // namespace tenon::detail::loops
