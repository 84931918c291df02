#include "runtime/preparing/likely_inputs.hpp"

#include <algorithm>
#include <cctype>

namespace tenon::detail {
namespace {

/// Fills in the open sizes: from `named` if it has them, and otherwise with distinct guesses.
/// Returns the names of those that it guessed, some of which may be empty.
std::vector<std::string> guess_sizes(Shape& shape,
                                     const std::map<std::string, std::int64_t>& named) {
  // Networks that halve an image again and again take its multiples.
  constexpr std::int64_t unit = 64;
  std::vector<std::string> guessed;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis].known()) continue;
    const std::string name(shape[axis].name());
    if (const auto found = named.find(name); found != named.end()) {
      shape[axis] = found->second;
    } else if (axis == 0 && starts_with_batch(shape)) {
      shape[axis] = 1;
    } else {
      const auto namesake = name.empty() ? guessed.end() : std::ranges::find(guessed, name);
      shape[axis] = unit * (namesake - guessed.begin() + 1);
      if (namesake == guessed.end()) guessed.push_back(name);
    }
  }
  return guessed;
}

}  // namespace

bool starts_with_batch(const Shape& shape) {
  constexpr std::string_view words[]{"frame", "len", "seq", "step", "time", "token"};
  if (shape.rank() < 2 || shape[0].known()) return false;
  std::string name(shape[0].name());
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  return std::ranges::none_of(
      words, [&](std::string_view word) { return name.find(word) != std::string::npos; });
}

std::optional<std::vector<Tensor>> likely_inputs(
    const std::vector<NamedType>& inputs, const std::map<std::string, std::int64_t>& bounds) {
  std::map<std::string, std::int64_t> named = bounds;
  for (const auto& [name, type] : inputs) {
    if (!type.dtype || !type.shape.has_rank()) return std::nullopt;
    if (starts_with_batch(type.shape)) named.emplace(type.shape[0].name(), 1);
  }
  named.erase("");

  std::vector<Tensor> tensors;
  std::vector<std::string> guessed;
  for (const auto& [name, type] : inputs) {
    Shape shape = type.shape;
    const std::vector<std::string> own = guess_sizes(shape, named);
    if (guessed.empty()) guessed = own;
    if (!own.empty() && own != guessed) return std::nullopt;
    tensors.push_back(Tensor::borrow(type.element(), shape.sizes(), nullptr));
  }
  return tensors;
}

}  // namespace tenon::detail
