#include "io/plan/examples.hpp"

#include "runtime/preparing/likely_inputs.hpp"

namespace tenon::detail::saved {
namespace {

struct Guess {
  std::int64_t batch;
  std::int64_t past;
  /// The other open sizes are `first`, `first + step` and so on.
  std::int64_t first;
  std::int64_t step;
  /// Whether that count goes on from one input to the next.
  bool differs_by_input;
};

bool is_past(const NamedType& input) { return input.name.starts_with("past"); }

std::vector<Ints> shapes_for(const std::vector<NamedType>& inputs,
                             const std::map<std::string, std::int64_t>& bounds,
                             const Guess& guess) {
  const bool is_decoder = std::ranges::any_of(inputs, is_past);
  std::map<std::string_view, std::int64_t> named;
  std::vector<Ints> shapes;
  std::int64_t count = 0;
  for (const NamedType& input : inputs) {
    const Shape& shape = input.type.shape;
    const auto fresh_size = [&](int axis) {
      if (axis == 0 && starts_with_batch(shape)) return guess.batch;
      if (is_past(input)) return guess.past;
      // A decoder's mask covers both the past and the new tokens.
      if (is_decoder && input.name.ends_with("attention_mask")) return guess.past + guess.first;
      return guess.first + guess.step * count++;
    };
    if (!guess.differs_by_input) count = 0;
    Ints& sizes = shapes.emplace_back();
    for (int axis = 0; axis < shape.rank(); ++axis) {
      const std::string_view name = shape[axis].name();
      std::int64_t size = shape[axis].known()    ? shape[axis].size()
                          : named.contains(name) ? named[name]
                                                 : fresh_size(axis);
      if (const auto bound = bounds.find(std::string(name)); bound != bounds.end())
        size = std::min(size, bound->second);
      if (!name.empty()) named[name] = size;
      sizes.push_back(size);
    }
  }
  return shapes;
}

}  // namespace

std::vector<std::vector<Ints>> likely_examples(const std::vector<NamedType>& inputs,
                                               const std::map<std::string, std::int64_t>& bounds) {
  std::vector<std::vector<Ints>> examples;
  if (!std::ranges::all_of(inputs,
                           [](const NamedType& each) { return each.type.shape.has_rank(); }))
    return examples;
  // Networks that halve an image again and again take multiples of 64.
  constexpr std::pair<int, int> series[] = {{64, 64}, {256, 64}, {256, 0},
                                            {67, 34}, {7, 2},    {1, 0}};
  for (const std::int64_t batch : {1, 3}) {
    for (const std::int64_t past : {5, 0}) {
      for (const auto& [first, step] : series) {
        for (const bool differs : {false, true}) {
          std::vector<Ints> shapes =
              shapes_for(inputs, bounds, {batch, past, first, step, differs});
          if (std::ranges::count(examples, shapes) == 0) examples.push_back(std::move(shapes));
        }
      }
    }
  }
  return examples;
}

}  // namespace tenon::detail::saved
