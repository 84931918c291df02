#pragma once

/// Saved plans: a compiled program with its packed weights, in a file that is mapped and runs at
/// once.
///
///     save_plan(load_onnx("model.onnx"), "model.plan");
///     const Model model(load_plan("model.plan"));
///
/// Such a file is a cache, not an archive: only the same build of Tenon loads it, on the same
/// instruction set. `docs/deploying/plans.md` says more, and how far it is trusted.

#include <filesystem>

#include <tenon/op/running_record.hpp>
#include <tenon/runtime/generator.hpp>

namespace tenon {

struct PlanOptions {
  /// Its back end must be a CPU. The number of threads does not matter.
  CompileOptions compile{};
  /// Where sizes are open, the file has the plans that likely inputs need, and those that these do.
  /// An example is a shape for each input.
  std::vector<std::vector<Ints>> examples{};
  /// For a decoder: the most tokens that the cache of its generator holds.
  std::int64_t capacity = 2048;
};

/// Compiles the graph, and replaces the file in one step. If it is a decoder, the file also holds
/// the plans of its generator, on the same weights.
void save_plan(Graph graph, const std::filesystem::path& file, const PlanOptions& options = {});

namespace ops {
struct Attention;
struct Conv;
struct ConvTranspose;
struct LinearAttention;
struct MatMul;
struct MatMulInteger;
struct MatMulNBits;
}  // namespace ops

namespace detail {

struct Target;

/// The private operators that passes make of a public one, such as a product with packed weights.
inline Records planned_forms(const void* /*other*/) { return {}; }
Records planned_forms(const ops::Attention* op);
Records planned_forms(const ops::Conv* op);
Records planned_forms(const ops::ConvTranspose* op);
Records planned_forms(const ops::LinearAttention* op);
Records planned_forms(const ops::MatMul* op);
Records planned_forms(const ops::MatMulInteger* op);
Records planned_forms(const ops::MatMulNBits* op);

}  // namespace detail

/// The operators that a plan may use.
class PlanOperators {
 public:
  /// All built-in operators, and those of the registry. This links the passes, which a few
  /// operators need as their sizes change.
  PlanOperators(Registry registry = {});
  template <class... Parts>
  PlanOperators(const StaticRegistry<Parts...>& registry) : PlanOperators(Registry(registry)) {}

  /// Only the operators of these families or `operators<...>`, and the structural ones. A program
  /// that loads its plans with this links no pass, and only what runs those operators.
  template <class... Families>
  static PlanOperators only(const Families&... families) {
    PlanOperators chosen(&structural_only);
    (chosen.add(families), ...);
    return chosen;
  }

  // Internal.
  std::vector<const detail::OpRecord*> named;
  std::vector<const detail::OpRecord*> planned;
  std::function<std::shared_ptr<const detail::Target>(Backend, bool optimise)> target_on;

 private:
  explicit PlanOperators(void (*fill)(PlanOperators&)) { fill(*this); }
  static void structural_only(PlanOperators& chosen);

  void add(detail::Records records, std::initializer_list<detail::Records> planned_forms);
  template <class... Ds>
  void add(const StaticRegistry<detail::OpSet<Ds...>>& /*family*/) {
    add(detail::running_records<Ds...>,
        {detail::planned_forms(static_cast<const Ds*>(nullptr))...});
  }
};

/// Maps the file, and checks all of it on the back end's threads. It must not be written to while
/// the program lives, but it may be replaced. Of the back end, only the instruction set and the
/// threads count.
Program load_plan(const std::filesystem::path& file, const Backend& backend = cpu(),
                  const PlanOperators& known = {});

/// Likewise for the generator of a decoder.
Generator load_generator(const std::filesystem::path& file, const Sampling& sampling = {},
                         const Backend& backend = cpu(), const PlanOperators& known = {});

}  // namespace tenon
