#pragma once

#include <nccl.h>

#include "cuda/nvidia/library.hpp"

namespace tenon::detail::kernels::cuda {

class Nccl final : public Library {
 public:
  static const Nccl& open() {
    static const Nccl nccl;
    return nccl;
  }

  TENON_IMPORT(ncclGetErrorString);
  TENON_IMPORT(ncclGetUniqueId);
  TENON_IMPORT(ncclCommInitRank);
  TENON_IMPORT(ncclAllReduce);

 private:
  Nccl() : Library("NCCL", "libnccl.so." + std::to_string(NCCL_MAJOR)) {
    // This came with 2.13, which also has means and can be captured.
    find("ncclGetLastError");
  }

  const char* explain(int status) const override {
    return ncclGetErrorString.unchecked(static_cast<ncclResult_t>(status));
  }
};

}  // namespace tenon::detail::kernels::cuda
