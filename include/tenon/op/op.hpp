#pragma once

/// `Op`, which holds an operator of any type at run time:
///
///     Op op = ops::LeakyRelu{.alpha = 0.1F};
///     op = op.with("alpha", 0.2);
///     const float alpha = op.as<ops::LeakyRelu>()->alpha;
///
/// The type that defines an operator is its *descriptor*: an aggregate with a signature, attributes
/// and a body. `docs/operators.md` shows how to write one.

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <tenon/core/permutation.hpp>
#include <tenon/op/attributes.hpp>
#include <tenon/op/axes.hpp>
#include <tenon/op/inference.hpp>
#include <tenon/op/signature.hpp>

namespace tenon {

class AnyValue;
class Op;
class Backward;
class Graph;
class Workspace;
struct Reach;
struct Relayout;
struct Rule;
struct TrainingStep;

/// The result of a descriptor's `layouts`: the layout that each input must have, and that each
/// output gets. A layout that is undefined or missing leaves its port free.
struct PortLayouts {
  std::vector<Layout> inputs;
  std::vector<Layout> outputs;
};

/// The property by which a back end asks for layouts. Each input has a list of choices, such as
/// `"NHWC|NCHW"`, and is reordered to the first unless it has one of them. An empty list takes any.
struct AcceptedLayouts {
  List<std::string_view, 10> inputs;
  std::string_view output{};
};

/// The result of a descriptor's `scratch`: the bytes that its kernel needs while it runs.
struct ScratchSizes {
  std::int64_t shared = 0;
  std::int64_t per_thread = 0;
};

/// A type that describes an operator.
template <class D>
concept Descriptor = std::is_same_v<decltype(D::sig), const ParsedSignature>;

namespace detail {

class Lowering;
class Traced;

/// Identifies a type by address, without RTTI and without linking anything of it. It is writable
/// so that no linker merges two of them.
template <class T>
inline constinit char type_tag = 0;

/// A tensor as a kernel-form body receives it. An input that was left out has no shape.
struct RawTensor {
  void* data;
  const Ints* shape;
  DType dtype;
};
using KernelFunction = void (*)(const void* descriptor, std::span<const RawTensor> inputs,
                                std::span<const RawTensor> outputs, Workspace& workspace);

/// One attribute of a descriptor, with accessors that do not need the descriptor's type.
struct AttributeInfo {
  std::string_view name;
  FieldOptions options;
  bool is_subgraph;
  AttributeValue (*get)(const void* descriptor);
  void (*set)(void* descriptor, const AttributeValue& value);
  bool (*in_bounds)(const void* descriptor);
  /// The member itself if it is an `Ints`, and otherwise this is null. Unlike `get` and `set`, it
  /// allocates nothing.
  Ints* (*integers)(void* descriptor) = nullptr;
};

/// A descriptor type as plain data, so that graphs and passes are ordinary compiled code. Each
/// function takes the descriptor first, and is null if that lacks the hook or the form of body.
/// `docs/operators.md` describes them.
struct OpRecord {
  const Signature* sig = nullptr;
  const void* tag = nullptr;
  /// A user's operator may have the name of a built-in one, so only `tag` identifies an operator.
  bool is_builtin = false;
  std::span<const AttributeInfo> attributes{};
  /// Allocates a copy of the descriptor, or a default one if the pointer is null.
  std::shared_ptr<void> (*create)(const void* descriptor) = nullptr;

  int (*input_count)(const void*) = nullptr;
  int (*output_count)(const void*) = nullptr;
  Dictionary (*input_annotations)(const void*, int input) = nullptr;
  void (*infer)(const void*, Inference&) = nullptr;
  Along along{};
  AxisMap (*axis_map)(const void*, const Ports&) = nullptr;
  std::optional<Reach> (*reach)(const void*, const Ports&, int axis) = nullptr;
  std::optional<Relayout> (*relayout)(const void*, const Ports&, const Permutation&) = nullptr;
  PortLayouts (*layouts)(const void*, const Ports&, std::span<const Layout>) = nullptr;
  std::vector<Rule> (*rules)() = nullptr;
  std::vector<AnyValue> (*gradient)(const void*, const Backward&) = nullptr;
  std::vector<AnyValue> (*in_training)(const void*, const std::vector<AnyValue>&,
                                       const TrainingStep&) = nullptr;

  Traced (*trace)(const void*, const Traced* inputs) = nullptr;
  /// Indexed bodies use this too, since tracing turns them into compositions.
  void (*compose)(const void*, const Ports&, const std::vector<AnyValue>& inputs,
                  std::vector<AnyValue>& outputs) = nullptr;
  KernelFunction compute = nullptr;
  ScratchSizes (*scratch)(const void*, const Ports&) = nullptr;
  void (*lower)(const void*, Lowering&) = nullptr;

  // Passes reach these through the record, so a program links them only with their operator.

