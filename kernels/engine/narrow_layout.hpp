#pragma once

/// A *narrow* matrix has weights of fewer than 32 bits, packed for the right side of a product. The
/// layout is the same for every instruction set.
///
/// It is cut into *panels* of 16 columns, and the last are padded. A panel of 16-bit floats is
/// row-major. A panel of integer codes is a sequence of *blocks* along the depth:
///
///     block:  16 scales, in f32    word 0 of each column    word 1 of each column ...
///
/// The 4 bytes of a word hold 4 neighbouring codes in their lowest bits, the next 4 in the bits
/// above, and so on. So a shift and a mask give what a dot product of bytes wants. Zero points, if
/// there are any, follow the panel's last block.

#include <cstdint>

namespace tenon::detail {

struct NarrowLayout {
  enum class Kind : std::uint8_t {
    f16,
    bf16,
    /// A weight is (code - zero point) * scale, and the zero point is 2^(bits - 1).
    symmetric,
    /// Each block of each column has its own zero point, as a u8 or as an f32.
    byte_zeros,
    float_zeros
  };
  static constexpr std::int64_t panel_width = 16;
  static constexpr std::int64_t scale_bytes = panel_width * 4;

  Kind kind;
  /// 2, 4, 8 or 16.
  std::int64_t bits;
  std::int64_t depth;
  std::int64_t columns;
  /// 16, or a multiple of 32. For floats it is 1.
  std::int64_t block_size;

  std::int64_t blocks = (depth + block_size - 1) / block_size;
  std::int64_t block_bytes = (bits < 16 ? scale_bytes : 0) + panel_width * block_size * bits / 8;
  /// Of one block.
  std::int64_t zero_bytes = kind == Kind::byte_zeros    ? panel_width
                            : kind == Kind::float_zeros ? scale_bytes
                                                        : 0;
  std::int64_t panel_bytes = (blocks * (block_bytes + zero_bytes) + 63) / 64 * 64;
  /// An even number, since some kernels take two at a time.
  std::int64_t panels = (columns + 2 * panel_width - 1) / (2 * panel_width) * 2;
  std::int64_t bytes = panels * panel_bytes;
};

}  // namespace tenon::detail
