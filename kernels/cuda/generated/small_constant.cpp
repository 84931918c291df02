/// Each new size makes new constants, such as a length or a shape. Uploading one would allocate and
/// wait, so its bytes travel with a launch instead.

#include "cuda/generated/launch.hpp"
#include "cuda/steps.hpp"

namespace tenon::detail::kernels::cuda {

Step prepare_small_constant(const CopyCall& call, Resources& resources) {
  constexpr int most_bytes = 64;
  constexpr const char* text = R"(struct Parameters {
  u8* to;
  i64 count;
  u8 bytes[threads];
};
__device__ void run(const Parameters& p) {
  if (threadIdx.x < p.count) p.to[threadIdx.x] = p.bytes[threadIdx.x];
}
)";
  const auto& [from, to] = call;
  const std::int64_t bytes = to.size() * size_of(to.dtype);
  if (!from.address.constant || bytes > most_bytes || !from.is_dense() || !to.is_dense()) return {};
  std::array<std::int64_t, most_bytes / sizeof(std::int64_t)> words{};
  std::memcpy(words.data(), from.address.constant.get() + from.address.offset, bytes);
  Arguments arguments;
  arguments.add(to.address);
  arguments.add(bytes);
  for (const std::int64_t word : words) arguments.add(word);
  return Launch({"constant", "scalars.cuh", most_bytes, text}, std::move(arguments), 1, resources);
}

}  // namespace tenon::detail::kernels::cuda
