#pragma once

/// Builds the step of an operator from launches of the templates in `cuda/headers`:
///
///     steps.launch({"scale", "spectra.cuh", "spectra::Scale<f32>"}, count, count, factor, y);

#include "cuda/generated/launch.hpp"
#include "cuda/operators/calls.hpp"
#include "cuda/steps.hpp"

namespace tenon::detail::kernels::cuda {

/// A kernel that is a struct of its parameters, with a member `run`.
struct Instance {
  /// What profilers call it.
  std::string_view kind;
  std::string_view header;
  std::string type;
  int threads = 256;
};

/// Stands for a kernel's `FaultLine` among its arguments.
struct Faults {};

class StepList {
 public:
  StepList(Resources& resources, Scratch& scratch) : resources_(resources), scratch_(scratch) {}

  Resources& resources() const { return resources_; }
  Scratch& scratch() const { return scratch_; }
  Operand temporary(DType dtype, const Ints& shape) const;

  void add(Step step) { steps_.push_back(std::move(step)); }
  void clear(const Operand& y);
  void copy(const Operand& from, const Operand& to);
  /// The running sums of a vector of i64.
  Operand running_sums(const Operand& x);

  /// Launches about `threads` threads, if that is any. The arguments are the struct's members, in
  /// order. One that is a struct itself is a tuple.
  template <class... Members>
  void launch(const Instance& kernel, std::int64_t threads, const Members&... members) {
    Arguments arguments;
    (pass(arguments, members), ...);
    launch_with(kernel, threads, std::move(arguments));
  }

  /// For a step in which the host may wait for the GPU.
  void note_waiting() { waits_ = true; }
  OperatorStep finish() && { return {in_sequence(std::move(steps_)), waits_}; }

 private:
  template <class Member>
  void pass(Arguments& arguments, const Member& member) const {
    if constexpr (std::is_same_v<Member, Operand>) {
      arguments.add(resources_.resident(member));
    } else if constexpr (std::is_same_v<Member, Divisor>) {
      arguments.add(member);
    } else if constexpr (std::is_same_v<Member, Faults>) {
      arguments.add_fault_line();
    } else if constexpr (std::is_floating_point_v<Member>) {
      arguments.add(std::bit_cast<std::int64_t>(double{member}));
    } else if constexpr (std::is_scalar_v<Member>) {
      arguments.add(static_cast<std::int64_t>(member));
    } else {
      std::apply([&](const auto&... each) { (pass(arguments, each), ...); }, member);
    }
  }
  void launch_with(const Instance& kernel, std::int64_t threads, Arguments arguments);

  Resources& resources_;
  Scratch& scratch_;
  RecycledVector<Step> steps_;
  bool waits_ = false;
};

void add_steps(const SortCall& call, StepList& steps);
void add_steps(const UniqueCall& call, StepList& steps);
void add_steps(const SuppressionCall& call, StepList& steps);
void add_steps(const RowScatterCall& call, StepList& steps);
void add_steps(const RegionCall& call, StepList& steps);

// Each of these opens a library, and exists only if Tenon was built with its header.
#if __has_include(<cufft.h>)
void add_steps(const FourierCall& call, StepList& steps);
#endif
#if __has_include(<cusolverDn.h>)
void add_steps(const CholeskyCall& call, StepList& steps);
void add_steps(const SolveCall& call, StepList& steps);
void add_steps(const QrCall& call, StepList& steps);
void add_steps(const EighCall& call, StepList& steps);
void add_steps(const SvdCall& call, StepList& steps);
#endif
#if __has_include(<nccl.h>)
void add_steps(const StartAllReduceCall& call, StepList& steps);
void add_steps(const FinishAllReduceCall& call, StepList& steps);
#endif

}  // namespace tenon::detail::kernels::cuda
