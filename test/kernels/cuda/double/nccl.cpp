/// Sums over processes, which MPI carries when the stream comes to them.

#include <algorithm>
#include <array>
#include <random>

#include <mpi.h>
#include <nccl.h>

#include "device.hpp"

struct ncclComm {
  MPI_Comm processes;
  int size;
};

using namespace tenon::test::gpu;

const char* ncclGetErrorString(ncclResult_t /*result*/) { return "the test double refuses this"; }
const char* ncclGetLastError(ncclComm_t /*communicator*/) { return ""; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  std::random_device entropy;
  std::ranges::generate(id->internal, [&] { return static_cast<char>(entropy() | 1U); });
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* communicator, int size, ncclUniqueId id, int rank) {
  if (!has_current_context()) return ncclUnhandledCudaError;
  ncclUniqueId first = id;
  MPI_Bcast(&first, sizeof first, MPI_BYTE, 0, MPI_COMM_WORLD);
  std::array<int, 2> actual{};
  MPI_Comm_rank(MPI_COMM_WORLD, actual.data());
  MPI_Comm_size(MPI_COMM_WORLD, &actual[1]);
  if (id.internal[0] == 0 || !std::ranges::equal(id.internal, first.internal) ||
      actual != std::array{rank, size}) {
    return ncclInvalidArgument;
  }
  *communicator = new ncclComm{MPI_COMM_NULL, size};
  MPI_Comm_dup(MPI_COMM_WORLD, &(*communicator)->processes);
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* x, void* y, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t communicator, cudaStream_t stream) {
  if (!has_current_context()) return ncclUnhandledCudaError;
  const auto submit = [&]<class T>(T /*zero*/, MPI_Datatype element) {
    const auto bytes = static_cast<std::int64_t>(count * sizeof(T));
    if (!is_on_device(x, bytes) || !is_on_device(y, bytes)) return ncclInvalidArgument;
    enqueue(stream, [=] {
      MPI_Allreduce(x == y ? MPI_IN_PLACE : x, y, static_cast<int>(count), element, MPI_SUM,
                    communicator->processes);
      for (std::size_t i = 0; i < count && operation == ncclAvg; ++i)
        static_cast<T*>(y)[i] /= static_cast<T>(communicator->size);
    });
    return ncclSuccess;
  };
  if (operation != ncclSum && operation != ncclAvg) return ncclInvalidArgument;
  if (type == ncclFloat32) return submit(0.0F, MPI_FLOAT);
  return type == ncclFloat64 ? submit(0.0, MPI_DOUBLE) : ncclInvalidArgument;
}
