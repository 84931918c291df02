/// Raises softmax, and layer and RMS normalisation, along the last axis. Each is recognised by its
/// core, and then takes in what surrounds it, a rule at a time.

#include <tenon/ops/arithmetic.hpp>
#include <tenon/ops/logic.hpp>
#include <tenon/ops/normalisation.hpp>
#include <tenon/ops/reduction.hpp>

#include "op/formula_text.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/reductions/raising.hpp"

namespace tenon::detail::raising {
namespace {

using namespace ops;

/// Whether the result is rows of f32, in the shape of "x".
bool keeps_rows(const Match& m) {
  const Shape& x = m["x"].shape();
  return m["x"].dtype() == DType::f32 && x.rank() > 0 && agree(m.root().shape(), x);
}

template <class Reduce>
bool reduces_rows(const Match& m, std::string_view name) {
  const auto& op = m.op<Reduce>(name);
  const Shape& shape = m[name].shape();
  return op.keep_dims && resolve_axes(shape, op.axes) == Ints{shape.rank() - 1};
}

void add_root_mean_square(std::vector<Rule>& rules, const Pattern& squares) {
  const Pattern root =
      of<Sqrt>(of<Add>(of<ReduceMean>(squares).named("mean"), Pattern::constant("epsilon")));
  const auto is_norm = [is_power = squares.op == &type_tag<Pow>](const Match& m) {
    return reduces_rows<ReduceMean>(m, "mean") && number(m["epsilon"]) >= 0 &&
           (!is_power || number(m["exponent"]) == 2) && keeps_rows(m) &&
           m["x"].shape()[-1].extent() <= longest_normalised_row;
  };
  const auto norm = [](const Match& m) {
    const LayerNorm op{.epsilon = static_cast<float>(number(m["epsilon"])), .centre = false};
    return replacement(m, op, {m["x"]});
  };
  rules.push_back({"norm-by-division", of<Div>("x", root), is_norm, norm});
  rules.push_back({"norm-by-reciprocal", of<Mul>("x", of<Reciprocal>(root)), is_norm, norm});
  rules.push_back({"norm-by-inverse", of<Mul>("x", of<Div>("one", root)),
                   [=](const Match& m) { return number(m["one"]) == 1 && is_norm(m); }, norm});
}

bool normalises_rows(const Match& m) {
  return keeps_rows(m) && is_last_axis(m["x"].shape(), m.op<LayerNorm>("norm").axis);
}

/// Whether "given" has one number for each column, and the norm has no bias to come after it.
bool can_take_columns(const Match& m) {
  const Shape& given = m["given"].shape();
  const auto is_one = [](const Dim& dim) { return dim.is(1); };
  return !m["bias"] && normalises_rows(m) && given.rank() > 0 &&
         std::all_of(given.begin(), given.end() - 1, is_one) &&
         given[-1].extent() == m["x"].shape()[-1].extent();
}

AnyValue given_columns(const Match& m) { return reshape(m["given"], {m["given"].shape()[-1]}); }

}  // namespace

std::vector<Rule> softmax_rules() {
  const Pattern peak = of<ReduceMax>("x").named("peak");
  const Pattern powers = of<Exp>(of<Sub>("x", peak)).named("powers");
  const Pattern weights = of<Softmax>("x").named("weights");
  return {{.name = "softmax",
           .pattern = of<Div>(powers, of<ReduceSum>("powers").named("total")),
           .when =
               [](const Match& m) {
                 return reduces_rows<ReduceMax>(m, "peak") && reduces_rows<ReduceSum>(m, "total") &&
                        keeps_rows(m);
               },
           .replace = [](const Match& m) { return replacement(m, Softmax{}, {m["x"]}); }},
          // PyTorch's way to give 0 where all of a row is masked.
          {.name = "softmax-without-nan",
           .pattern = of<Where>(of<ops::Formula>("weights").named("test"), "zero", weights),
           .when =
               [](const Match& m) {
                 return number(m["zero"]) == 0 && keeps_rows(m) &&
                        m.op<ops::Formula>("test").code ==
                            write_formula(is_nan(Traced::input(0, DType::f32))).code;
               },
           .replace =
               [](const Match& m) {
                 Softmax op = m.op<Softmax>("weights");
                 op.zero_nan = true;
                 return replacement(m, op, {m["x"]});
               }}};
}

std::vector<Rule> normalisation_rules() {
  const Pattern norm = of<LayerNorm>("x", "scale", "bias").named("norm");
  const Pattern centred = of<Sub>("x", of<ReduceMean>("x").named("mean"));
  std::vector<Rule> rules{
      {.name = "norm-takes-centring",
       .pattern = of<LayerNorm>(centred, "scale", "bias").named("norm"),
       .when =
           [](const Match& m) {
             return !m.op<LayerNorm>("norm").centre && reduces_rows<ReduceMean>(m, "mean") &&
                    normalises_rows(m);
           },
       .replace =
           [](const Match& m) {
             return replacement(m, LayerNorm{m.op<LayerNorm>("norm").epsilon},
                                {m["x"], m["scale"], m["bias"]});
           }},
      {.name = "norm-takes-scale",
       .pattern = of<Mul>(norm, "given"),
       .when = [](const Match& m) { return !m["scale"] && can_take_columns(m); },
       .replace =
           [](const Match& m) {
             return replacement(m, m.op<LayerNorm>("norm"), {m["x"], given_columns(m)});
           }},
      {.name = "norm-takes-bias",
       .pattern = of<Add>(norm, "given"),
       .when = can_take_columns,
       .replace = [](const Match& m) {
         return replacement(m, m.op<LayerNorm>("norm"), {m["x"], m["scale"], given_columns(m)});
       }}};
  add_root_mean_square(rules, of<Mul>("x", "x"));
  add_root_mean_square(rules, of<Pow>("x", "exponent"));
  return rules;
}

}  // namespace tenon::detail::raising
