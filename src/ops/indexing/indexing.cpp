/// Each gather and scatter sees x as a table, and turns its indices into the numbers of rows.

#include <tenon/ops/indexing.hpp>
#include <tenon/ops/operators.hpp>

#include "ops/elementwise/formula.hpp"
#include "ops/movement/movement.hpp"

namespace tenon {

template detail::Records detail::records(decltype(ops::indexing)&);

namespace ops {
namespace {

using detail::cast;
using detail::formula;
using detail::part_of;
using detail::positions_along;
using detail::reshape;
using detail::Traced;

/// The distance between two positions of an axis, in elements.
Size stride_of(const Shape& shape, int axis) {
  return shape.slice(axis + 1, shape.rank()).volume();
}

/// The offset of each index along an axis of `shape`. Looking that up checks the index.
AnyValue offsets_of(const AnyValue& indices, const Shape& shape, int axis) {
  Graph& g = indices.graph();
  return g.add(Gather{}, detail::counting(g, {shape[axis]}, stride_of(shape, axis)), indices);
}

/// Where in all of x each index along one axis points.
AnyValue element_numbers(const Shape& x, const AnyValue& indices, std::int64_t axis) {
  const Shape& shape = indices.shape();
  require(shape.rank() == x.rank(), "the indices must have the rank of x");
  const int along = x.axis(axis);
  AnyValue numbers = offsets_of(indices, x, along);
  for (int i = 0; i < shape.rank(); ++i) {
    if (i == along) continue;
    const std::optional<bool> fits = is_at_least(x[i].extent(), shape[i].extent());
    require(fits.value_or(true), "axis ", i, " of the indices is longer than that of x");
    AnyValue offsets = positions_along(indices.graph(), shape, i, fits ? stride_of(x, i) : 1);
    // Only a run can check it.
    if (!fits) offsets = offsets_of(offsets, x, i);
    numbers = formula(std::plus{}, numbers, offsets);
  }
  return numbers;
}

/// The rows that GatherND and ScatterND select.
struct Selection {
  /// How many leading axes of x the rows run through.
  int axes;
  Shape shape;

  Selection(const Shape& x, const Shape& indices, int batch_dims)
      : axes(batch_dims +
             static_cast<int>(std::min<std::int64_t>(indices[-1].size(), max_rank + 1))) {
    require(batch_dims < indices.rank() &&
                x.slice(0, std::min(batch_dims, x.rank())).admits(indices.slice(0, batch_dims)),
            "x and the indices must share their first ", batch_dims, " axes");
    require(axes <= x.rank(), "x has too few axes for positions of ", indices[-1], " indices");
    shape = indices.slice(0, indices.rank() - 1) + x.slice(axes, x.rank());
  }

  AnyValue table(const AnyValue& x) const { return reshape(x, x.shape().merged({axes})); }

