#include <tenon/ops/structural.hpp>

namespace tenon {
namespace {

AnyValue transposed(AnyValue x, const Layout& from, const Layout& to) {
  const Permutation order = Permutation::between(from, to);
  return order.is_identity() ? x : x.graph().add(ops::Transpose{order.axes(from.rank())}, x);
}

/// The axes of `plain`, each followed by its block if `blocked` has one.
Layout with_adjacent_blocks(const Layout& plain, const Layout& blocked) {
  std::vector<Layout::Axis> axes;
  for (const Layout::Axis& axis : plain) {
    axes.push_back(axis);
    if (const std::int64_t block = blocked.block(axis.letter); block > 0)
      axes.push_back({axis.letter, block});
  }
  return Layout(axes);
}

AnyValue join_blocks(AnyValue x, const Layout& from) {
  const Layout plain = from.without_blocks();
  if (plain == from) return x;
  Ints sizes;
  for (const Layout::Axis& axis : plain) {
    const std::int64_t block = std::max<std::int64_t>(from.block(axis.letter), 1);
    sizes.push_back(detail::checked_multiply(x.shape()[from.find(axis.letter)].size(), block));
  }
  return x.graph().add(ops::Reshape{sizes}, transposed(x, from, with_adjacent_blocks(plain, from)));
}

}  // namespace

PortLayouts Reorder::layouts(const Ports& /*ports*/, std::span<const Layout> /*previous*/) const {
  return {{Layout(from)}, {Layout(to)}};
}

AnyValue Reorder::compose(AnyValue x) const {
  const Layout source(from);
  const Layout target(to);
  require(x.shape().rank() == source.rank(), "layout ", source, " does not suit ", x.shape());
  for (int i = 0; i < source.rank(); ++i) {
    require(source[i].block == 0 || x.shape()[i].admits(source[i].block), "layout ", source,
            " does not suit ", x.shape());
  }
  const Layout plain = source.without_blocks();
  x = join_blocks(x, source);
  if (target == Layout("NC") && plain.rank() > 2 && plain[0].letter == 'N') {
    return x.graph().add(ops::Reshape{{0, -1}, true}, x);
  }
  require(source.is_convertible_to(target), "layout ", source, " cannot be reordered to ", target);

  const Layout cut = with_adjacent_blocks(plain, target);
  if (cut == plain) return transposed(x, plain, target);
  Ints sizes;
  for (const auto [letter, block] : cut) {
    const std::int64_t size = x.shape()[plain.find(letter)].size();
    const std::int64_t divisor = std::max<std::int64_t>(target.block(letter), 1);
    require(size % divisor == 0, "an axis of size ", size, " does not form blocks of ", divisor);
    sizes.push_back(block > 0 ? block : size / divisor);
  }
  return transposed(x.graph().add(ops::Reshape{sizes}, x), cut, target);
}

}  // namespace tenon
