#include "op/derived_inference.hpp"

#include <algorithm>

#include <tenon/op/binding.hpp>
#include <tenon/op/parse_signature.hpp>

#include "core/recycler.hpp"
#include "op/axes.hpp"

namespace tenon::detail {
namespace {

/// Refers to an input or an output of a node, so that one loop can serve both.
struct PortRef {
  bool is_output;
  int index;

  const Port& port(const Signature& sig) const {
    return is_output ? sig.output(index) : sig.input(index);
  }
  const TensorType& type(const Ports& ports) const {
    return is_output ? ports.output_type(index) : ports.input_type(index);
  }
  void refine(Inference& types, const TensorType& type) const {
    if (is_output) {
      types.refine_output_type(index, type);
    } else {
      types.refine_input_type(index, type);
    }
  }
};

template <class Visit>
void for_each_port(const Ports& ports, const Visit& visit) {
  for (int i = 0; i < ports.input_count(); ++i) {
    if (ports.has_input(i)) visit(PortRef{false, i});
  }
  for (int i = 0; i < ports.output_count(); ++i) visit(PortRef{true, i});
}

/// Collects what the ports seen so far say of a signature's named dimensions.
class NamedDims {
 public:
  Shape shape(const DeclaredShape& declared) {
    Shape shape = declared.has_ellipsis ? leading_ : Shape();
    if (!shape.has_rank()) return shape;
    for (const auto& axis : declared.axes) shape.push_back(dim(axis));
    return shape;
  }

  /// Notes the sizes of one port, and returns false if they contradict those seen before.
  bool learn(const DeclaredShape& declared, const Shape& actual) {
    const int extra = actual.rank() - declared.axes.size();
    if (extra < 0 || (extra > 0 && !declared.has_ellipsis)) return false;
    if (declared.has_ellipsis) {
      if (!leading_.admits(actual.slice(0, extra))) return false;
      leading_.refine(actual.slice(0, extra));
    }
    for (int i = 0; i < declared.axes.size(); ++i) {
      const auto& axis = declared.axes[i];
      if (!dim(axis).admits(actual[extra + i])) return false;
      if (!axis.name.empty() && !solve(axis, actual[extra + i])) return false;
    }
    return true;
  }

  std::string known_sizes() const {
    std::string text = leading_.has_rank() ? concat(" and ... = ", leading_) : "";
    for (const auto& [name, dim] : dims_) {
      if (dim.known()) text += concat(" and ", name, " = ", dim.size());
    }
    return text.empty() ? text : " with" + text.substr(4);
  }

 private:
  Dim dim(const DeclaredShape::Axis& axis) {
    if (axis.name.empty()) return axis.offset;
    const Dim& named = dims_[axis.name];
    if (is_bare(axis)) return named;
    if (!named.has_extent()) return {};
    const Size size = axis.scale * named.extent() + axis.offset;
    require(is_at_least(size, 0).value_or(true), axis.name, " is ", named.extent(),
            ", which makes a size of ", size);
    return size;
  }

  /// Learns what the size of an axis says of its name, and returns false if no size fits.
  bool solve(const DeclaredShape::Axis& axis, const Dim& actual) {
    if (is_bare(axis)) {
      dims_[axis.name].refine(actual);
    } else if (actual.has_extent()) {
      const Size scaled = actual.extent() - axis.offset;
      if (!is_at_least(scaled, 0).value_or(true) ||
          !is_equal(scaled % axis.scale, 0).value_or(true))
        return false;
      dims_[axis.name].refine(scaled / axis.scale);
    }
    return true;
  }

  static bool is_bare(const DeclaredShape::Axis& axis) {
    return axis.scale == 1 && axis.offset == 0;
  }

