/// Each idiom is recognised by its core, and then takes in what surrounds it, a rule at a time. A
/// pattern names operators without linking them.

#include <tenon/ops/arithmetic.hpp>
#include <tenon/ops/linear.hpp>
#include <tenon/ops/logic.hpp>
#include <tenon/ops/reduction.hpp>

#include "op/formula_text.hpp"
#include "ops/elementwise/formula.hpp"
#include "runtime/shortcuts/operators.hpp"
#include "runtime/shortcuts/passes.hpp"

namespace tenon::detail {
namespace {

using namespace ops;
using Rules = std::vector<Rule>;

template <class D, class... Inputs>
Pattern of(const Inputs&... inputs) {
  return Pattern::of<D>(inputs...);
}

/// The value of a constant that has one element, and otherwise NaN.
double number(const AnyValue& value) {
  const auto* constant = value.node().op.as<Constant>();
  if (constant == nullptr || constant->value.size() != 1 || value.dtype() != DType::f32) return NAN;
  return constant->value.values<float>()[0];
}

Ints sizes(const AnyValue& value) { return value.shape().sizes(); }

/// Whether the result is rows of f32, in the shape of the value of this name.
bool keeps_rows(const Match& m, std::string_view name) {
  const Ints shape = sizes(m[name]);
  return m[name].dtype() == DType::f32 && !shape.empty() && product(shape) > 0 &&
         sizes(m.root()) == shape;
}

template <class Reduce>
bool reduces_rows(const Match& m, std::string_view name) {
  const auto& op = m.op<Reduce>(name);
  const Shape& shape = m[name].shape();
  return op.keep_dims && resolve_axes(shape, op.axes) == Ints{shape.rank() - 1};
}

/// Under the name of the node that it replaces.
AnyValue replacement(const Match& m, const Op& op, const std::vector<AnyValue>& inputs) {
  const NodeId id = m.graph().add_node(op, inputs);
  m.graph().rename(id, m.root().node().name);
  return m.graph().value({id});
}

Rules softmax() {
  const Pattern peak = of<ReduceMax>("x").named("peak");
  const Pattern powers = of<Exp>(of<Sub>("x", peak)).named("powers");
  const Pattern weights = of<RowSoftmax>("x").named("weights");
  return {{.name = "softmax",
           .pattern = of<Div>(powers, of<ReduceSum>("powers").named("total")),
           .when =
               [](const Match& m) {
                 return keeps_rows(m, "x") && reduces_rows<ReduceMax>(m, "peak") &&
                        reduces_rows<ReduceSum>(m, "total");
               },
           .replace = [](const Match& m) { return replacement(m, RowSoftmax{}, {m["x"]}); }},
          // PyTorch's way to give 0 where all of a row is masked.
          {.name = "softmax-without-nan",
           .pattern = of<Where>(of<ops::Formula>("weights").named("test"), "zero", weights),
           .when =
               [](const Match& m) {
                 return keeps_rows(m, "x") && number(m["zero"]) == 0 &&
                        m.op<ops::Formula>("test").code ==
                            write_formula(is_nan(Traced::input(0, DType::f32))).code;
               },
           .replace = [](const Match& m) { return replacement(m, RowSoftmax{true}, {m["x"]}); }}};
}

Rules root_mean_square(const Pattern& squares) {
  const Pattern root =
      of<Sqrt>(of<Add>(of<ReduceMean>(squares).named("mean"), Pattern::constant("epsilon")));
  const auto is_norm = [is_power = squares.op == &type_tag<Pow>](const Match& m) {
    // The kernel adds the squares one after another.
    constexpr std::int64_t longest = 16384;
    return keeps_rows(m, "x") && sizes(m["x"]).back() <= longest &&
           reduces_rows<ReduceMean>(m, "mean") && number(m["epsilon"]) >= 0 &&
           (!is_power || number(m["exponent"]) == 2);
  };
  const auto norm = [](const Match& m) {
    return replacement(m, RowNorm{static_cast<float>(number(m["epsilon"]))}, {m["x"]});
  };
  return {{"norm-by-division", of<Div>("x", root), is_norm, norm},
          {"norm-by-reciprocal", of<Mul>("x", of<Reciprocal>(root)), is_norm, norm},
          {"norm-by-inverse", of<Mul>("x", of<Div>("one", root)),
           [=](const Match& m) { return number(m["one"]) == 1 && is_norm(m); }, norm}};
}

Rules layer_norm() {
  const Pattern norm = of<RowNorm>("x", "scale", "bias").named("norm");
  const Pattern centred = of<Sub>("x", of<ReduceMean>("x").named("mean"));
  const auto is_per_column = [](const Match& m) {
    const Ints given = sizes(m["given"]);
    return keeps_rows(m, "x") && !m["bias"] && !given.empty() && product(given) == given.back() &&
           given.back() == sizes(m["x"]).back();
  };
  return {{.name = "norm-takes-centring",
           .pattern = of<RowNorm>(centred, "scale", "bias").named("norm"),
           .when =
               [](const Match& m) {
                 return !m.op<RowNorm>("norm").centres && reduces_rows<ReduceMean>(m, "mean");
               },
           .replace =
               [](const Match& m) {
                 return replacement(m, RowNorm{m.op<RowNorm>("norm").epsilon, true},
                                    {m["x"], m["scale"], m["bias"]});
               }},
          {.name = "norm-takes-scale",
           .pattern = of<Mul>(norm, "given"),
           .when = [=](const Match& m) { return !m["scale"] && is_per_column(m); },
           .replace =
               [](const Match& m) {
                 return replacement(m, m.op<RowNorm>("norm"), {m["x"], m["given"]});
               }},
          {.name = "norm-takes-bias",
           .pattern = of<Add>(norm, "given"),
           .when = is_per_column,
           .replace = [](const Match& m) {
             return replacement(m, m.op<RowNorm>("norm"), {m["x"], m["scale"], m["given"]});
           }}};
}

/// The order of `rank` axes, with the last two swapped if need be.
Ints matrix_order(int rank, bool swaps) {
  Ints order = iota(rank);
  if (swaps) std::swap(order[rank - 2], order[rank - 1]);
  return order;
}

/// The kernel holds its scale in f32, where one that is zero or infinite would make NaN of scores
/// that the separate steps keep finite.
bool is_usable_scale(double scale) { return std::isnormal(static_cast<float>(scale)); }

/// `scores` is built on the node named "product". `factor` gives what it multiplies that by.
Rule attention(const Pattern& scaled, double (*factor)(const Match&), bool is_masked) {
  const Pattern scores = is_masked ? of<Add>(scaled, "mask") : scaled;
  const auto suits = [=](const Match& m) {
    const Ints product = sizes(m["product"]);
    const auto is_matrices = [&](std::string_view name) {
      const Ints own = sizes(m[name]);
      return own.size() == product.size() && own.size() >= 2 && detail::product(own) > 0 &&
             own.slice(0, own.size() - 2) == product.slice(0, own.size() - 2);
    };
    if (is_masked && (sizes(m["mask"]).empty() || sizes(m["mask"]).back() != product.back())) {
      return false;
    }
    return is_matrices("q") && is_matrices("k") && is_matrices("v") &&
           sizes(m["weights"]) == product && is_usable_scale(factor(m)) &&
           !m.op<MatMul>("product").transpose_a && !m.op<MatMul>("mix").transpose_a;
  };
  const auto attend = [=](const Match& m) {
    const int rank = m["q"].shape().rank();
    const FusedAttention op{iota(rank),
                            matrix_order(rank, m.op<MatMul>("product").transpose_b),
                            matrix_order(rank, m.op<MatMul>("mix").transpose_b),
                            iota(rank),
                            factor(m),
                            m.op<RowSoftmax>("weights").zeroes_nan};
    return replacement(m, op, {m["q"], m["k"], m["v"], is_masked ? m["mask"] : AnyValue()});
  };
  return {"attention", of<MatMul>(of<RowSoftmax>(scores).named("weights"), "v").named("mix"), suits,
          attend};
}

Rules attention_cores() {
  const Pattern product = of<MatMul>("q", "k").named("product");
  Rules rules;
  for (const bool is_masked : {false, true}) {
    rules.push_back(attention(product, [](const Match&) { return 1.0; }, is_masked));
    rules.push_back(attention(
        of<Mul>(product, "factor"), [](const Match& m) { return number(m["factor"]); }, is_masked));
    rules.push_back(attention(
        of<Div>(product, "divisor"), [](const Match& m) { return 1 / number(m["divisor"]); },
        is_masked));
  }
  return rules;
}

/// A FusedAttention node, of whose inputs the one at `port` is computed from "x" as `source` says.
class Around {
 public:
  explicit Around(int port) : port_(port) {}

