/// The records of the families that have nothing else to compile.

#include <tenon/ops/activation.hpp>
#include <tenon/ops/arithmetic.hpp>
#include <tenon/ops/logic.hpp>

namespace tenon {

template detail::Records detail::records(decltype(ops::activation)&);
template detail::Records detail::records(decltype(ops::arithmetic)&);
template detail::Records detail::records(decltype(ops::logic)&);

}  // namespace tenon