  RecycledMap<std::string_view, Dim> dims_;
  Shape leading_ = Shape::unknown();
};

/// True if only input `i` can have given the output's `axis` its size. The axis counts from the
/// end.
bool others_are_one(const Ports& ports, int i, int axis) {
  for (int other = 0; other < ports.input_count(); ++other) {
    const Shape& shape = ports.input(other);
    if (other == i) continue;
    if (!shape.has_rank() || (shape.rank() >= -axis && !shape[axis].is(1))) return false;
  }
  return true;
}

/// True if only input `i` can have given the output its rank.
bool others_are_lower(const Ports& ports, int i, int rank) {
  for (int other = 0; other < ports.input_count(); ++other) {
    const Shape& shape = ports.input(other);
    if (other != i && rank > 0 && (!shape.has_rank() || shape.rank() >= rank)) return false;
  }
  return true;
}

}  // namespace

void infer_dtypes(const Op& op, Inference& types) {
  using Fault = TypeBinding::Fault;
  const Signature& sig = op.sig();
  TypeBinding binding(sig, op.chosen_types());
  require(binding.fault() != Fault::unchosen, "its output type must be chosen");
  require(binding.fault() == Fault::none, "cannot give outputs of type ", op.chosen_types());
  for_each_port(types, [&](PortRef ref) {
    const Port& port = ref.port(sig);
    const std::optional<DType> dtype = ref.type(types).dtype;
    binding.bind(port, dtype);
    if (binding.fault() == Fault::none || !dtype) return;
    const std::optional<DType> wanted = binding.type(port);
    fail(port.name, " must be ", wanted ? to_string(*wanted) : "one of " + to_string(port.allowed),
         ", got ", *dtype);
  });
  for_each_port(types, [&](PortRef ref) {
    if (!ref.type(types).dtype) ref.refine(types, {binding.type(ref.port(sig))});
  });
}

void infer_declared_shapes(const Signature& sig, Inference& types) {
  const auto declares = [](const Port& port) { return !port.dims.empty(); };
  if (std::ranges::none_of(sig.inputs, declares) && std::ranges::none_of(sig.outputs, declares))
    return;
  NamedDims dims;
  for_each_port(types, [&](PortRef ref) {
    const Port& port = ref.port(sig);
    const Shape& actual = ref.type(types).shape;
    if (port.dims.empty() || !actual.has_rank()) return;
    if (dims.learn(parse_shape(port.dims), actual)) return;
    fail(port.name, " must have shape ", port.dims, dims.known_sizes(), ", got ", actual);
  });
  for_each_port(types, [&](PortRef ref) {
    const Port& port = ref.port(sig);
    if (!port.dims.empty()) ref.refine(types, {{}, dims.shape(parse_shape(port.dims))});
  });
}

void infer_broadcast(Inference& types) {
  Shape result;
  for (int i = 0; i < types.input_count(); ++i) result = broadcast(result, types.input(i));
  types.refine_output(0, result);

  const Shape& output = types.output(0);
  for (int i = 0; i < types.input_count() && output.has_rank(); ++i) {
    if (types.input(i).is_static()) continue;
    Shape shape = types.input(i);
    if (!shape.has_rank()) {
      if (!others_are_lower(types, i, output.rank())) continue;
      shape = Shape::of_rank(output.rank());
    }
    for (int axis = -shape.rank(); axis < 0; ++axis) {
      if (output[axis].is(1) || others_are_one(types, i, axis)) shape[axis] = output[axis];
    }
    types.refine_input(i, shape);
  }
}

void infer_mapped_axes(const Op& op, Inference& types) {
  const std::optional<AxisMap> map = axis_map(op, types);
  if (!map) return;
  const auto labels = [&](PortRef ref) -> const Ints& {
    return (ref.is_output ? map->outputs : map->inputs).at(ref.index);
  };
  const auto is_shared = [&](PortRef ref, std::int64_t label) {
    const AxisRole role = map->roles.at(label);
    return role == AxisRole::mapped || (role == AxisRole::reduced && !ref.is_output);
  };
  RecycledVector<Dim> dims(map->roles.size());
  for_each_port(types, [&](PortRef ref) {
    for (int axis = 0; axis < labels(ref).size(); ++axis) {
      const std::int64_t label = labels(ref)[axis];
      const Dim& dim = ref.type(types).shape[axis];
      if (!is_shared(ref, label)) continue;
      require(dims[label].admits(dim), "axis ", axis, " of ", ref.port(op.sig()).name,
              " must have size ", dims[label], ", got ", dim);
      dims[label].refine(dim);
    }
  });
  for_each_port(types, [&](PortRef ref) {
    const auto is_known = [&](std::int64_t label, const Dim& own) {
      return !is_shared(ref, label) || own == dims[label];
    };
    if (const Shape& own = ref.type(types).shape;
        own.has_rank() && std::ranges::equal(labels(ref), own, is_known)) {
      return;
    }
    Shape shape;
    for (const std::int64_t label : labels(ref)) {
      shape.push_back(is_shared(ref, label) ? dims[label] : Dim());
    }
    ref.refine(types, {{}, shape});
  });
}

}  // namespace tenon::detail
