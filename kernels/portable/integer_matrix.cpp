#include "portable/integer_matrix.hpp"

#include "portable/sliding.hpp"
#include "portable/strided_offsets.hpp"

namespace tenon::detail::kernels {
namespace {

constexpr std::int64_t integer_panel = IntegerLayout::panel_width;

/// What is taken from codes of this type to make them signed.
int excess_of(DType dtype) { return dtype == DType::u8 ? 128 : 0; }

int byte_at(const Frame& frame, const Operand& operand, std::int64_t index) {
  const std::uint8_t bits = frame.at<const std::uint8_t>(operand.address)[index];
  return operand.dtype == DType::u8 || bits < 128 ? bits : bits - 256;
}

/// From the first panel to weight `k` of a run.
std::int64_t weight_offset(const IntegerLayout& layout, std::int64_t run, std::int64_t k,
                           std::int64_t column) {
  return column / integer_panel * layout.panel_bytes +
         (run * layout.run_words + k / 4) * IntegerLayout::step_bytes + column % integer_panel * 4 +
         k % 4;
}

/// A packed weight less its zero point. `k` counts along the whole depth.
int centred_weight(const IntegerLayout& layout, const std::byte* matrix, std::int64_t k,
                   std::int64_t column) {
  if (layout.kind == IntegerLayout::Kind::depthwise) {
    const auto* words = reinterpret_cast<const std::int32_t*>(matrix + layout.weights);
    return static_cast<std::int16_t>(words[k * layout.panels * integer_panel + column]);
  }
  const std::int64_t at =
      weight_offset(layout, k / layout.run_length, k % layout.run_length, column);
  return static_cast<std::int8_t>(matrix[layout.weights + at]) -
         reinterpret_cast<const std::int32_t*>(matrix + layout.zero_points)[column];
}

std::uint8_t quantised_to_byte(float x, float scale, float zero_point) {
  return convert<std::uint8_t>(std::clamp(std::nearbyint(x / scale) + zero_point, 0.0F, 255.0F));
}

}  // namespace

IntegerLayout layout_for(const IntegerWeights& weights, std::int64_t run_length,
                         bool is_depthwise) {
  using Kind = IntegerLayout::Kind;
  const Operand& codes = weights.codes;
  const std::int64_t columns = codes.shape[0];
  const std::int64_t depth = codes.size() / columns;
  if (is_depthwise) return {Kind::depthwise, depth, 1, columns, false};

  const int excess = excess_of(codes.dtype);
  // The codes are a whole tensor, in some order.
  const std::span bytes(Frame{}.at<const std::uint8_t>(codes.address), codes.size());
  const auto is_small = [&](std::uint8_t code) {
    return std::abs(static_cast<std::int8_t>(code - excess)) <= 64;
  };
  return {std::ranges::all_of(bytes, is_small) ? Kind::reduced_range : Kind::full_range,
          depth / run_length, run_length, columns,
          std::ranges::count(weights.zero_points, excess) < columns};
}

Tensor pack_integers(const IntegerLayout& layout, const IntegerWeights& weights) {
  Tensor packed(DType::u8, {layout.bytes});
  const auto row = [&](std::int64_t offset) {
    return reinterpret_cast<std::int32_t*>(packed.data() + offset);
  };
  const auto& [codes, zero_points, biases] = weights;
  const int excess = excess_of(codes.dtype);
  const int rank = codes.shape.size();
  const StridedOffsets along_depth(codes.shape.slice(1, rank), codes.strides.slice(1, rank));
  // For each step of the depth, its offset in the source and in a panel.
  std::vector<std::pair<std::int64_t, std::int64_t>> places;
  for (std::int64_t k = 0; k < along_depth.size(); ++k) {
    places.emplace_back(along_depth.offset(k),
                        weight_offset(layout, k / layout.run_length, k % layout.run_length, 0));
  }

  auto* panels = reinterpret_cast<std::int8_t*>(packed.data() + layout.weights);
  const bool is_depthwise = layout.kind == IntegerLayout::Kind::depthwise;
  for (std::int64_t j = 0; j < layout.columns; ++j) {
    const std::uint8_t* source =
        Frame{}.at<const std::uint8_t>(codes.address) + j * codes.strides[0];
    std::int8_t* column = panels + weight_offset(layout, 0, 0, j);
    const int zero_point = zero_points[j] - excess;
    std::int64_t total = 0;
    for (std::int64_t tap = 0; const auto& [from, to] : places) {
      const auto code = static_cast<std::int8_t>(source[from] - excess);
      total += code - zero_point;
      if (is_depthwise) {
        row(layout.weights + tap++ * layout.row_bytes)[j] = (code - zero_point) & 0xFFFF;
      } else {
        column[to] = code;
      }
    }
    row(0)[j] = biases[j];
    row(layout.zero_points)[j] = zero_point;
    row(layout.totals)[j] = static_cast<std::int32_t>(total);
  }
  if (layout.has_zero_points) {
    for (const auto& [from, to] : places) packed.data()[layout.ones + to] = std::byte{1};
  }
  return packed;
}

void Extremes::include(const Extremes& other) {
  least = evaluate(Primitive::min, least, other.least);
  greatest = evaluate(Primitive::max, greatest, other.greatest);
}

void choose_quantisation(const DynamicQuantiseCall& call, const Frame& frame, Extremes extremes) {
  const float range = extremes.greatest - extremes.least;
  const float scale = range == 0 ? 1 : range / 255;
  *frame.at<float>(call.scale) = scale;
  *frame.at<std::uint8_t>(call.zero_point) = quantised_to_byte(-extremes.least, scale, 0);
}

Step portable::prepare(const IntegerProductCall& call, const Workers& workers,
                       Scratch& /*scratch*/) {
  return [call, workers](const Frame& frame) {
    const Sliding sliding(call.window, call.x.shape, call.y.shape);
    const IntegerLayout& layout = call.layout;
    const std::byte* matrix = frame.at(call.weights.address);
    const std::int64_t channels = call.x.shape.back();
    const bool is_depthwise = layout.kind == IntegerLayout::Kind::depthwise;
    const std::int64_t per_tap = is_depthwise ? 1 : channels;
    const int zero_point = byte_at(frame, call.zero_point, 0);
    workers.parallel_for(sliding.pixels(), [&](std::int64_t pixel, int /*worker*/) {
      for (std::int64_t j = 0; j < layout.columns; ++j) {
        std::int64_t sum = reinterpret_cast<const std::int32_t*>(matrix)[j];
        sliding.for_each_tap(sliding.position(pixel), [&](std::int64_t tap, std::int64_t source) {
          for (std::int64_t c = 0; c < per_tap; ++c) {
            const std::int64_t x =
                byte_at(frame, call.x, source * channels + (is_depthwise ? j : c));
            sum += (x - zero_point) * centred_weight(layout, matrix, tap * per_tap + c, j);
          }
        });
        frame.at<std::int32_t>(call.y.address)[pixel * layout.columns + j] =
            static_cast<std::int32_t>(sum);
      }
    });
  };
}

Step portable::prepare(const DynamicQuantiseCall& call, const Workers& /*workers*/,
                       Scratch& /*scratch*/) {
  return [call](const Frame& frame) {
    const std::span x(frame.at<const float>(call.x.address), call.x.size());
    Extremes extremes;
    for (const float each : x) extremes.include({each, each});
    choose_quantisation(call, frame, extremes);
    std::ranges::transform(x, frame.at<std::uint8_t>(call.y.address), [&](float each) {
      return quantised_to_byte(each, *frame.at<float>(call.scale),
                               *frame.at<std::uint8_t>(call.zero_point));
    });
  };
}

}  // namespace tenon::detail::kernels
