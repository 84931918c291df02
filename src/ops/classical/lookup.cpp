#include <bit>
#include <cmath>

#include <boost/unordered/unordered_flat_map.hpp>

#include <tenon/ops/classical/models.hpp>

namespace tenon {
namespace detail {

class KeyTable {
 public:
  explicit KeyTable(const Tensor& keys) : count_(keys.size()) {
    positions_.reserve(count_);
    with_elements({keys.data(), &keys.shape(), keys.dtype()}, [&](auto elements) {
      for (std::int64_t i = 0; i < count_; ++i) positions_[bits_of(elements[i])] = i;
    });
  }

  void find(const RawTensor& x, std::int64_t* y, bool must_find) const {
    with_elements(x, [&](auto elements) {
      for (const auto element : elements) {
        const auto found = positions_.find(bits_of(element));
        require(!must_find || found != positions_.end(), element, " is not a known category");
        *y++ = found != positions_.end() ? found->second : count_;
      }
    });
  }

 private:
  static std::int64_t bits_of(std::int64_t x) { return x; }
  /// All NaNs are alike, and adding 0 turns -0 into 0.
  static std::int64_t bits_of(double x) {
    return std::isnan(x) ? -1 : std::bit_cast<std::int64_t>(x + 0.0);
  }

  template <class Use>
  static void with_elements(const RawTensor& x, const Use& use) {
    const auto size = static_cast<std::size_t>(product(*x.shape));
    if (x.dtype == DType::i64) use(std::span(static_cast<const std::int64_t*>(x.data), size));
    if (x.dtype == DType::f32) use(std::span(static_cast<const float*>(x.data), size));
    if (x.dtype == DType::f64) use(std::span(static_cast<const double*>(x.data), size));
  }

  boost::unordered_flat_map<std::int64_t, std::int64_t> positions_;
  std::int64_t count_;
};

}  // namespace detail

template detail::Records detail::records(decltype(ops::classical)&);

namespace ops {

void Lookup::infer(Inference& types) const {
  require(static_cast<bool>(keys), "it has no keys");
  types.refine_input_type(0, {keys.dtype()});
}

AxisMap Lookup::axis_map(const Ports& ports) const {
  AxisMap map;
  map.inputs = map.outputs = {map.add(AxisRole::mapped, ports.input(0).rank())};
  return map;
}

void Lookup::compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                         std::span<const detail::RawTensor> outputs) {
  const auto& op = detail::self<Lookup>(self);
  op.table.get(op.keys).find(inputs[0], static_cast<std::int64_t*>(outputs[0].data), op.must_find);
}

}  // namespace ops
}  // namespace tenon