  AnyValue rows(const Shape& x, const AnyValue& indices, int batch_dims) const {
    const Shape by_batch = indices.shape().merged({batch_dims, indices.shape().rank() - 1});
    const AnyValue tuples = reshape(indices, by_batch);
    const Shape selected = x.slice(0, axes);
    AnyValue numbers =
        positions_along(indices.graph(), by_batch, 0, stride_of(selected, batch_dims - 1));
    for (int i = batch_dims; i < axes; ++i) {
      numbers = formula(std::plus{}, numbers,
                        offsets_of(part_of(tuples, 2, i - batch_dims, 1), selected, i));
    }
    const Shape all{by_batch[0], by_batch[1], 1};
    return reshape(detail::expand_to(numbers, all), {all.volume()});
  }
};

AnyValue scattered(const AnyValue& table, const AnyValue& updates, const AnyValue& rows,
                   ScatterReduction reduction) {
  Graph& g = table.graph();
  const Shape& shape = table.shape();
  const Size count = rows.shape().volume();
  const DType wide = detail::compute_type(table.dtype());
  const AnyValue x = cast(table, wide);
  const AnyValue news = cast(reshape(updates, {count, shape[1]}), wide);
  const AnyValue numbers = reshape(rows, {count});
  if (reduction != ScatterReduction::add && reduction != ScatterReduction::mean) {
    return cast(g.add(ScatterRows{reduction}, x, news, numbers), table.dtype());
  }

  const AnyValue sums =
      formula(std::plus{}, x, detail::ungather(news, numbers, 0, shape[0].extent()));
  if (reduction == ScatterReduction::add) return cast(sums, table.dtype());
  const auto mean = [&](Traced sum, Traced hits) {
    const Traced quotient = sum / (hits + 1);
    return is_float(wide) ? quotient
                          : math::where(quotient * (hits + 1) > sum, quotient - 1, quotient);
  };
  const AnyValue hits =
      detail::ungather(detail::full(g, {wide, {count, 1}}, 1), numbers, 0, shape[0].extent());
  return cast(formula(mean, sums, hits), table.dtype());
}

}  // namespace

AnyValue GatherElements::compose(AnyValue x, AnyValue indices) const {
  return x.graph().add(Gather{}, reshape(x, {x.shape().volume()}),
                       element_numbers(x.shape(), indices, axis));
}

AnyValue ScatterElements::compose(AnyValue x, AnyValue updates, AnyValue indices) const {
  require(updates.shape().admits(indices.shape()), "the updates must have the indices' shape");
  const AnyValue table = reshape(x, {x.shape().volume(), 1});
  return reshape(scattered(table, updates, element_numbers(x.shape(), indices, axis), reduction),
                 x.shape());
}

void GatherND::infer(Inference& types) const {
  types.refine_output(0, Selection(types.input(0), types.input(1), batch_dims).shape);
}

AnyValue GatherND::compose(AnyValue x, AnyValue indices) const {
  const Selection selection(x.shape(), indices.shape(), batch_dims);
  const AnyValue rows = selection.rows(x.shape(), indices, batch_dims);
  return reshape(x.graph().add(Gather{}, selection.table(x), rows), selection.shape);
}

AnyValue ScatterND::compose(AnyValue x, AnyValue updates, AnyValue indices) const {
  const Selection selection(x.shape(), indices.shape(), 0);
  require(updates.shape().admits(selection.shape), "the updates must have shape ", selection.shape);
  const Shape& shape = x.shape();
  return reshape(
      scattered(selection.table(x), updates, selection.rows(shape, indices, 0), reduction), shape);
}

/// Each position of the cache looks for its update, which needs no scatter.
AnyValue TensorScatter::compose(AnyValue cache, AnyValue update, AnyValue starts) const {
  Graph& g = cache.graph();
  const int along = cache.shape().axis(axis);
  require(along > 0, "axis 0 is the batch");
  const Ints shape = cache.shape().merged({1, along, along + 1}).sizes();
  const std::int64_t size = shape[2];
  const std::int64_t length = update.shape()[along].size();
  Shape expected = cache.shape();
  expected[along] = std::min(length, size);
  require(update.shape().admits(expected), "the update does not fit the cache");
  require(!starts || starts.shape().admits({shape[0]}), "it needs ", shape[0], " starts");
  if (length == 0) return cache;

  AnyValue first = starts ? reshape(starts, {shape[0], 1, 1}) : g.constant(Tensor(DType::i64, {}));
  if (mode == Mode::linear) first = detail::checked_up_to(first, size - length);
  const auto distance = [&](Traced position, Traced start) {
    const Traced rest = position - start - (position - start) / size * size;
    return math::where(rest < 0, rest + size, rest);
  };
  const AnyValue steps = formula(distance, detail::counting(g, {size}), first);
  const auto row = [&](Traced step, Traced run) { return run + math::min(step, length - 1); };
  const AnyValue runs = detail::counting(g, {shape[0], shape[1], 1}, length);
  const AnyValue table = reshape(update, {shape[0] * shape[1] * length, shape[3]});
  const auto newer = [](Traced old, Traced written, Traced is_written) {
    return math::where(is_written, written, old);
  };
  return reshape(
      formula(newer, reshape(cache, shape), g.add(Gather{}, table, formula(row, steps, runs)),
              g.add(Unsqueeze{{-1}}, steps) < length),
      cache.shape().sizes());
}

void OneHot::infer(Inference& types) const {
  const Shape& indices = types.input(1);
  const int along = Shape::of_rank(indices.rank() + 1).axis(axis);
  types.refine_output(
      0, indices.slice(0, along) + Shape{depth} + indices.slice(along, indices.rank()));
}

AnyValue OneHot::compose(AnyValue values, AnyValue indices) const {
  Graph& g = values.graph();
  const AnyValue hot = g.add(Unsqueeze{{axis}}, cast(indices, DType::i64));
  const int along = hot.shape().axis(axis);
  const auto choose = [&](Traced off, Traced on, Traced index, Traced position) {
    const Traced is_on = wraps ? index == position || index == position - depth : index == position;
    return math::where(is_on, on, off);
  };
  return formula(choose, part_of(values, 0, 0, 1), part_of(values, 0, 1, 1), hot,
                 positions_along(g, Ints::filled(hot.shape().rank(), depth), along));
}

}  // namespace ops
}  // namespace tenon
