#include <mpi.h>

#include <tenon/graph/rebuild.hpp>
#include <tenon/train/mpi.hpp>

#include "core/fork.hpp"
#include "ops/elementwise/formula.hpp"
#include "train/reverse_mode.hpp"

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

Mpi::~Mpi() {
  // A forked child is no member of the job, and must leave its parent's MPI alone.
  if (started_in_ != detail::process_generation() || query(MPI_Finalized) != 0) return;
  // On the way out with an exception, the other processes may be waiting in an AllReduce.
  // Finalising would wait for them in turn, whereas leaving without it makes the launcher stop
  // them.
  if (std::uncaught_exceptions() == 0) MPI_Finalize();
}

void ops::AllReduce::compute_raw(const void* descriptor, std::span<const detail::RawTensor> inputs,
                                 std::span<const detail::RawTensor> outputs) {
  const DType dtype = inputs[0].dtype;
  const auto parts =
      static_cast<std::size_t>(detail::product(*inputs[0].shape)) * (is_complex(dtype) ? 2 : 1);
  const auto reduce = [&]<class T>(T /*zero*/, MPI_Datatype type) {
    all_reduce(static_cast<const T*>(inputs[0].data), {static_cast<T*>(outputs[0].data), parts},
               type, static_cast<const AllReduce*>(descriptor)->mean);
  };
  if (detail::real_type(dtype) == DType::f32) {
    reduce(0.0F, MPI_FLOAT);
  } else {
    reduce(0.0, MPI_DOUBLE);
  }
}

std::vector<AnyValue> ops::AllReduce::gradient(const Backward& node) const {
  return {node.graph().add(*this, node.gradient())};
}

Graph passes::DataParallel::operator()(const Graph& graph) const {
  // For each node, whether its outputs may differ between the processes.
  std::vector<bool> differs(graph.size());
  return rebuild(graph, [&](Graph& target, NodeId id, std::vector<AnyValue> inputs) {
    const Node& node = graph[id];
    const bool writes =
        std::ranges::count(node.op.sig().inputs, Port::Access::mutated, &Port::access) > 0;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Entry input = node.inputs[i];
      if (!input || (!differs[input.node] && !graph[input.node].op.is<Input>())) continue;
      differs[id] = !node.op.is<ops::AllReduce>();
      if (!writes || !detail::is_differentiable(graph.type(input))) continue;
      const DType dtype = inputs[i].dtype();
      const AnyValue wide = detail::cast(inputs[i], detail::compute_type(dtype));
      inputs[i] = detail::cast(target.add(ops::AllReduce{.mean = true}, wide), dtype);
    }
    return target.values(target.copy_node(node, inputs));
  });
}

}  // namespace tenon
