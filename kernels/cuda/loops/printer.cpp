/// Prints the frame of a kernel: its parameters, and its loop over tasks.

#include "cuda/loops/printer.hpp"

#include "cuda/generated/source.hpp"
#include "print/steps_of_scan.hpp"

namespace tenon::detail::kernels::cuda {
namespace {

using print::StatementPrinter;
using print::ValuePrinter;

class KernelPrinter {
 public:
  KernelPrinter(const loops::Program& program, const LoopKernel& kernel,
                const std::vector<loops::Lifetime>& lifetimes)
      : p_(program),
        kernel_(kernel),
        stage_(kernel.stage),
        lifetimes_(lifetimes),
        values_(program, kernel, lifetimes),
        statements_(program, kernel, values_) {
    for (const Id access : accesses_of(p_, stage_)) arrays_.insert(p_.array_of(access));
  }

  PrintedKernel print() && {
    Ids sizes;
    for (const int array : arrays_) std::ranges::copy(p_.arrays[array].shape, back_inserter(sizes));
    for (const Id axis : kernel_.grid) sizes.push_back(p_.count_of(axis));
    print_frame([&] {
      values_.compute(sizes);
      if (kernel_.is_one_step) values_.define(stage_.time, "p.time");
      print_tasks();
    });

    // A thread issues an instruction every few cycles at best, however idle the GPU is.
    constexpr double lanes = 1 << 14;
    constexpr double latency = 6;
    constexpr double overhead = 20;
    const double threads = likely_volume(p_, kernel_.grid) * kernel_.team;
    return {values_.source.text(),
            kernel_.threads(),
            kernel_.team,
            kernel_.grid,
            {arrays_.begin(), arrays_.end()},
            values_.aligned_arrays,
            (values_.cost + overhead) * std::max(threads / lanes, latency)};
  }

 private:
  /// The arrays are parameters of a function of their own, where the compiler heeds `restrict`.
  void print_frame(const ValuePrinter::Body& body) {
    Source& source = values_.source;
    std::string parameters;
    std::string arguments;
    source.line("using Lanes = Team<", kernel_.team, ">;");
    source.line("struct Parameters {");
    source.line("i64 time;");
    source.line("u64 tasks;");
    source.line("FaultLine fault_line;");
    source.line("i64 sizes[", Ints::capacity(), "];");
    for (const int array : arrays_) {
      const std::string type =
          concat(statements_.written.contains(array) ? "" : "const ", p_.arrays[array].dtype, "*");
      source.line(type, " a", array, ";");
      parameters += concat(", ", type, " __restrict__ a", array);
      arguments += concat(", p.a", array);
    }
    source.line("};");
    source.line("__device__ __forceinline__ void body(const Parameters& p", parameters, ") {");
    source.line("const int lane = Lanes::lane();");
    source.line("Fault fault;");
    body();
    source.line("fault.report(p.fault_line);");
    source.line("}");
    source.line("__device__ void run(const Parameters& p) { body(p", arguments, "); }");
  }

  void print_tasks() {
    Source& source = values_.source;
    source.line("for (u64 task = Lanes::number(); task < p.tasks; task += Lanes::count()) {");
    source.line("u64 rest = task;");
    for (auto i = std::ssize(kernel_.grid) - 1; i > 0; --i) {
      const std::string count = values_.ref(p_.count_of(kernel_.grid[i]));
      values_.define(kernel_.grid[i], concat("rest % ", count));
      source.line("rest /= ", count, ";");
    }
    if (!kernel_.grid.empty()) values_.define(kernel_.grid[0], "rest");
    if (kernel_.loops_over_time()) {
      print_scan(p_, kernel_, lifetimes_, values_, statements_);
    } else {
      statements_.print(stage_.statements);
    }
    source.line("}");
  }

  const loops::Program& p_;
  const LoopKernel& kernel_;
  const loops::Stage& stage_;
  const std::vector<loops::Lifetime>& lifetimes_;
  std::set<int> arrays_;
  ValuePrinter values_;
  StatementPrinter statements_;
};

}  // namespace

PrintedKernel print_kernel(const loops::Program& program, const LoopKernel& kernel,
                           const std::vector<loops::Lifetime>& lifetimes) {
  return KernelPrinter(program, kernel, lifetimes).print();
}

}  // namespace tenon::detail::kernels::cuda
