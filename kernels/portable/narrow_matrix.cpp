#include "portable/narrow_matrix.hpp"

#include <cstring>

namespace tenon::detail::kernels {
namespace {

using Kind = NarrowLayout::Kind;

/// Where the parts of one column lie, in bytes from the start of the matrix.
class NarrowColumn {
 public:
  NarrowColumn(const NarrowLayout& layout, std::int64_t column)
      : layout_(layout), panel_(column / width * layout.panel_bytes), lane_(column % width) {}

  std::int64_t half(std::int64_t k) const { return panel_ + (k * width + lane_) * 2; }
  std::int64_t scale(std::int64_t block) const {
    return panel_ + block * layout_.block_bytes + lane_ * 4;
  }
  std::int64_t word(std::int64_t block, std::int64_t number) const {
    return scale(block) + (number + 1) * width * 4;
  }
  std::int64_t zero(std::int64_t block) const {
    return panel_ + layout_.blocks * layout_.block_bytes +
           (block * width + lane_) * (layout_.zero_bytes / width);
  }

  float weight(const std::byte* matrix, std::int64_t k) const {
    if (layout_.kind == Kind::f16) return static_cast<float>(read<f16>(matrix + half(k)));
    if (layout_.kind == Kind::bf16) return static_cast<float>(read<bf16>(matrix + half(k)));
    const std::int64_t block = k / layout_.block_size;
    const std::int64_t steps = 32 / layout_.bits;
    const auto byte =
        read<std::uint8_t>(matrix + word(block, k % layout_.block_size / steps) + k % 4);
    const int code = byte >> (k % steps / 4 * layout_.bits) & ((1 << layout_.bits) - 1);
    auto point = static_cast<float>(1 << (layout_.bits - 1));
    if (layout_.kind == Kind::byte_zeros) point = read<std::uint8_t>(matrix + zero(block));
    if (layout_.kind == Kind::float_zeros) point = read<float>(matrix + zero(block));
    return (static_cast<float>(code) - point) * read<float>(matrix + scale(block));
  }

 private:
  static constexpr std::int64_t width = NarrowLayout::panel_width;

  template <class T>
  static T read(const std::byte* from) {
    return *reinterpret_cast<const T*>(from);
  }

  const NarrowLayout& layout_;
  std::int64_t panel_;
  std::int64_t lane_;
};

template <std::size_t Bits>
void unpack(const std::uint8_t* __restrict bytes, std::uint8_t* __restrict codes,
            std::size_t count) {
  constexpr std::size_t planes = 8 / Bits;
  const auto code = [&](std::size_t byte, std::size_t plane) {
    return bytes[byte] >> plane * Bits & ((1U << Bits) - 1);
  };
  for (std::size_t byte = 0; byte < count / planes; ++byte) {
    for (std::size_t plane = 0; plane < planes; ++plane)
      codes[byte * planes + plane] = code(byte, plane);
  }
  for (std::size_t i = count / planes * planes; i < count; ++i)
    codes[i] = code(i / planes, i % planes);
}

}  // namespace

void unpack_codes(const std::uint8_t* bytes, std::int64_t bits, std::span<std::uint8_t> codes) {
  (bits == 2 ? unpack<2> : bits == 4 ? unpack<4> : unpack<8>)(bytes, codes.data(), codes.size());
}

void pack_halves(const NarrowLayout& layout, const Operand& matrix, std::uint8_t* to) {
  std::fill_n(to, layout.bytes, 0);
  const auto* from =
      reinterpret_cast<const std::uint16_t*>(matrix.address.constant.get() + matrix.address.offset);
  for (std::int64_t left = 0; left < layout.columns; left += NarrowLayout::panel_width) {
    const std::int64_t count = std::min(NarrowLayout::panel_width, layout.columns - left);
    for (std::int64_t k = 0; k < layout.depth; ++k) {
      auto* row = reinterpret_cast<std::uint16_t*>(to + NarrowColumn(layout, left).half(k));
      for (std::int64_t j = 0; j < count; ++j)
        row[j] = from[k * matrix.strides[0] + (left + j) * matrix.strides[1]];
    }
  }
}

void pack_codes(const NarrowLayout& layout, std::uint8_t* to,
                const std::function<void(std::int64_t, ColumnOfCodes&)>& read) {
  std::fill_n(to, layout.bytes, 0);
  ColumnOfCodes own{std::vector<std::uint8_t>(layout.blocks * layout.block_size),
                    std::vector<float>(layout.blocks), std::vector<std::uint8_t>(layout.blocks),
                    std::vector<float>(layout.blocks)};
  for (std::int64_t j = 0; j < layout.columns; ++j) {
    read(j, own);
    const NarrowColumn column(layout, j);
    const std::uint8_t* codes = own.codes.data();
    for (std::int64_t block = 0; block < layout.blocks; ++block) {
      std::memcpy(to + column.scale(block), &own.scales[block], 4);
      if (layout.kind == Kind::float_zeros)
        std::memcpy(to + column.zero(block), &own.float_zeros[block], 4);
      if (layout.kind == Kind::byte_zeros) to[column.zero(block)] = own.byte_zeros[block];
      for (std::int64_t number = 0; number < layout.block_size * layout.bits / 32; ++number) {
        std::uint32_t word = 0;
        for (std::int64_t shift = 0; shift < 8; shift += layout.bits, codes += 4) {
          std::uint32_t plane = 0;
          std::memcpy(&plane, codes, 4);
          word |= plane << shift;
        }
        std::memcpy(to + column.word(block, number), &word, 4);
      }
    }
  }
}

Step portable::prepare(const NarrowProductCall& call, const Workers& workers,
                       Scratch& /*scratch*/) {
  const std::int64_t cost = checked_multiply(call.x.size(), 16);
  return [call, cost, team = workers.for_cost(checked_multiply(cost, call.layout.columns))](
             const Frame& frame) {
    const NarrowLayout& layout = call.layout;
    const std::byte* matrix = frame.at(call.weights.address);
    team.parallel_ranges(
        layout.columns, cost, [&](std::int64_t first, std::int64_t last, int /*worker*/) {
          for (std::int64_t j = first; j < last; ++j) {
            const NarrowColumn column(layout, j);
            const float* x = frame.at<const float>(call.x.address);
            for (std::int64_t i = 0; i < call.y.shape[0]; ++i) {
              double sum = 0;
              for (std::int64_t k = 0; k < layout.depth; ++k)
                sum += double{*x++} * column.weight(matrix, k);
              frame.at<float>(call.y.address)[i * layout.columns + j] = static_cast<float>(sum);
            }
          }
        });
  };
}

}  // namespace tenon::detail::kernels
