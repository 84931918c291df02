/// MPI can start only once in a process, so these checks run in a process of their own.

#include <future>

#include <mpi.h>

#include <tenon/train/mpi.hpp>

#include "support/support.hpp"

namespace {
bool spoils_count = false;
}

// MPI's profiling interface lets a program stand between Tenon and a call.
// NOLINTNEXTLINE(readability-identifier-naming,readability-inconsistent-*)
extern "C" int MPI_Allreduce(const void* from, void* to, int count, MPI_Datatype type, MPI_Op op,
                             MPI_Comm communicator) {
  return PMPI_Allreduce(from, to, spoils_count ? -1 : count, type, op, communicator);
}

namespace tenon::test {
namespace {

TEST_CASE("Tenon obeys MPI's rules on starting, threads and errors") {
  Graph g;
  g.output("y", g.add(ops::AllReduce{}, g.input<float>("x", {2})));
  Context context(compile(g, {cpu({1})}));
  const Tensors x{floats({2}, {1, 2})};
  CHECK_ERROR(context.run(x), "MPI is not running");

  int granted = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &granted);
  REQUIRE(granted == MPI_THREAD_FUNNELED);
  CHECK(Mpi().size() == 1);
  CHECK(context.run(x) == x);
  CHECK_ERROR(std::async(std::launch::async, [&] { context.run(x); }).get(),
              "only the thread that started it");

  spoils_count = true;
  CHECK_ERROR(context.run(x), "MPI_Allreduce failed");
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Comm_get_errhandler(MPI_COMM_WORLD, &handler);
  CHECK((handler == MPI_ERRORS_ARE_FATAL));
  MPI_Errhandler_free(&handler);

  MPI_Finalize();
  CHECK_ERROR(Mpi(), "can start it only once");
  CHECK_ERROR(context.run(x), "MPI has ended");
}

}  // namespace
}  // namespace tenon::test
