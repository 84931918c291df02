/// Einsum's equation, and what follows from it: shapes, axes and gradients.

#include <algorithm>

#include <tenon/ops/complex.hpp>
#include <tenon/ops/linear.hpp>
#include <tenon/ops/logic.hpp>
#include <tenon/ops/structural.hpp>

#include "op/attributes.hpp"
#include "ops/linear/contraction.hpp"
#include "ops/movement/movement.hpp"

namespace tenon {
namespace {

using detail::RecycledMap;
using detail::RecycledVector;
using detail::Subscripts;
using Letters = std::basic_string<char, std::char_traits<char>, detail::RecyclingAllocator<char>>;

constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
constexpr std::string_view ellipsis = "...";
/// As in NumPy. Finding their order takes the fourth power of this.
constexpr std::size_t max_factors = 32;

bool is_letter(std::int64_t label) { return std::ranges::count(letters, label) > 0; }

/// The subscripts of one tensor. A letter's label is its code, and the axes of the ellipsis are
/// labelled ... -2, -1, so that they broadcast from the end.
class TensorLabels {
 public:
  explicit TensorLabels(Letters text) : named_(std::move(text)), ellipsis_(named_.find(ellipsis)) {
    if (is_open()) named_.erase(ellipsis_, ellipsis.size());
    require(std::ranges::all_of(named_, is_letter),
            "a term of the equation may hold only letters and one ellipsis");
  }

  bool is_open() const { return ellipsis_ != std::string::npos; }
  int named_count() const { return static_cast<int>(named_.size()); }
  /// The positions of the first axes that the ellipsis stands for.
  Ints first_unnamed(int count) const {
    Ints axes;
    while (is_open() && axes.size() < count)
      axes.push_back(static_cast<std::int64_t>(ellipsis_) + axes.size());
    return axes;
  }

  Ints labels(int rank) const {
    require(is_open() ? rank >= named_count() : rank == named_count(), "the subscripts ",
            detail::in_quotes(named_), " do not suit a tensor of rank ", rank);
    const Ints named = Ints::from(RecycledVector<unsigned char>(named_.begin(), named_.end()));
    if (!is_open()) return named;
    const auto before = static_cast<int>(ellipsis_);
    Ints labels = named.slice(0, before);
    for (int label = named_count() - rank; label < 0; ++label) labels.push_back(label);
    return labels + named.slice(before, named.size());
  }

 private:
  Letters named_;
  std::size_t ellipsis_;
};

struct Equation {
  RecycledVector<TensorLabels> inputs;
  TensorLabels output{""};

  explicit Equation(std::string_view written) {
    Letters text(written);
    std::erase(text, ' ');
    const std::size_t arrow = text.find("->");
    const Letters left = text.substr(0, arrow);
    for (std::size_t start = 0, end = 0; end != std::string::npos; start = end + 1) {
      require(inputs.size() < max_factors, "it takes at most ", max_factors, " factors");
      end = left.find(',', start);
      inputs.emplace_back(left.substr(start, end - start));
    }
    output =
        TensorLabels(arrow == std::string::npos ? implied_output(left) : text.substr(arrow + 2));
  }

  static Letters implied_output(const Letters& inputs) {
    Letters once;
    for (const char letter : letters) {
      if (std::ranges::count(inputs, letter) == 1) once += letter;
    }
    std::ranges::sort(once);
    return Letters(ellipsis) + once;
  }

