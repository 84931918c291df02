#include "cpu/winograd/filters.hpp"

#include "cpu/winograd/guard.hpp"

namespace tenon::detail::kernels::simd::winograd {
namespace {

std::int64_t channel_run(const Geometry& size) {
  return size.from_taps ? channel_block : size.channels;
}

Packing packing_for(MatrixLayout layout, const Geometry& size, const InnerLoops& inner) {
  if (!size.from_taps) return {layout, inner.f32.width, inner.panel_vectors};
  const std::int64_t channel = layout.rows.offset(1);
  layout.rows =
      StridedOffsets({size.channels / channel_block, 9, channel_block},
                     {channel_block * channel, layout.rows.offset(size.channels), channel});
  return {layout, inner.f32.width, 1};
}

std::int64_t points_size(const Packing& packing) { return packing.size() / 9 * tile_points; }

/// A panel of taps becomes one with 36 points for every nine of them.
void transform_panel(const float* taps, const Packing& packing, std::int64_t panel,
                     const InnerLoops& inner, float* points) {
  const std::int64_t channels = packing.depth / 9;
  const std::int64_t left = packing.first_column(panel);
  inner.winograd.filters(taps + left * packing.depth,
                         channels * (packing.first_column(panel + 1) - left),
                         points + left * channels * tile_points);
}

}  // namespace

std::optional<Filters> constant_filters(const Address& weights, const MatrixLayout& layout,
                                        const Geometry& size, const Target& target) {
  Filters filters{packing_for(layout, size, target.inner)};
  const Packing& packing = filters.packing;
  // By reference, since a binding that finds all it needs must not allocate.
  const auto shared = [&](PackedForm form, const auto& make) {
    return target.packings.shared(weights, packing, form, std::cref(make));
  };
  Tensor taps;
  const auto pack = [&](const std::byte* source) {
    if (!taps) taps = packing.packed(source, target.workers.for_cost(packing.size()));
    return taps;
  };

  // The cache remembers a refusal, so the taps of such filters are packed only once.
  filters.guard.constant = shared(PackedForm::winograd_guard, [&](const std::byte* source) {
    const GuardTables guard{packing, channel_run(size)};
    const Tensor tables = Tensor::uninitialised(DType::f32, {guard.size()});
    float* values = tables.values<float>().data();
    std::vector<float> notes(guard.notes_size());
    pack(source);
    for (std::int64_t panel = 0; panel < packing.panels(); ++panel) {
      guard.measure(taps.values<float>().data(), panel, values, notes.data());
    }
    return guard.finish(notes.data(), values) ? tables : Tensor();
  });
  if (!filters.guard.constant) return std::nullopt;
  filters.taps.constant = shared(PackedForm::panels, pack);
  if (size.from_taps) return filters;

  filters.points.constant = shared(PackedForm::winograd_points, [&](const std::byte* /*source*/) {
    Tensor points = Tensor::uninitialised(DType::f32, {points_size(packing)});
    for (std::int64_t panel = 0; panel < packing.panels(); ++panel) {
      transform_panel(reinterpret_cast<const float*>(filters.taps.constant.get()), packing, panel,
                      target.inner, points.values<float>().data());
    }
    return points;
  });
  return filters;
}

std::pair<Filters, Step> changing_filters(const Address& weights, const MatrixLayout& layout,
                                          const Geometry& size, const Target& target,
                                          Scratch& scratch) {
  const auto floats = [&](std::int64_t count) {
    return scratch.allocate(checked_multiply(count, sizeof(float)));
  };
  const Packing packing = packing_for(layout, size, target.inner);
  const GuardTables sizes{packing, channel_run(size)};
  const Filters filters{packing, floats(packing.size()),
                        floats(size.from_taps ? 0 : points_size(packing)), floats(sizes.size())};
  const auto make = [=, notes = floats(sizes.notes_size()), &inner = target.inner,
                     team = target.workers.for_cost(packing.size())](const Frame& frame) {
    const Packing& panels = filters.packing;
    const GuardTables guard{panels, channel_run(size)};
    auto* taps = frame.at<float>(filters.taps);
    team.parallel_for(panels.panels(), [&](std::int64_t panel, int /*worker*/) {
      panels.pack_rows(
          frame.at(weights), 0, panel, 0, panels.depth,
          reinterpret_cast<std::byte*>(taps + panels.first_column(panel) * panels.depth));
      guard.measure(taps, panel, frame.at<float>(filters.guard), frame.at<float>(notes));
      if (!size.from_taps)
        transform_panel(taps, panels, panel, inner, frame.at<float>(filters.points));
    });
    guard.finish(frame.at<float>(notes), frame.at<float>(filters.guard));
  };
  return {filters, make};
}

}  // namespace tenon::detail::kernels::simd::winograd
