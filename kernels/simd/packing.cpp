#include "simd/packing.hpp"

namespace tenon::detail::kernels::simd {

void Packing::pack(const float* source, float* packed, const Workers& workers) const {
  const auto pack_panel = [&](std::int64_t matrix, std::int64_t panel) {
    const std::int64_t left = first_column(panel);
    const std::int64_t width = first_column(panel + 1) - left;
    const std::int64_t filled = std::min(width, columns - left);
    const float* from = source + matrices.offset(matrix) + left * column_stride;
    float* to = packed + matrix * matrix_size() + left * depth;
    for (std::int64_t k = 0; k < depth; ++k, to += width) {
      for (std::int64_t j = 0; j < filled; ++j) to[j] = from[k * row_stride + j * column_stride];
      std::fill(to + filled, to + width, 0.0F);
    }
  };
  const std::int64_t count = panels();
  workers.parallel_ranges(matrices.size() * count, matrix_size() / count,
                          [&](auto first, auto last, int) {
                            for (std::int64_t i = first; i < last; ++i)
                              pack_panel(i / count, i % count);
                          });
}

std::shared_ptr<std::byte> PackingCache::packed(const Address& constant, const Packing& packing,
                                                const Workers& workers) {
  const auto* source = reinterpret_cast<const float*>(constant.constant.get() + constant.offset);
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [](const auto& item) {
    return item.second.source.expired() || item.second.packed.expired();
  });
  for (auto [item, end] = entries_.equal_range(source); item != end; ++item) {
    if (item->second.packing != packing) continue;
    if (auto shared = item->second.packed.lock()) return shared;
  }
  const Tensor packed = Tensor::uninitialised(DType::f32, {packing.size()});
  packing.pack(source, packed.values<float>().data(), workers);
  entries_.emplace(source, Entry{packing, constant.constant, packed.storage()});
  return packed.storage();
}

PackedWeights::PackedWeights(const Address& source, const Packing& packing, PackingCache& cache,
                             const Workers& workers, Scratch& scratch)
    : packing_(packing) {
  if (source.constant) {
    packed_.constant = cache.packed(source, packing, workers);
  } else {
    source_ = source;
    packed_ = scratch.allocate(checked_multiply(packing.size(), sizeof(float)));
  }
}

const float* PackedWeights::fetch(const Frame& frame, const Workers& workers) const {
  auto* packed = frame.at<float>(packed_);
  if (source_) packing_.pack(frame.at<const float>(*source_), packed, workers);
  return packed;
}

}  // namespace tenon::detail::kernels::simd
