#include "kit/samples.hpp"

#include <functional>
#include <set>

#include <tenon/op/parse_signature.hpp>

namespace tenon::detail::kit {
namespace {

using enum Candidate::Kind;

/// This size fills whole SIMD vectors of every width, and leaves a tail.
constexpr std::int64_t with_tail = 35;

/// One way to fill in what a signature leaves open.
struct Recipe {
  /// Gives the size of the named dimension that appears at this place among `count` of them.
  std::function<std::int64_t(int place, int count)> size;
  /// What `...` stands for.
  Ints leading;
  /// The shapes of the ports that declare none, used in turn.
  std::vector<Ints> undeclared;
  int variadic = 2;
  bool optionals = true;
};

std::int64_t distinct(int place, int /*count*/) { return std::array{5, 3, 4, 2}[place % 4]; }

std::vector<std::string_view> dimension_names(const Signature& sig) {
  std::vector<std::string_view> names;
  for (const Port& port : sig.inputs) {
    for (const auto& axis : parse_shape(port.dims).axes) {
      if (axis.name.empty() || std::ranges::count(names, axis.name) > 0) continue;
      names.push_back(axis.name);
    }
  }
  return names;
}

int input_count(const Op& op, const Recipe& recipe) {
  const Signature& sig = op.sig();
  if (sig.has_variadic_input()) {
    return op.input_count().value_or(sig.inputs.size() - 1 + recipe.variadic);
  }
  return op.input_count().value_or(recipe.optionals ? sig.inputs.size() : sig.required_inputs());
}

Sample sample_from(const Op& op, const Recipe& recipe) {
  const std::vector<std::string_view> names = dimension_names(op.sig());
  const auto size_of_axis = [&](const DeclaredShape::Axis& axis) {
    if (axis.name.empty()) return axis.offset;
    const auto place = std::ranges::find(names, axis.name) - names.begin();
    const std::int64_t named = recipe.size(static_cast<int>(place), static_cast<int>(names.size()));
    return std::max<std::int64_t>(axis.scale * named + axis.offset, 0);
  };
  Sample sample;
  for (int i = 0; i < input_count(op, recipe); ++i) {
    const DeclaredShape declared = parse_shape(op.sig().input(i).dims);
    Ints shape = declared.has_ellipsis ? recipe.leading : Ints();
    for (const auto& axis : declared.axes) shape.push_back(size_of_axis(axis));
    sample.emplace_back(declared.valid ? shape : recipe.undeclared[i % recipe.undeclared.size()]);
  }
  return sample;
}

std::vector<Candidate> from_signature(const Op& op) {
  const auto last_is = [](std::int64_t size) {
    return [size](int place, int count) { return place + 1 == count ? size : 3; };
  };
  const auto first_is = [](std::int64_t size) {
    return [size](int place, int /*count*/) { return place == 0 ? size : 3; };
  };
  const auto ones = [](int /*place*/, int /*count*/) { return 1; };
  return {{sample_from(op, {distinct, {2, 3, 4}, {{2, 3, 4, 5}}, 3})},
          {sample_from(op, {last_is(with_tail), {17}, {{17, with_tail}}})},
          {sample_from(op, {first_is(with_tail), {with_tail}, {{2, 1, 5}, {3, 1}, {5}}, 2, false})},
          {sample_from(op, {ones, {}, {Ints()}, 1}), tiny},
          {sample_from(op, {first_is(0), {2, 0}, {{2, 0, 3}}})},
          {sample_from(op, {last_is(0), {2}, {{3, 0}}})}};
}

/// Replaces the size `from` by `to` in each input that has no values of its own.
Sample resized(Sample sample, std::int64_t from, std::int64_t to) {
  for (SampleInput& input : sample) {
    if (!input.values) std::ranges::replace(input.shape, from, to);
  }
  return sample;
}

std::vector<Candidate> with_variants(const std::vector<Sample>& samples) {
  std::vector<Candidate> all;
  for (const Sample& sample : samples) all.push_back({sample, given});
  for (const Sample& sample : samples) {
    if (sample.empty() || sample[0].shape.empty()) continue;
    const Ints& shape = sample[0].shape;
    all.push_back({resized(sample, shape.back(), with_tail)});
    all.push_back({resized(sample, shape.back(), 1), tiny});
    all.push_back({resized(sample, shape[0], 0)});
  }
  return all;
}

}  // namespace

std::vector<Candidate> candidates(const Op& op, const std::vector<Sample>& given) {
  std::vector<Candidate> all = given.empty() ? from_signature(op) : with_variants(given);
  std::set<std::string> seen;
  std::erase_if(all, [&](const Candidate& each) {
    const auto shape = [](const SampleInput& input) { return input.shape; };
    return !seen.insert(join(each.inputs, "", shape)).second && each.kind != Candidate::Kind::given;
  });
  return all;
}

Sample uniform_sample(const Op& op, std::int64_t size, const Ints& undeclared) {
  return sample_from(
      op, {[size](int /*place*/, int /*count*/) { return size; }, {size, size}, {undeclared}});
}

}  // namespace tenon::detail::kit
