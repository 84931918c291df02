/// usage: run_plan PLAN INPUT OUTPUT
///
/// Runs the saved plan of an image classifier, on an input of fixed sizes. The two files are raw
/// elements. It links no importer, no pass, and the kernels of one instruction set.

#include <cstdio>

#include <tenon/io/plan_file.hpp>
#include <tenon/ops/builtins.hpp>

using namespace tenon;

namespace {

#if defined(__aarch64__)
constexpr Isa isa = Isa::neon;
#else
constexpr Isa isa = Isa::avx2;
#endif

template <class Transfer>
void transfer_all(Transfer transfer, const char* name, const char* mode, const Tensor& tensor) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(name, mode), std::fclose);
  require(file && transfer(tensor.data(), tensor.byte_size(), 1, file.get()) == 1, name,
          " does not hold ", tensor.type());
}

}  // namespace

int main(int argc, char** argv) try {
  require(argc == 4, "usage: run_plan PLAN INPUT OUTPUT");
  using namespace ops;
  const auto known = PlanOperators::only(operators<Conv, MatMul, ReduceMean, Add, Relu, Max, Min>);
  Context context(load_plan(argv[1], cpu<isa>(), known));

  const TensorType& type = context.program().inputs().at(0).type;
  const Tensor image(type.element(), type.shape.sizes());
  transfer_all(std::fread, argv[2], "rb", image);
  transfer_all(std::fwrite, argv[3], "wb", context.run({image}).at(0));
} catch (const Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