  Subscripts subscripts(const std::function<int(int)>& rank_of) const {
    Subscripts result;
    int unnamed = 0;
    for (int i = 0; i < std::ssize(inputs); ++i) {
      result.inputs.push_back(inputs[i].labels(rank_of(i)));
      unnamed = std::max(unnamed, rank_of(i) - inputs[i].named_count());
    }
    require(unnamed == 0 || output.is_open(),
            "the output needs an ellipsis, as the inputs have one");
    result.output = output.labels(output.named_count() + unnamed);
    return result;
  }
  Subscripts subscripts(const Ports& ports) const {
    return subscripts([&](int i) { return ports.input(i).rank(); });
  }
};

std::string name_of(std::int64_t label) {
  return is_letter(label) ? std::string(1, static_cast<char>(label)) : std::string(ellipsis);
}

/// Labels that are not letters get some that are free.
std::string equation_of(const Subscripts& subscripts) {
  std::string unused(letters);
  for (const Ints& labels : subscripts.inputs) {
    std::erase_if(unused, [&](char letter) { return labels.contains(letter); });
  }
  std::vector<std::int64_t> renamed;
  const auto spell = [&](const Ints& labels) {
    std::string term;
    for (const std::int64_t label : labels) {
      if (is_letter(label)) {
        term += static_cast<char>(label);
        continue;
      }
      const auto position =
          static_cast<std::size_t>(std::ranges::find(renamed, label) - renamed.begin());
      require(position < unused.size(), "it has more axes than there are letters");
      if (position == renamed.size()) renamed.push_back(label);
      term += unused[position];
    }
    return term;
  };
  std::vector<std::string> terms(subscripts.inputs.size());
  std::ranges::transform(subscripts.inputs, terms.begin(), spell);
  return detail::join(terms, ",") + "->" + spell(subscripts.output);
}

/// The axes of the inputs that have one label.
struct Uses {
  RecycledVector<Dim> dims;
  /// Whether an input has it twice.
  bool is_diagonal = false;