  /// For `raise_operators`.
  std::vector<Rule> (*raising_rules)() = nullptr;
  /// Rewrites a graph so that this operator does the work of others.
  Graph (*form)(Graph) = nullptr;
  /// Rewrites a graph that has this operator for the CPU's kernels in low precision. It runs before
  /// folding could turn narrow weights into wide ones, and again once all weights are derived.
  Graph (*with_narrow_weights)(Graph) = nullptr;
  /// Whether the only output may have the memory of an input, where the signature cannot say.
  bool (*may_overwrite)(const void*, int input) = nullptr;
  /// The operator that takes this one's place once a back end has packed its weights.
  Op (*for_packed_weights)(const Ints& sides) = nullptr;
  /// The operator that a plan uses where nothing reads this one's other outputs.
  Op (*first_output_alone)(const void*) = nullptr;
};

/// Defined in `record.hpp`.
template <class D>
constexpr const OpRecord& record_of();

}  // namespace detail

/// An operator with its attribute values, as a node holds it. Immutable and cheap to copy.
class Op {
 public:
  /// Throws if an attribute is out of bounds.
  template <Descriptor D>
  Op(const D& descriptor) : Op(detail::record_of<D>(), &descriptor) {}
  /// Takes the default attributes, unless a descriptor of the record's type is given.
  explicit Op(const detail::OpRecord& record, const void* descriptor = nullptr);

  const Signature& sig() const { return *record_->sig; }
  std::string_view name() const { return sig().name; }
  /// Returns the number of inputs, if the attributes decide it.
  std::optional<int> input_count() const;
  int output_count() const;
  int visible_output_count() const { return output_count() - sig().hidden_outputs(); }
  /// Returns the name of the port. The tensors of a variadic port are numbered from 0.
  std::string input_name(int i) const;
  std::string output_name(int i) const;

  /// Returns the descriptor if this is a `D` with no deferred attribute, and otherwise null.
  template <Descriptor D>
  const D* as() const {
    return is(&detail::type_tag<D>) ? static_cast<const D*>(descriptor()) : nullptr;
  }
  template <Descriptor D>
  bool is() const {
    return as<D>() != nullptr;
  }

  std::vector<std::string_view> attribute_names() const;
  AttributeValue attribute(std::string_view name) const;
  /// Returns this operator with one attribute changed. The value may be of any type that converts
  /// without loss of meaning, such as 1 for true, or a tensor for a list.
  [[nodiscard]] Op with(std::string_view attribute, const AttributeValue& value) const;

  /// Returns the attributes as text that `parse` reads back exactly. It leaves out tensors,
  /// subgraphs and deferred attributes.
  Dictionary dictionary() const;
  /// Sets attributes from text. Python's spellings work too: `True`, `(3,)`, `(2L, 3L)`, `None`.
  [[nodiscard]] Op parse(const Dictionary& attributes) const;

  /// Chooses the type variables that no input fixes, in the order of the signature.
  [[nodiscard]] Op with_types(const List<DType, Signature::max_types>& chosen) const;
  const List<DType, Signature::max_types>& chosen_types() const { return chosen_types_; }

  /// Makes an attribute come from a tensor that the graph computes, as Reshape's often does.
  /// The node takes one more input for each, after all its ports and in the order of `attrs`.
  /// Constant folding turns it into a plain attribute once the tensor is known.
  [[nodiscard]] Op deferring(std::string_view attribute) const;
  std::vector<std::string_view> deferred() const;
  int deferred_count() const;
  /// Returns this operator with its deferred attributes set to `values`.
  [[nodiscard]] Op resolved(std::span<const Tensor> values) const;

  friend bool operator==(const Op& a, const Op& b);

  // Internal.
  const detail::OpRecord& record() const { return *record_; }
  const void* descriptor() const { return descriptor_.get(); }
  bool is(const void* tag) const { return record_->tag == tag && deferred_ == 0; }

 private:
  int find_attribute(std::string_view attribute) const;
  void check_bounds() const;

  const detail::OpRecord* record_;
  std::shared_ptr<const void> descriptor_;
  List<DType, Signature::max_types> chosen_types_;
  /// Bit `i` is set if attribute `i` is deferred.
  std::uint32_t deferred_ = 0;
};

/// The result of a descriptor's `relayout`: an operator that does the same work on transposed
/// tensors, and the transpose of each port. Ports beyond a list's end are left alone.
struct Relayout {
  Op op;
  std::vector<Permutation> inputs;
  std::vector<Permutation> outputs;
};

/// The result of a descriptor's `reach`: the receptive field along one axis of input 0. With that
/// axis padded, output `i` reads its positions `i + tap * dilation`.
struct Reach {
  std::int64_t taps = 1;
  std::int64_t dilation = 1;
  /// The padding at each end of the axis. A negative padding crops.
  std::int64_t before = 0;
  std::int64_t after = 0;
  /// If the padding is one constant, it is either `fill` or the scalar at input `fill_input`.
  std::optional<double> fill{};
  std::optional<int> fill_input{};
  /// Makes the operator without that padding, at another dilation. It is null if the operator would
  /// then have nothing left to do.
  std::function<Op(std::int64_t dilation)> unpadded{};
};

}  // namespace tenon