  Pattern pattern(const Pattern& source) const {
    Pattern attend = of<FusedAttention>("0", "1", "2", "3").named("attend");
    attend.inputs[port_] = source.named("source");
    return attend;
  }
  Ints& order(FusedAttention& op) const {
    return *std::array{&op.query_order, &op.key_order, &op.value_order}[port_];
  }
  /// The replacement, which reads "x" itself.
  AnyValue apply(const Match& m, const FusedAttention& op) const {
    std::vector<AnyValue> inputs;
    for (int i = 0; i < 4; ++i) inputs.push_back(i == port_ ? m["x"] : m[concat(i)]);
    return replacement(m, op, inputs);
  }

 private:
  int port_;
};

/// The order that a node named "source" gives its input, if it is a Transpose.
Permutation source_order(const Match& m) {
  return m.op<Transpose>("source").permutation(m["source"].shape().rank());
}

bool keeps_last_axis(const Match& m) {
  const int last = m["source"].shape().rank() - 1;
  return source_order(m)[last] == last;
}

Rules attention_edges() {
  Rules rules;
  for (int port = 0; port < 3; ++port) {
    const Around around(port);
    rules.push_back({.name = "attention-takes-transpose",
                     .pattern = around.pattern(of<Transpose>("x")),
                     .when = [=](const Match& m) { return port > 0 || keeps_last_axis(m); },
                     .replace =
                         [=](const Match& m) {
                           FusedAttention op = m.op<FusedAttention>("attend");
                           Ints& order = around.order(op);
                           order = source_order(m).then(Permutation(order)).axes(order.size());
                           return around.apply(m, op);
                         }});
    if (port == 2) break;
    rules.push_back({.name = "attention-takes-scale",
                     .pattern = around.pattern(of<Mul>("x", "factor")),
                     .when =
                         [](const Match& m) {
                           const double scale = m.op<FusedAttention>("attend").scale;
                           return is_usable_scale(scale * number(m["factor"])) &&
                                  sizes(m["source"]) == sizes(m["x"]);
                         },
                     .replace =
                         [=](const Match& m) {
                           FusedAttention op = m.op<FusedAttention>("attend");
                           op.scale *= number(m["factor"]);
                           return around.apply(m, op);
                         }});
  }
  rules.push_back(
      {.name = "attention-gives-transpose",
       .pattern =
           of<Transpose>(of<FusedAttention>("0", "1", "2", "3").named("attend")).named("source"),
       .when = keeps_last_axis,
       .replace = [](const Match& m) {
         FusedAttention op = m.op<FusedAttention>("attend");
         op.output_order =
             Permutation(op.output_order).then(source_order(m)).axes(op.output_order.size());
         return replacement(m, op, {m["0"], m["1"], m["2"], m["3"]});
       }});
  return rules;
}

/// PyTorch swaps the last two axes of the keys with their batch flattened.
Rule transpose_between_reshapes() {
  return {.name = "swap-without-flattening",
          .pattern = of<Reshape>(of<Transpose>(of<Reshape>("x").named("flat")).named("source")),
          .when =
              [](const Match& m) {
                const Ints x = sizes(m["x"]);
                const Ints flat = sizes(m["flat"]);
                const int rank = x.size();
                return rank >= 2 && flat.size() == 3 &&
                       flat.slice(1, 3) == x.slice(rank - 2, rank) &&
                       source_order(m) == Permutation{0, 2, 1} &&
                       sizes(m.root()) == Permutation(matrix_order(rank, true))(x);
              },
          .replace =
              [](const Match& m) {
                return transpose(m["x"], matrix_order(m["x"].shape().rank(), true));
              }};
}

}  // namespace

Rules idioms() {
  Rules all{transpose_between_reshapes()};
  for (const Rules& some :
       {softmax(), root_mean_square(of<Mul>("x", "x")), root_mean_square(of<Pow>("x", "exponent")),
        layer_norm(), attention_cores(), attention_edges()}) {
    all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

}  // namespace tenon::detail
