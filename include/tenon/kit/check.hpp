#pragma once

/// Tests an operator against the laws that every operator must obey, under any test framework or
/// none:
///
///     const CheckReport report = check_operator(Elu{.alpha = 0.5F});
///     if (!report.ok()) std::cerr << to_string(report);

#include <functional>
#include <map>

#include <tenon/kit/sample.hpp>
#include <tenon/op/registry.hpp>
#include <tenon/runtime/backend.hpp>

namespace tenon {

/// What must hold of every operator. `docs/testing-operators.md` describes each.
enum class Law : std::uint8_t {
  shapes,
  reference,
  types,
  vectors,
  backends,
  threads,
  fusion,
  in_place,
  layout,
  axes,
  gradient,
  second_gradient,
  jvp,
  vmap,
  file
};

std::string to_string(Law law);

struct CheckOptions {
  /// By default the samples follow from the signature. Either way, variants with awkward sizes,
  /// such as 0 and 1, are tried too.
  std::vector<Sample> samples{};
  /// Computes the outputs independently, from the inputs. They are converted to the right types.
  std::function<std::vector<Tensor>(const std::vector<Tensor>&)> reference{};
  /// Supplies the operator's properties, such as kernels.
  Registry registry{};
  /// Other back ends to compare with the CPU, as in `{cuda()}`.
  std::vector<Backend> backends{};
  /// Leaves out combinations of input types that the signature allows but the operator refuses.
  std::function<bool(const std::vector<DType>&)> takes{};
  std::vector<Law> skip{};
  /// Multiplies every tolerance, for an operator that is ill-conditioned.
  double slack = 1;
};

struct CheckReport {
  struct Failure {
    Law law;
    /// The types and shapes, and what went wrong with them.
    std::string message;
  };

  std::string name;
  /// The first failure of each law.
  std::vector<Failure> failures{};
  /// How many trials obeyed each law. A law that never applied is absent.
  std::map<Law, int> passed{};

  bool ok() const { return failures.empty(); }
};

/// Lists the failures, and then which laws held and which never applied.
std::string to_string(const CheckReport& report);

namespace detail {
/// The `file` law loads the operator with `names`, unless the options' registry has it.
CheckReport check_operator(const Op& op, const CheckOptions& options, const Registry& names);
}  // namespace detail

/// Tries each law on each combination of types. It is seeded, so it finds the same each time.
template <Descriptor D>
CheckReport check_operator(const D& op, const CheckOptions& options = {}) {
  return detail::check_operator(op, options, operators<D>);
}

/// Checks an operator that was chosen at run time. The options' registry must have it.
inline CheckReport check_operator(const Op& op, const CheckOptions& options) {
  return detail::check_operator(op, options, {});
}

}  // namespace tenon
