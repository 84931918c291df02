#include <tenon/ops/numerics/special.hpp>

namespace tenon {

template detail::Records detail::records(decltype(ops::special)&);

AnyValue detail::evaluate_special(SpecialFunction f, const AnyValue& x) {
  using Kind = SpecialFunction::Kind;
  Graph& g = x.graph();
  switch (f.kind) {
    case Kind::lgamma: return g.add(ops::LogGamma{}, x);
    case Kind::polygamma: return g.add(ops::Polygamma{f.order}, x);
    case Kind::erfc: return g.add(ops::Erfc{}, x);
    case Kind::erfinv: return g.add(ops::ErfInv{}, x);
    case Kind::j: return g.add(ops::BesselJ{f.order}, x);
    case Kind::y: return g.add(ops::BesselY{f.order}, x);
    case Kind::i:
    case Kind::ie: return g.add(ops::BesselI{f.order, f.kind == Kind::ie}, x);
    default: return g.add(ops::BesselK{f.order, f.kind == Kind::ke}, x);
  }
}

}  // namespace tenon
