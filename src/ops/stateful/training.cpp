#include <map>

#include <tenon/ops/training.hpp>

#include "op/lowering.hpp"
#include "op/map_call.hpp"

namespace tenon {

template detail::Records detail::records(decltype(ops::training)&);

namespace ops {
namespace {

using detail::Operand;
using detail::Traced;

/// Applies `f` to the real parts of its arguments, and to the imaginary ones if there are any.
template <class F, class... Parts>
Traced by_parts(const F& f, const Traced& first, const Parts&... rest) {
  const Traced re = f(first.real(), rest.real()...);
  return first.is_complex() ? Traced::complex(re, f(first.imag(), rest.imag()...)) : re;
}

/// The operands of an update, and all its writes as one call.
class Update {
 public:
  Update(detail::Lowering& node, int skip_port) : node_(node), skip_port_(skip_port) {}

  Traced read(const Operand& operand) {
    operands_.push_back(operand);
    return Traced::input(static_cast<int>(operands_.size()) - 1, operand.dtype);
  }
  Traced read(int port) {
    if (!ports_.contains(port)) ports_[port] = read(node_.input(port));
    return ports_[port];
  }
  /// A scalar, computed once and rounded to the precision of the weight.
  Traced once(const Traced& value) {
    const Operand scalar =
        node_.temporary(detail::compute_type(detail::real_type(node_.input(0).dtype)), {});
    node_.map(value, operands_, scalar);
    return read(scalar);
  }
  void write(int port, Traced value) {
    if (node_.has_input(skip_port_)) value = math::where(read(skip_port_), read(port), value);
    stores_.push_back({value, node_.input(port)});
  }
  void finish() {
    if (node_.input(0).size() > 0) node_.emit(detail::map_call(stores_, operands_));
  }

 private:
  detail::Lowering& node_;
  int skip_port_;
  std::map<int, Traced> ports_;
  std::vector<Operand> operands_;
  std::vector<detail::Store> stores_;
};

}  // namespace

void SgdUpdate::lower(detail::Lowering& node) const {
  require(node.has_input(3) || momentum == 0, "momentum needs a velocity");
  Update update(node, 4);
  const Traced weight = update.read(0);
  Traced descent = update.read(1);
  if (weight_decay != 0) descent += weight_decay * weight;
  if (node.has_input(3)) {
    const Traced velocity = momentum * update.read(3) + descent;
    update.write(3, velocity);
    descent = nesterov ? descent + momentum * velocity : velocity;
  }
  update.write(0, weight - update.once(update.read(2)) * descent);
  update.finish();
}

void AdamUpdate::lower(detail::Lowering& node) const {
  require(is_complex(node.input(0).dtype) == is_complex(node.input(4).dtype),
          "the moments must be complex if, and only if, the weight is");
  Update update(node, 6);
  const Traced gradient = update.read(1);
  const Traced rate = update.read(2);
  const Traced steps = (update.read(3) + 1).cast(DType::f64);
  // The moments start at 0, and these undo that bias.
  const Traced stride = update.once(rate / (1 - math::pow(beta1, steps)));
  const Traced correction = update.once(1 / math::sqrt(1 - math::pow(beta2, steps)));

  const Traced mean = beta1 * update.read(4) + (1 - beta1) * gradient;
  const Traced square =
      beta2 * update.read(5) + (1 - beta2) * by_parts(std::multiplies{}, gradient, gradient);
  const auto normalised = [&](const Traced& m, const Traced& v) {
    return m / (math::sqrt(v) * correction + epsilon);
  };
  Traced weight = update.read(0);
  if (weight_decay != 0) weight *= update.once(1 - rate * weight_decay);
  update.write(0, weight - stride * by_parts(normalised, mean, square));
  update.write(4, mean);
  update.write(5, square);
  update.finish();
}

}  // namespace ops
}  // namespace tenon
