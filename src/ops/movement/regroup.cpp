#include <algorithm>

#include <tenon/ops/shaping.hpp>

namespace tenon::ops {
namespace {

enum Code : std::int8_t { copy = 0, remainder = -1, copy_rest = -2, merge = -3, split = -4 };

Shape reversed(const Shape& shape) {
  if (!shape.has_rank()) return shape;
  return Shape(
      std::vector(std::reverse_iterator(shape.end()), std::reverse_iterator(shape.begin())));
}

Shape split_axis(const Dim& whole, std::int64_t outer, std::int64_t inner) {
  const std::int64_t given = std::max(outer, inner);
  const std::int64_t other = std::min(outer, inner);
  require(given > 0 && (other > 0 || other == remainder), "an axis cannot be split into ", outer,
          " and ", inner);
  Dim rest = other > 0 ? Dim(other) : Dim();
  if (whole.known()) {
    require(whole.size() % given == 0 && rest.admits(whole.size() / given), "an axis of size ",
            whole, " cannot be split into ", outer, " and ", inner);
    rest = whole.size() / given;
  }
  return outer == given ? Shape{given, rest} : Shape{rest, given};
}

/// Gives the one unknown size of `shape`, if there is just one, what `other` has left for it.
Shape completed(Shape shape, const Shape& other) {
  const auto is_unknown = [](const Dim& dim) { return !dim.known(); };
  if (!other.is_static() || std::ranges::count_if(shape, is_unknown) != 1) return shape;
  Dim& dim = shape[std::ranges::find_if(shape, is_unknown) - shape.begin()];
  dim = 1;
  const std::int64_t given = shape.element_count();
  dim = given > 0 ? Dim(other.element_count() / given) : Dim();
  return shape;
}

Shape decoded(const Ints& codes, const Shape& x) {
  Shape y;
  int next = 0;
  for (int i = 0; i < codes.size(); ++i) {
    if (codes[i] == copy_rest) {
      while (next < x.rank()) y.push_back(x[next++]);
    } else if (codes[i] == merge) {
      const Shape pair = x.slice(next, next + 2);
      y.push_back(pair.is_static() ? Dim(pair.element_count()) : Dim());
      next += 2;
    } else if (codes[i] == split) {
      require(i + 2 < codes.size(), "-4 must be followed by two sizes");
      y = y + split_axis(x[next++], codes[i + 1], codes[i + 2]);
      i += 2;
    } else {
      y.push_back(codes[i] == copy ? x[next] : codes[i] == remainder ? Dim() : Dim(codes[i]));
      ++next;
    }
  }
  return y;
}

}  // namespace

void Regroup::infer(Inference& types) const {
  Ints ordered = codes;
  if (reverse) std::ranges::reverse(ordered);
  const Shape x = types.input(0);
  const Shape y = reverse ? reversed(decoded(ordered, reversed(x))) : decoded(ordered, x);
  types.refine_output(0, completed(y, x));
  types.refine_input(0, completed(x, types.output(0)));
  require(types.input(0).element_count() == types.output(0).element_count(), "cannot regroup ", x,
          " by ", codes);
}

}  // namespace tenon::ops
