#include <bit>
#include <cmath>
#include <numeric>

#include <boost/unordered/unordered_flat_map.hpp>

#include <tenon/op/workspace.hpp>
#include <tenon/ops/classical/models.hpp>

#include "op/attributes.hpp"
#include "ops/values/string_access.hpp"

namespace tenon {
namespace detail {

/// A hash table from keys to their positions.
class KeyTable {
 public:
  explicit KeyTable(const ops::FindKeys& op) : count_(op.keys.size()) {
    require(static_cast<bool>(op.keys), "it has no keys");
    require(!op.key_characters ||
                (op.keys.dtype() == DType::i64 && op.key_characters.dtype() == DType::u8),
            "its keys are not strings, but they have characters");
    with_elements(raw(op.keys), characters_of(op), [&](const auto& keys) {
      for (std::int64_t i = 0; i < count_; ++i) {
        const auto key = hashable(keys[i]);
        if (i == 0) table_for(*this, key).reserve(count_);
        table_for(*this, key)[key] = i;
      }
    });
  }

  bool has_repeats() const { return std::cmp_less(numbers_.size() + strings_.size(), count_); }

  /// They have no shape if the keys are numbers.
  static RawTensor characters_of(const ops::FindKeys& op) {
    return op.key_characters ? raw(op.key_characters) : RawTensor{};
  }

  void find(const RawTensor& x, const RawTensor& characters, std::span<std::int64_t> y,
            bool must_find, Workspace& workspace) const {
    with_elements(x, characters, [&](const auto& elements) {
      const auto find_one = [&](std::int64_t i) {
        const auto key = hashable(elements[i]);
        const auto& table = table_for(*this, key);
        const auto found = table.find(key);
        y[i] = found != table.end() ? found->second : count_;
        if (must_find && y[i] == count_) fail(shown(elements[i]), " is not a known category");
      };
      workspace.parallel_for(std::ssize(y), find_one, 2048);
    });
  }

 private:
  template <class Use>
  static void with_elements(const RawTensor& x, const RawTensor& characters, const Use& use) {
    if (characters.shape != nullptr) return use(StringReader(x, characters));
    if (x.dtype == DType::i64) use(static_cast<const std::int64_t*>(x.data));
    if (x.dtype == DType::f32) use(static_cast<const float*>(x.data));
    if (x.dtype == DType::f64) use(static_cast<const double*>(x.data));
  }

  static std::string_view hashable(std::string_view x) { return x; }
  static std::int64_t hashable(std::int64_t x) { return x; }
  /// All NaNs are alike, and adding 0 turns -0 into 0.
  static std::int64_t hashable(double x) {
    return std::isnan(x) ? -1 : std::bit_cast<std::int64_t>(x + 0.0);
  }

  static std::string shown(std::string_view x) { return in_quotes(x.substr(0, 40)); }
  static std::string shown(Number auto x) { return concat(x); }

  template <class Self>
  static auto table_for(Self& self, std::int64_t /*key*/) -> decltype((self.numbers_)) {
    return self.numbers_;
  }
  template <class Self>
  static auto table_for(Self& self, std::string_view /*key*/) -> decltype((self.strings_)) {
    return self.strings_;
  }

  boost::unordered_flat_map<std::int64_t, std::int64_t> numbers_;
  /// These are views of the operator's characters.
  boost::unordered_flat_map<std::string_view, std::int64_t, std::hash<std::string_view>> strings_;
  std::int64_t count_;
};

}  // namespace detail

template detail::Records detail::records(decltype(ops::classical)&);

namespace ops {

Tensor FindKeys::own_positions() const {
  const Tensor positions = Tensor::uninitialised(DType::i64, {keys.size()});
  const std::span all = positions.values<std::int64_t>();
  std::iota(all.begin(), all.end(), 0);
  if (table.get(*this).has_repeats()) {
    Workspace alone;
    table.get(*this).find(detail::raw(keys), detail::KeyTable::characters_of(*this), all, false,
                          alone);
  }
  return positions;
}

void FindKeys::infer(Inference& types) const {
  table.get(*this);
  require(types.has_input(1) == static_cast<bool>(key_characters),
          "only one of its input and its keys are strings");
  types.refine_input_type(0, {keys.dtype()});
}

void FindKeys::compute_raw(const void* self, detail::RawTensors inputs, detail::RawTensors outputs,
                           Workspace& workspace) {
  const auto& op = detail::self<FindKeys>(self);
  op.table.get(op).find(inputs[0], op.key_characters ? inputs[1] : detail::RawTensor{},
                        detail::elements_as<std::int64_t>(outputs[0]), op.must_find, workspace);
}

}  // namespace ops
}  // namespace tenon
