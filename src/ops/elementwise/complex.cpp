#include <tenon/graph/rule.hpp>
#include <tenon/ops/complex.hpp>

#include "op/derived_inference.hpp"

namespace tenon {

template detail::Records detail::records(decltype(ops::complex)&);

namespace ops {
namespace {

void infer_part(Inference& types) {
  types.same_shape(0, 0);
  types.refine_output_type(0, {detail::real_type(types.input_type(0).element())});
}

}  // namespace

void MakeComplex::infer(Inference& types) const {
  detail::infer_broadcast(types);
  const bool is_single = types.input_type(0).element() == DType::f32;
  types.refine_output_type(0, {is_single ? DType::c64 : DType::c128});
}

void Real::infer(Inference& types) const { infer_part(types); }
void Imag::infer(Inference& types) const { infer_part(types); }
void SquaredMagnitude::infer(Inference& types) const { infer_part(types); }

std::vector<Rule> Conj::rules() {
  const auto unchanged = [](const Match& m) { return m["z"]; };
  return {{.name = "drop-conjugate-of-real",
           .pattern = Pattern::of<Conj>("z"),
           .when = [](const Match& m) { return !is_complex(m["z"].dtype()); },
           .replace = unchanged},
          {.name = "cancel-conjugates",
           .pattern = Pattern::of<Conj>(Pattern::of<Conj>("z").shared()),
           .replace = unchanged}};
}

}  // namespace ops
}  // namespace tenon
