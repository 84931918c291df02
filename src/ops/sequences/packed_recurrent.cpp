/// A recurrent layer stays whole until a plan has sizes for it, so a program with open sizes has no
/// products yet whose weights it could pack. It keeps this form of the layer instead.

#include <boost/hana/concat.hpp>

#include "ops/sequences/recurrent_layer.hpp"

namespace tenon {
namespace detail {
namespace {

/// Each plan expands it, so none holds it. It has the name that a model's user knows.
struct PackedRecurrent : ops::Recurrent {
  static constexpr auto sig = signature(
      {.name = "Recurrent",
       .inputs = {"x: f32[steps, batch, features]", "bias?: f32[directions, 2, rows]",
                  "state?: f32[directions, batch, units]", "memory?: f32[directions, batch, units]",
                  "lengths?: i32[batch]", "peepholes?: f32[directions, 3, units]",
                  "matrices...: f32 // Those of each direction's `DirectionWeights`, in order."},
       .outputs = {"y: f32[steps, batch, width]", "last...: f32[directions, batch, units]"}});
  std::int64_t features = 0;
  std::int64_t units = 0;
  static constexpr auto attrs =
      boost::hana::concat(Recurrent::attrs, fields(field("features", &PackedRecurrent::features),
                                                   field("units", &PackedRecurrent::units)));

  void infer(Inference& types) const {
    const int directions = direction_count(*this);
    types.refine_input(0, {{}, {}, features});
    types.refine_output(0, {{}, {}, directions * units});
    for (int i = 1; i < types.output_count(); ++i) types.refine_output(i, {directions, {}, units});
  }

  std::vector<AnyValue> compose(AnyValue x, AnyValue bias, AnyValue state, AnyValue memory,
                                AnyValue lengths, AnyValue peepholes,
                                const std::vector<AnyValue>& matrices) const {
    const auto weights_of = [&](int d) -> DirectionWeights {
      const auto own = std::span(matrices).subspan(d * matrices.size() / direction_count(*this));
      const std::int64_t rows = gate_count(cell) * units;
      const Projection input{own[0], PackedMatMul{features, rows}};
      if (!resets_first(*this)) return {input, {{own[1], PackedMatMul{units, rows}}}};
      return {input,
              {{own[1], PackedMatMul{units, 2 * units}}, {own[2], PackedMatMul{units, units}}}};
    };
    return add_recurrent_layer(*this, units, {x, bias, state, memory, lengths, peepholes},
                               weights_of);
  }
};

}  // namespace
}  // namespace detail

Op ops::Recurrent::for_packed_weights(const Ints& sides) {
  return detail::PackedRecurrent{{}, sides[0], sides[1]};
}

}  // namespace tenon
