#include <algorithm>

#include <tenon/ops/selection.hpp>

namespace tenon::ops {
namespace {

using detail::RawTensor;

/// What a box covers of one axis.
template <class T>
struct Extent {
  T low;
  T high;

  Extent(const T* box, int axis, bool centred) {
    const T a = centred ? box[axis] - box[axis + 2] / 2 : box[axis];
    const T b = centred ? box[axis] + box[axis + 2] / 2 : box[axis + 2];
    low = std::min(a, b);
    high = std::max(a, b);
  }
};

template <class T>
T intersection_over_union(const T* first, const T* second, bool centred) {
  T first_area = 1;
  T second_area = 1;
  T shared = 1;
  for (const int axis : {0, 1}) {
    const Extent<T> a(first, axis, centred);
    const Extent<T> b(second, axis, centred);
    first_area *= a.high - a.low;
    second_area *= b.high - b.low;
    shared *= std::max<T>(std::min(a.high, b.high) - std::max(a.low, b.low), 0);
  }
  return shared > 0 ? shared / (first_area + second_area - shared) : 0;
}

struct Row {
  std::int64_t image;
  std::int64_t label;
  std::int64_t box;
};

/// Adds the rows of one class of one image at `end`, and returns the new end.
template <class T>
Row* keep_best(const NonMaxSuppressionPadded& op, const T* boxes, const T* scores, Row row,
               Row* end, std::span<std::int64_t> workspace) {
  auto last = workspace.begin();
  for (std::int64_t i = 0; i < std::ssize(workspace); ++i) {
    if (scores[i] > op.score_threshold) *last++ = i;
  }
  const auto worse = [&](std::int64_t a, std::int64_t b) {
    return std::pair(scores[a], b) < std::pair(scores[b], a);
  };
  std::make_heap(workspace.begin(), last, worse);
  Row* const start = end;
  while (last != workspace.begin() && end - start < op.limit) {
    std::pop_heap(workspace.begin(), last, worse);
    row.box = *--last;
    const auto hides = [&](const Row& kept) {
      return intersection_over_union(boxes + 4 * kept.box, boxes + 4 * row.box, op.centred) >
             op.max_overlap;
    };
    if (std::none_of(start, end, hides)) *end++ = row;
  }
  return end;
}

template <class T>
void suppress(const NonMaxSuppressionPadded& op, std::span<const RawTensor> inputs,
              std::span<const RawTensor> outputs) {
  const Ints& sizes = *inputs[1].shape;
  const std::int64_t n = sizes[2];
  const std::span workspace(static_cast<std::int64_t*>(outputs[2].data), n);
  const auto* boxes = static_cast<const T*>(inputs[0].data);
  const auto* scores = static_cast<const T*>(inputs[1].data);
  Row* const kept = static_cast<Row*>(outputs[0].data);
  Row* end = kept;
  for (std::int64_t image = 0; n > 0 && sizes[1] > 0 && image < sizes[0]; ++image, boxes += 4 * n) {
    for (std::int64_t label = 0; label < sizes[1]; ++label, scores += n) {
      end = keep_best(op, boxes, scores, {image, label, 0}, end, workspace);
    }
  }
  std::fill(end, kept + (*outputs[0].shape)[0], Row{});
  std::ranges::fill(workspace, 0);
  *static_cast<std::int64_t*>(outputs[1].data) = end - kept;
}

}  // namespace

void NonMaxSuppressionPadded::infer(Inference& types) const {
  Ints room = types.input(1).sizes();
  room[2] = std::clamp<std::int64_t>(limit, 0, room[2]);
  types.refine_output(0, {detail::product(room), 3});
}

void NonMaxSuppressionPadded::compute_raw(const void* self, std::span<const RawTensor> inputs,
                                          std::span<const RawTensor> outputs) {
  const auto kernel = inputs[0].dtype == DType::f32 ? suppress<float> : suppress<double>;
  kernel(detail::self<NonMaxSuppressionPadded>(self), inputs, outputs);
}

}  // namespace tenon::ops