  Dim common() const {
    Shape all{1};
    for (const Dim& dim : dims) all = broadcast(all, {dim});
    return all[0];
  }
  bool may_broadcast() const {
    const auto differs = [&](const Dim& dim) { return !same_sizes({dim}, {dims[0]}); };
    return dims.size() > 1 && std::ranges::any_of(dims, differs);
  }
};

RecycledMap<std::int64_t, Uses> uses_of(const Subscripts& subscripts, const Ports& ports) {
  RecycledMap<std::int64_t, Uses> uses;
  for (int i = 0; i < ports.input_count(); ++i) {
    const Ints& labels = subscripts.inputs[i];
    for (int axis = 0; axis < labels.size(); ++axis) {
      const Dim& dim = ports.input(i)[axis];
      const int first = labels.find(labels[axis]);
      Uses& use = uses[labels[axis]];
      const Dim earlier = first < axis ? ports.input(i)[first] : use.common();
      // Comparing an open size with 1 would make a guard, so that case comes first.
      require((first == axis && (earlier.is(1) || dim.is(1))) || earlier.admits(dim), "subscript ",
              name_of(labels[axis]), " has both size ", earlier, " and size ", dim);
      use.dims.push_back(dim);
      use.is_diagonal |= first < axis;
    }
  }
  return uses;
}

/// `x` where its positions along two axes of `shape` are equal, and elsewhere zero.
AnyValue on_diagonal(AnyValue x, const Shape& shape, int first, int second) {
  Graph& g = x.graph();
  const AnyValue mask = g.add(ops::Equal{}, detail::positions_along(g, shape, first),
                              detail::positions_along(g, shape, second));
  return g.add(ops::Where{}, mask, x, g.constant(Tensor(x.dtype(), {})));
}

AnyValue factor_gradient(const Subscripts& subscripts, const Backward& node, int factor) {
  Graph& g = node.graph();
  Subscripts adjoint{{subscripts.output}, {}};
  std::vector<AnyValue> factors{node.gradient()};
  for (int i = 0; i < std::ssize(subscripts.inputs); ++i) {
    if (i == factor) continue;
    const AnyValue other = node.input(i);
    adjoint.inputs.push_back(subscripts.inputs[i]);
    factors.push_back(is_complex(other.dtype()) ? AnyValue(g.add(ops::Conj{}, other)) : other);
  }

  // An axis that was broadcast is summed here. One that no other tensor has is left to be expanded.
  const Ints& labels = subscripts.inputs[factor];
  const Shape& shape = node.input(factor).shape();
  Ints missing;
  for (int axis = 0; axis < labels.size(); ++axis) {
    bool is_present = false;
    bool was_broadcast = false;
    for (std::size_t i = 0; i < factors.size(); ++i) {
      const int position = adjoint.inputs[i].find(labels[axis]);
      is_present |= position >= 0;
      was_broadcast |= position >= 0 && shape[axis].is(1) && !factors[i].shape()[position].is(1);
    }
    if (is_present && !was_broadcast && !adjoint.output.contains(labels[axis])) {
      adjoint.output.push_back(labels[axis]);
    } else {
      missing.push_back(axis);
    }
  }
  AnyValue result = g.add(ops::Einsum{equation_of(adjoint)}, factors);
  if (!missing.empty()) result = g.add(ops::Unsqueeze{missing}, result);
  for (const std::int64_t axis : missing) {
    const int first = labels.find(labels[axis]);
    if (first < axis) result = on_diagonal(result, shape, first, static_cast<int>(axis));
  }
  return result;
}

}  // namespace

std::vector<AnyValue> detail::contraction_gradient(const Subscripts& subscripts,
                                                   const Backward& node) {
  std::vector<AnyValue> gradients(subscripts.inputs.size());
  for (int i = 0; i < std::ssize(gradients); ++i) {
    if (node.wants(i)) gradients[i] = factor_gradient(subscripts, node, i);
  }
  return gradients;
}

std::vector<Ints> detail::missing_broadcast_axes(const std::string& equation, const Ports& ports) {
  const auto terms = Equation(equation).inputs;
  std::vector<Ints> missing(terms.size());
  std::vector<int> unnamed;
  for (int i = 0; i < ports.input_count(); ++i) {
    if (!ports.input(i).has_rank()) return missing;
    unnamed.push_back(ports.input(i).rank() - terms[i].named_count());
  }
  for (std::size_t i = 0; i < terms.size(); ++i) {
    missing[i] = terms[i].first_unnamed(std::ranges::max(unnamed) - unnamed[i]);
  }
  return missing;
}

namespace ops {

int Einsum::input_count() const { return static_cast<int>(std::ranges::count(equation, ',')) + 1; }

void Einsum::infer(Inference& types) const {
  const Equation parsed(equation);
  for (int i = 0; i < types.input_count(); ++i) {
    if (parsed.inputs[i].is_open() || types.input(i).has_rank()) continue;
    types.refine_input(i, Shape::of_rank(parsed.inputs[i].named_count()));
  }
  const Subscripts subscripts = parsed.subscripts(types);
  const RecycledMap<std::int64_t, Uses> uses = uses_of(subscripts, types);
  Shape y;
  for (const std::int64_t label : subscripts.output) {
    require(uses.contains(label), "the output's subscript ", name_of(label), " is in no input");
    require(subscripts.output.find(label) == y.rank(), "the output has subscript ", name_of(label),
            " twice");
    y.push_back(uses.at(label).common());
  }
  types.refine_output(0, y);
}

AxisMap Einsum::axis_map(const Ports& ports) const {
  const Subscripts subscripts = Equation(equation).subscripts(ports);
  const RecycledMap<std::int64_t, Uses> uses = uses_of(subscripts, ports);
  AxisMap map;
  RecycledMap<std::int64_t, std::int64_t> numbers;
  for (const auto& [label, use] : uses) {
    AxisRole role = use.may_broadcast() ? AxisRole::broadcast : AxisRole::mapped;
    if (!subscripts.output.contains(label)) role = AxisRole::reduced;
    const bool is_unsettled = role == AxisRole::reduced && use.may_broadcast() &&
                              !std::ranges::all_of(use.dims, &Dim::known);
    numbers[label] = map.add(use.is_diagonal || is_unsettled ? AxisRole::opaque : role)[0];
  }
  for (int i = 0; i < ports.input_count(); ++i) {
    Ints& labels = map.inputs.emplace_back();
    for (const std::int64_t label : subscripts.inputs[i]) {
      // Axes that share a reduced label have equal sizes, so one that is broadcast needs its own.
      const bool is_apart = map.roles[numbers[label]] == AxisRole::reduced &&
                            ports.input(i)[labels.size()].is(1) && uses.at(label).may_broadcast();
      labels.push_back(is_apart ? map.add(AxisRole::reduced)[0] : numbers[label]);
    }
  }
  map.outputs.emplace_back();
  for (const std::int64_t label : subscripts.output) map.outputs[0].push_back(numbers[label]);
  return map;
}

void Einsum::lower(detail::Lowering& node) const {
  const auto rank_of = [&](int i) { return node.input(i).shape.size(); };
  lower_contraction(Equation(equation).subscripts(rank_of), node);
}

std::vector<AnyValue> Einsum::gradient(const Backward& node) const {
  const auto rank_of = [&](int i) { return node.input(i).shape().rank(); };
  return contraction_gradient(Equation(equation).subscripts(rank_of), node);
}

}  // namespace ops
}  // namespace tenon
