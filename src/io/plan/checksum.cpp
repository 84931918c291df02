#include "io/plan/checksum.hpp"

#include <array>
#include <cstring>

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace tenon::detail::saved {
namespace {

constexpr std::int64_t block_bytes = 512 << 10;
/// A task takes this many blocks side by side, which is the size of a huge page.
constexpr int streams = 4;

std::uint32_t after_byte(std::uint32_t crc, std::byte byte) {
  static constexpr auto table = [] {
    constexpr std::uint32_t polynomial = 0x82F63B78;
    std::array<std::uint32_t, 256> all{};
    for (std::uint32_t i = 0; i < all.size(); ++i) {
      all[i] = i;
      for (int bit = 0; bit < 8; ++bit) all[i] = all[i] >> 1U ^ (all[i] & 1U) * polynomial;
    }
    return all;
  }();
  return crc >> 8U ^ table[(crc ^ std::to_integer<std::uint32_t>(byte)) & 0xFFU];
}

bool has_crc_instruction() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  return __builtin_cpu_supports("sse4.2");
#elif defined(__aarch64__) && defined(__linux__)
  return (getauxval(AT_HWCAP) & HWCAP_CRC32) != 0;
#else
  return false;
#endif
}

/// It is assembly so that the rest of the library need not be compiled for that extension.
[[gnu::always_inline]] inline std::uint64_t after_word(std::uint64_t crc, const std::byte* bytes) {
  std::uint64_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
#if defined(__x86_64__)
  asm("crc32q %1, %0" : "+r"(crc) : "r"(word));
#elif defined(__aarch64__)
  asm(".arch_extension crc\ncrc32cx %w0, %w0, %x1" : "+r"(crc) : "r"(word));
#endif
  return crc;
}

/// Takes in one cache line.
[[gnu::always_inline]] inline std::uint64_t after_line(std::uint64_t crc, const std::byte* line) {
  constexpr int lines_ahead = 32;
  __builtin_prefetch(line + lines_ahead * alignment);
#pragma GCC unroll 8
  for (std::size_t i = 0; i < alignment; i += sizeof crc) crc = after_word(crc, line + i);
  return crc;
}

/// The instruction takes three cycles, and so only gets busy with several chains.
template <std::size_t... Stream>
void sum_side_by_side(const std::byte* blocks, std::uint32_t* sums,
                      std::index_sequence<Stream...> /*streams*/) {
  std::array<std::uint64_t, streams> crcs{};
  crcs.fill(~std::uint32_t{});
  for (const std::byte* next = blocks; next != blocks + block_bytes; next += alignment)
    ((crcs[Stream] = after_line(crcs[Stream], next + Stream * block_bytes)), ...);
  ((sums[Stream] = ~static_cast<std::uint32_t>(crcs[Stream])), ...);
}

}  // namespace

std::uint32_t crc32c(std::span<const std::byte> bytes) {
  std::uint64_t crc = ~std::uint32_t{};
  if (has_crc_instruction()) {
    for (; bytes.size() >= sizeof crc; bytes = bytes.subspan(sizeof crc))
      crc = after_word(crc, bytes.data());
  }
  for (const std::byte byte : bytes) crc = after_byte(crc, byte);
  return ~static_cast<std::uint32_t>(crc);
}

std::uint32_t checksum(std::span<const std::byte> bytes, const kernels::Workers& workers) {
  std::vector<std::uint32_t> sums(ceil_div(std::ssize(bytes), block_bytes));
  const auto sum_blocks = [&](std::int64_t task, int /*worker*/) {
    const std::int64_t first = task * streams;
    std::span<const std::byte> rest = bytes.subspan(first * block_bytes);
    if (std::ssize(rest) >= streams * block_bytes && has_crc_instruction())
      return sum_side_by_side(rest.data(), &sums[first], std::make_index_sequence<streams>());
    for (std::int64_t i = first; i < first + streams && !rest.empty(); ++i) {
      const std::int64_t size = std::min(std::ssize(rest), block_bytes);
      sums[i] = crc32c(rest.first(size));
      rest = rest.subspan(size);
    }
  };
  workers.for_cost(std::ssize(bytes) / 64)
      .parallel_for(ceil_div(std::ssize(sums), streams), sum_blocks);
  return crc32c(std::as_bytes(std::span(sums)));
}

}  // namespace tenon::detail::saved
