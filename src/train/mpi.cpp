#include <mpi.h>

#include <tenon/train/mpi.hpp>

#include "core/fork.hpp"
#include "runtime/gpu/processes.hpp"

namespace tenon {
namespace {

void check(int status, std::string_view call) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  fail(call, " failed: ", std::string_view(text.data(), length));
}

/// Asks one of MPI's questions about its own state, which any thread may ask.
int query(int (*question)(int*)) {
  int answer = 0;
  question(&answer);
  return answer;
}

/// Throws unless MPI is running, and allows this thread to call it.
void require_usable() {
  require(query(MPI_Finalized) == 0,
          "MPI has ended, and a process can start it only once; keep one tenon::Mpi alive "
          "throughout");
  require(query(MPI_Initialized) != 0,
          "MPI is not running; keep a tenon::Mpi alive, or call MPI_Init_thread");
  require(query(MPI_Query_thread) >= MPI_THREAD_SERIALIZED || query(MPI_Is_thread_main) != 0,
          "MPI did not grant MPI_THREAD_SERIALIZED, so only the thread that started it may use it");
}

/// Returns Tenon's duplicate of MPI_COMM_WORLD, on which a failed call returns instead of aborting.
/// The program's own communicator keeps its error handler. The first call is collective.
MPI_Comm communicator() {
  static MPI_Comm duplicate = MPI_COMM_NULL;
  if (duplicate == MPI_COMM_NULL) {
    check(MPI_Comm_dup(MPI_COMM_WORLD, &duplicate), "MPI_Comm_dup");
    check(MPI_Comm_set_errhandler(duplicate, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
  }
  return duplicate;
}

int world_size() {
  require_usable();
  int size = 0;
  check(MPI_Comm_size(MPI_COMM_WORLD, &size), "MPI_Comm_size");
  return size;
}

template <class T>
void all_reduce(const T* x, std::span<T> y, MPI_Datatype type, bool mean) {
  const int size = world_size();
  if (x != y.data()) std::copy_n(x, y.size(), y.data());
  // MPI counts elements in an int, so a larger tensor goes in pieces.
  constexpr std::size_t most = std::size_t{1} << 30U;
  for (std::size_t done = 0; done < y.size(); done += most) {
    const auto count = static_cast<int>(std::min(most, y.size() - done));
    check(MPI_Allreduce(MPI_IN_PLACE, &y[done], count, type, MPI_SUM, communicator()),
          "MPI_Allreduce");
  }
  if (!mean) return;
  for (T& each : y) each /= static_cast<T>(size);
}

}  // namespace

Mpi::Mpi() {
  // The answer stays true after MPI has ended, so MPI is never started twice.
  if (query(MPI_Initialized) == 0) {
    int granted = 0;
    check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &granted), "MPI_Init_thread");
    started_in_ = detail::process_generation();
  }
  size_ = world_size();
  check(MPI_Comm_rank(MPI_COMM_WORLD, &rank_), "MPI_Comm_rank");
}

int Mpi::local_rank() const {
  require_usable();
  MPI_Comm machine = MPI_COMM_NULL;
  check(MPI_Comm_split_type(communicator(), MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &machine),
        "MPI_Comm_split_type");
  int rank = 0;
  MPI_Comm_rank(machine, &rank);
  MPI_Comm_free(&machine);
  return rank;
}

Mpi::~Mpi() {
  // A forked child is no member of the job, and must leave its parent's MPI alone.
  if (started_in_ != detail::process_generation() || query(MPI_Finalized) != 0) return;
  // On the way out with an exception, the other processes may be waiting in an AllReduce.
  // Finalising would wait for them in turn, whereas leaving without it makes the launcher stop
  // them.
  if (std::uncaught_exceptions() == 0) MPI_Finalize();
}

void ops::StartAllReduce::compute_raw(const void* descriptor,
                                      std::span<const detail::RawTensor> inputs,
                                      std::span<const detail::RawTensor> outputs) {
  const DType dtype = inputs[0].dtype;
  const auto parts =
      static_cast<std::size_t>(detail::product(*inputs[0].shape)) * (is_complex(dtype) ? 2 : 1);
  const auto reduce = [&]<class T>(T /*zero*/, MPI_Datatype type) {
    all_reduce(static_cast<const T*>(inputs[0].data), {static_cast<T*>(outputs[0].data), parts},
               type, static_cast<const StartAllReduce*>(descriptor)->mean);
  };
  if (detail::real_type(dtype) == DType::f32) {
    reduce(0.0F, MPI_FLOAT);
  } else {
    reduce(0.0, MPI_DOUBLE);
  }
}

/// MPI has done it all at the start.
void ops::FinishAllReduce::compute_raw(const void* /*descriptor*/,
                                       std::span<const detail::RawTensor> inputs,
                                       std::span<const detail::RawTensor> outputs) {
  if (inputs[0].data == outputs[0].data) return;
  std::copy_n(static_cast<const std::byte*>(inputs[0].data),
              detail::product(*inputs[0].shape) * size_of(inputs[0].dtype),
              static_cast<std::byte*>(outputs[0].data));
}

AnyValue ops::AllReduce::compose(AnyValue x) const {
  return x.graph().add(FinishAllReduce{}, x.graph().add(StartAllReduce{mean}, x));
}

std::vector<AnyValue> ops::AllReduce::gradient(const Backward& node) const {
  return {node.graph().add(*this, node.gradient())};
}

detail::kernels::cuda::ProcessGroup detail::mpi_processes() {
  const int size = world_size();
  int rank = 0;
  check(MPI_Comm_rank(MPI_COMM_WORLD, &rank), "MPI_Comm_rank");
  const auto broadcast = [](std::span<std::byte> bytes) {
    check(MPI_Bcast(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, 0, communicator()),
          "MPI_Bcast");
  };
  return {rank, size, broadcast};
}

}  // namespace tenon
