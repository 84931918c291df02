/// Appleby's MurmurHash3, in its form for 32 bits. Its constants are part of its definition.

#include <bit>
#include <cstring>

#include <tenon/ops/classical/text.hpp>

#include "ops/values/string_access.hpp"

namespace tenon::ops {
namespace {

std::uint32_t murmur_hash(std::string_view bytes, std::uint32_t hash) {
  constexpr std::size_t block_size = 4;
  for (std::size_t at = 0; at < bytes.size(); at += block_size) {
    const std::string_view block = bytes.substr(at, block_size);
    std::uint32_t word = 0;
    std::memcpy(&word, block.data(), block.size());
    hash ^= std::rotl(word * 0xcc9e2d51U, 15) * 0x1b873593U;
    if (block.size() == block_size) hash = std::rotl(hash, 13) * 5 + 0xe6546b64U;
  }
  hash ^= static_cast<std::uint32_t>(bytes.size());
  hash = (hash ^ (hash >> 16U)) * 0x85ebca6bU;
  hash = (hash ^ (hash >> 13U)) * 0xc2b2ae35U;
  return hash ^ (hash >> 16U);
}

}  // namespace

void MurmurHash3::infer(Inference& types) const {
  if (types.has_input(1)) types.refine_input_type(0, {DType::i64});
}

void MurmurHash3::compute_raw(const void* self, detail::RawTensors inputs,
                              detail::RawTensors outputs) {
  const auto seed = static_cast<std::uint32_t>(detail::self<MurmurHash3>(self).seed);
  const std::span y = detail::elements_as<std::uint32_t>(outputs[0]);
  if (inputs.size() > 1 && inputs[1].shape != nullptr) {
    const detail::StringReader x(inputs[0], inputs[1]);
    for (std::int64_t i = 0; i < x.size(); ++i) y[i] = murmur_hash(x[i], seed);
    return;
  }
  const auto size = static_cast<std::size_t>(size_of(inputs[0].dtype));
  const auto* x = static_cast<const char*>(inputs[0].data);
  for (std::size_t i = 0; i < y.size(); ++i) y[i] = murmur_hash({x + i * size, size}, seed);
}

}  // namespace tenon::ops
