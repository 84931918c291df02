#pragma once

/// What the models of scikit-learn, XGBoost and LightGBM need beside products and formulas:
/// decision trees, tables of categories, and the probabilities of support vector machines.

#include <tenon/core/memo.hpp>
#include <tenon/graph/graph.hpp>

namespace tenon {
namespace detail {

struct PackedForest;
class KeyTable;

}  // namespace detail

namespace ops {

struct TreeEnsemble {
  static constexpr auto sig = signature(
      {.name = "TreeEnsemble",
       .types = {"T: {f32, f64}"},
       .inputs = {"x: T[n, features]"},
       .outputs = {"y: T[n, targets]"},
       .doc = "Sends each row down decision trees, and combines the weights of the leaves "
              "that it reaches, in the order of the trees."});
  enum class Aggregate : std::uint8_t { sum, min, max };
  /// How a split compares a feature with its threshold. The numbers are ONNX's.
  enum class Test : std::uint8_t { at_most, less, at_least, greater, equal, unequal, member };
  /// A row of `splits`.
  struct Split {
    std::int32_t feature;
    std::int32_t test;
    /// What the test gives for NaN: 0 or 1.
    std::int32_t if_missing;
    /// Each is a split, or the bitwise complement of a leaf. Splits may share a child.
    std::int32_t true_child;
    std::int32_t false_child;
  };

  std::int64_t targets = 1;
  Aggregate aggregate = Aggregate::sum;
  Tensor roots{};
  Tensor splits{};
  Tensor thresholds{};
  Tensor members{};
  Tensor weights{};
  Tensor first_targets{};
  detail::Memo<detail::PackedForest> packed{};
  static constexpr auto attrs = fields(
      field("targets", &TreeEnsemble::targets, {.min = 1, .max = 1 << 30}),
      field("aggregate", &TreeEnsemble::aggregate,
            {.choices = "sum|min|max",
             .doc = "For min and max, NaN is no weight. A target without any weight is 0."}),
      field("roots", &TreeEnsemble::roots,
            {.doc = "i32[trees]: a split, or the bitwise complement of a leaf."}),
      field("splits", &TreeEnsemble::splits,
            {.doc = "i32[splits, 5]: a feature, a test (0 to 6 for <=, <, >=, >, ==, != and "
                    "membership), its result for NaN, and the children for true and for false."}),
      field("thresholds", &TreeEnsemble::thresholds, {.doc = "T[splits]."}),
      field("members", &TreeEnsemble::members,
            {.doc = "T[any]: the set of each test of membership in turn, with NaN after each."}),
      field("weights", &TreeEnsemble::weights,
            {.doc = "T[leaves, width]: what each leaf gives to a run of targets."}),
      field("first_targets", &TreeEnsemble::first_targets,
            {.doc = "i32[leaves]: where each run starts."}));

  void infer(Inference& types) const;
  AxisMap axis_map(const Ports& ports) const;
  ScratchSizes scratch(const Ports& ports) const;
  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs, Workspace& workspace);
  /// It is constant between its thresholds.
  std::vector<AnyValue> gradient(const Backward& /*node*/) const { return {AnyValue()}; }
};

struct FindKeys {
  static constexpr auto sig =
      signature({.name = "FindKeys",
                 .types = {"T: {i64, f32, f64}"},
                 .inputs = {"x: T[...]", "characters?: u8[n] // If given, x holds their spans."},
                 .outputs = {"positions: i64[...]"},
                 .doc = "The last position of each element among the keys, or else their number. "
                        "NaN finds NaN."});
  Tensor keys{};
  Tensor key_characters{};
  bool must_find = false;
  detail::Memo<detail::KeyTable> table{};
  static constexpr auto attrs = fields(
      field("keys", &FindKeys::keys, {.doc = "Of the type of x."}),
      field("key_characters", &FindKeys::key_characters, {.doc = "If the keys are their spans."}),
      field("must_find", &FindKeys::must_find, {.doc = "Any other element is an error."}));

  /// What it gives for the keys themselves.
  Tensor own_positions() const;

  void infer(Inference& types) const;
  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs, Workspace& workspace);
};

struct PairwiseCoupling {
  static constexpr auto sig = signature(
      {.name = "PairwiseCoupling",
       .types = {"T: {f32, f64}"},
       .inputs = {"logits: T[n, pairs] // For the first class of (0, 1), (0, 2) ... (1, 2) ..."},
       .outputs = {"probabilities: T[n, classes]"},
       .doc = "The probabilities of classes that best fit those within each pair. It iterates as "
              "LIBSVM does (Wu, Lin and Weng, 2004)."});
  std::int64_t classes = 2;
  static constexpr auto attrs =
      fields(field("classes", &PairwiseCoupling::classes, {.min = 2, .max = 1 << 15}));

  void infer(Inference& types) const;
  ScratchSizes scratch(const Ports& ports) const;
  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs, Workspace& workspace);
};

inline constexpr auto classical = operators<TreeEnsemble, FindKeys, PairwiseCoupling>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::classical)&);

}  // namespace tenon
