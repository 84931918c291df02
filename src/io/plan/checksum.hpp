#pragma once

#include <span>

#include "portable/workers.hpp"

namespace tenon::detail::saved {

/// CRC-32C, as in iSCSI and ext4, which most processors have an instruction for.
std::uint32_t crc32c(std::span<const std::byte> bytes);

/// The CRC of the CRCs of blocks. So threads can share the work, and each can keep several streams
/// from memory busy, which makes it as fast as reading the bytes at all.
std::uint32_t checksum(std::span<const std::byte> bytes, const kernels::Workers& workers);

}  // namespace tenon::detail::saved
