#include "portable/copy.hpp"

#include <cstdlib>
#include <cstring>

#include "engine/joint_axes.hpp"
#include "portable/strided_offsets.hpp"
#include "portable/transpose.hpp"

namespace tenon::detail::kernels {
namespace {

/// Four pixels, from three planes of words.
void interleave_planes(const std::byte* from, std::int64_t plane, std::byte* to) {
  using Words = std::uint32_t __attribute__((vector_size(16)));
  Words planes[3];
  for (int i = 0; i < 3; ++i) std::memcpy(&planes[i], from + i * plane, sizeof(Words));
  const auto [r, g, b] = planes;
  const Words rg = __builtin_shufflevector(r, g, 0, 2, 4, 6);
  const Words gb = __builtin_shufflevector(g, b, 1, 3, 5, 7);
  const Words br = __builtin_shufflevector(b, r, 0, 2, 5, 7);
  const Words pixels[]{__builtin_shufflevector(rg, br, 0, 2, 4, 6),
                       __builtin_shufflevector(gb, rg, 0, 2, 5, 7),
                       __builtin_shufflevector(br, gb, 1, 3, 5, 7)};
  std::memcpy(to, pixels, sizeof pixels);
}

template <int Bytes>
void copy_tile(const std::byte* from, std::byte* to, JointAxis rows, JointAxis columns) {
  if constexpr (Bytes == 4 || Bytes == 8) {
    if (rows.first == Bytes && columns.second == Bytes && rows.size >= 4 && columns.size >= 4) {
      return transpose<Bytes>(from, columns.first, to, rows.second, rows.size, columns.size);
    }
  }
  // From planes of colours to pixels.
  if (columns.size == 3 && columns.second == Bytes && rows.first == Bytes) {
    std::int64_t i = 0;
    if constexpr (Bytes == 4) {
      for (; rows.second == 12 && i + 4 <= rows.size; i += 4, from += 16, to += 48) {
        interleave_planes(from, columns.first, to);
      }
    }
    for (; i < rows.size; ++i, from += Bytes, to += rows.second) {
      for (int j = 0; j < 3; ++j)
        std::memcpy(to + j * columns.second, from + j * columns.first, Bytes);
    }
    return;
  }
  const bool contiguous = columns.first == Bytes && columns.second == Bytes && columns.size > 4;
  // A loop over three colours would spend its time starting and stopping.
  if (!contiguous && columns.size < 8 && rows.size > columns.size) std::swap(rows, columns);
  for (std::int64_t i = 0; i < rows.size; ++i) {
    const std::byte* source = from + i * rows.first;
    std::byte* target = to + i * rows.second;
    // A call would take longer than one cache line does.
    if (contiguous && columns.size * Bytes == alignment) {
      std::memcpy(target, source, alignment);
      continue;
    }
    if (contiguous) {
      std::memcpy(target, source, columns.size * Bytes);
      continue;
    }
#pragma GCC unroll 4
    for (std::int64_t j = 0; j < columns.size; ++j) {
      std::memcpy(target + j * columns.second, source + j * columns.first, Bytes);
    }
  }
}

/// Calls `f(std::integral_constant<int, size_of(dtype)>{})`.
template <class F>
auto visit_size(DType dtype, const F& f) {
  return visit(dtype, [&]<class T>(std::type_identity<T>) {
    return f(std::integral_constant<int, sizeof(T)>{});
  });
}

}  // namespace

/// Copies tiles whose columns are the axis written fastest and whose rows are the remaining axis
/// read fastest, so that a transpose uses all of each cache line on both sides.
Step prepare_copy(const CopyCall& call, const Workers& workers) {
  RecycledVector<JointAxis> axes = copy_axes(call);
  while (axes.size() < 2) axes.insert(axes.begin(), JointAxis{});
  const JointAxis columns = axes.back();
  axes.pop_back();
  const auto nearest = std::ranges::min_element(axes, {}, [](const JointAxis& axis) {
    return axis.first == 0 ? std::numeric_limits<std::int64_t>::max() : std::abs(axis.first);
  });
  const JointAxis rows = *nearest;
  axes.erase(nearest);

  constexpr std::int64_t tile_size = 4096;
  const bool transposes = rows.first != 0 && std::abs(rows.first) < std::abs(columns.first);
  const std::int64_t widest = transposes ? std::max<std::int64_t>(32, 512 / rows.size) : tile_size;
  const std::int64_t width = std::min(columns.size, widest);
  const std::int64_t height = std::min(rows.size, tile_size / width);
  const std::int64_t across = ceil_div(columns.size, width);
  const std::int64_t down = ceil_div(rows.size, height);

  Ints shape, from_strides, to_strides;
  for (const JointAxis& axis : axes) {
    shape.push_back(axis.size);
    from_strides.push_back(axis.first);
    to_strides.push_back(axis.second);
  }
  const Ints tiles = shape + Ints{down, across};
  const StridedOffsets sources(tiles,
                               from_strides + Ints{height * rows.first, width * columns.first});
  const StridedOffsets targets(tiles,
                               to_strides + Ints{height * rows.second, width * columns.second});
  const auto copy = visit_size(call.to.dtype, [](auto bytes) { return &copy_tile<bytes()>; });

  return [=, from = call.from.address, to = call.to.address,
          team = workers.for_cost(call.to.size())](const Frame& frame) {
    team.parallel_ranges(sources.size(), width * height, [&](auto first, auto last, int) {
      for (std::int64_t tile = first; tile < last; ++tile) {
        const std::int64_t rows_left = rows.size - tile / across % down * height;
        const std::int64_t columns_left = columns.size - tile % across * width;
        copy(frame.at(from) + sources.offset(tile), frame.at(to) + targets.offset(tile),
             {std::min(height, rows_left), rows.first, rows.second},
             {std::min(width, columns_left), columns.first, columns.second});
      }
    });
  };
}

Step prepare_zeros(const Operand& to, const Workers& workers) {
  return
      [to, walk = StridedOffsets(to), team = workers.for_cost(to.size() / 4)](const Frame& frame) {
        const std::int64_t bytes = size_of(to.dtype);
        const std::int64_t stride = walk.run_stride() * bytes;
        team.parallel_ranges(walk.size(), 1, [&](auto first, auto last, int) {
          walk.for_each_run(first, last - first, [&](auto offset, auto, auto length) {
            std::byte* run = frame.at(to.address) + offset * bytes;
            if (stride == bytes) return void(std::memset(run, 0, length * bytes));
            for (std::int64_t i = 0; i < length; ++i) std::memset(run + i * stride, 0, bytes);
          });
        });
      };
}

Step prepare_gather(const GatherCall& call, const Workers& workers) {
  const Workers team = workers.for_cost(call.y.size());
  return visit_size(call.y.dtype, [&](auto bytes) -> Step {
    return [call, team](const Frame& frame) {
      constexpr std::int64_t element = decltype(bytes)::value;
      const std::int64_t extent = call.x.shape[1];
      const std::int64_t picks = call.y.shape[1];
      const std::int64_t inner = call.y.shape[2];
      const std::byte* x = frame.at(call.x.address);
      const auto* indices = frame.at<const std::int64_t>(call.indices.address);
      std::byte* y = frame.at(call.y.address);
      team.parallel_ranges(call.y.shape[0] * picks, inner, [=](auto first, auto last, int) {
        for (std::int64_t row = first; row < last; ++row) {
          const std::int64_t source =
              row / picks * extent + resolve_index(indices[row % picks], extent);
          if (inner == 1) {
            std::memcpy(y + row * element, x + source * element, element);
          } else {
            std::memcpy(y + row * inner * element, x + source * inner * element, inner * element);
          }
        }
      });
    };
  });
}

}  // namespace tenon::detail::kernels
