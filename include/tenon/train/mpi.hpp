#pragma once

/// Training on several processes. This needs Tenon built with MPI, and the library `tenon-mpi`.
///
///     const Mpi world;
///     Context context(compile((minimise("loss", Adam{}) | data_parallel)(network)));

#include <tenon/graph/graph.hpp>

namespace tenon {

/// Starts MPI, unless the program already has. The object that started MPI also ends it.
/// MPI can start only once in a process, and should end on the thread that started it.
///
/// The thread that calls `run` makes the MPI calls, and only one thread at a time may do so.
class Mpi {
 public:
  Mpi();
  Mpi(const Mpi&) = delete;
  Mpi& operator=(const Mpi&) = delete;
  ~Mpi();

  /// This process's rank in MPI_COMM_WORLD, and the number of processes there.
  int rank() const { return rank_; }
  int size() const { return size_; }
  /// Its rank among the processes of its machine, as for `cuda({.device = world.local_rank()})`.
  /// All processes must ask together.
  int local_rank() const;

 private:
  /// Identifies the process in which this object started MPI, or is 0 if it did not.
  int started_in_ = 0;
  int rank_ = 0;
  int size_ = 1;
};

namespace ops {

// These are impure so that every process reaches their nodes, and in the same order.

struct AllReduce {
  static constexpr auto sig =
      signature({.name = "AllReduce",
                 .types = {"T: {f32, f64, complex}"},
                 .inputs = {"x: T[...]"},
                 .outputs = {"y: T[...]"},
                 .traits = {.impure = true},
                 .doc = "The sum of x over all processes of MPI_COMM_WORLD, or its mean."});
  bool mean = false;
  static constexpr auto attrs = fields(field("mean", &AllReduce::mean));

  AnyValue compose(AnyValue x) const;
  /// Differentiates the sum of all processes' losses.
  std::vector<AnyValue> gradient(const Backward& node) const;
};

struct StartAllReduce {
  static constexpr auto sig =
      signature({.name = "StartAllReduce",
                 .types = {"T: {f32, f64, complex}"},
                 .inputs = {"x: T[...]"},
                 .outputs = {"pending: T[...] reuses x // Only FinishAllReduce may read it."},
                 .traits = {.impure = true},
                 .doc = "Starts an AllReduce, which a GPU runs beside the nodes that follow."});
  bool mean = false;
  static constexpr auto attrs = fields(field("mean", &StartAllReduce::mean));

  static void compute_raw(const void* descriptor, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs);
};

struct FinishAllReduce {
  static constexpr auto sig = signature({.name = "FinishAllReduce",
                                         .types = {"T: {f32, f64, complex}"},
                                         .inputs = {"pending: T[...]"},
                                         .outputs = {"y: T[...] reuses pending"},
                                         .traits = {.impure = true},
                                         .doc = "Waits for the result of a StartAllReduce."});

  static void compute_raw(const void* descriptor, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs);
};

inline constexpr auto mpi = operators<AllReduce, StartAllReduce, FinishAllReduce>;

}  // namespace ops

namespace passes {

struct DataParallel {
  /// Values are summed together, in the order of their computing, once they come to this size.
  std::int64_t bucket_bytes = 16 << 20;

  Graph operator()(const Graph& graph) const;
};

}  // namespace passes

/// Averages over all processes each real or complex value that goes into a variable and depends on
/// the graph's inputs. Processes that start with equal variables thus keep them equal, and with a
/// loss that is a mean over equal shares of a batch, they take the step of the whole batch.
inline constexpr passes::DataParallel data_parallel{};

}  // namespace tenon
