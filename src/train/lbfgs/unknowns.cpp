#include "train/lbfgs/unknowns.hpp"

#include "op/attributes.hpp"

namespace tenon::detail {
namespace {

DType in_double(DType dtype) { return is_complex(dtype) ? DType::c128 : DType::f64; }

std::span<double> numbers_in(const Tensor& wide) {
  return {reinterpret_cast<double*>(wide.data()), wide.byte_size() / sizeof(double)};
}

}  // namespace

Unknowns::Unknowns(const NamedTensors& variables,
                   const std::map<std::string, LbfgsOptions::Bounds>& bounds) {
  for (const auto& [name, range] : bounds) {
    const auto found = variables.find(name);
    require(found != variables.end(), in_quotes(name), " has bounds, but is not being fitted");
    require(!is_complex(found->second.dtype()), in_quotes(name),
            " is complex, and so has no bounds");
    require(range.low <= range.high, "nothing lies within the bounds of ", in_quotes(name), ", ",
            range.low, " and ", range.high);
  }
  for (const auto& [name, value] : variables) {
    const DType part = real_type(value.dtype());
    require(value && is_float(part), in_quotes(name), " must be a real or complex tensor");
    types_.push_back({name, value.type()});
    if (part != DType::f64) epsilon_ = std::numeric_limits<float>::epsilon();
    if (bounds.empty()) continue;
    const auto own = bounds.find(name);
    bounds_.insert(bounds_.end(), value.byte_size() / size_of(part),
                   own != bounds.end() ? own->second : LbfgsOptions::Bounds{});
  }
}

std::vector<double> Unknowns::flattened(const NamedTensors& tensors) const {
  std::vector<double> numbers;
  for (const auto& [name, type] : types_) {
    const auto found = tensors.find(name);
    require(found != tensors.end() && found->second, "there is no gradient for ", in_quotes(name));
    require(type.shape.admits(found->second.shape()), "the gradient of ", in_quotes(name),
            " must have shape ", type.shape, ", got ", found->second.shape());
    const Tensor wide = found->second.cast(in_double(type.element()));
    const std::span<double> own = numbers_in(wide);
    numbers.insert(numbers.end(), own.begin(), own.end());
  }
  return numbers;
}

NamedTensors Unknowns::variables(std::span<const double> numbers) const {
  NamedTensors tensors;
  for (const auto& [name, type] : types_) {
    const Tensor wide = Tensor::uninitialised(in_double(type.element()), type.shape.sizes());
    const std::span<double> own = numbers_in(wide);
    std::ranges::copy(numbers.first(own.size()), own.begin());
    numbers = numbers.subspan(own.size());
    tensors[name] = wide.cast(type.element());
  }
  return tensors;
}

}  // namespace tenon::detail
