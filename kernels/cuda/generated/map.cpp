/// Prints a map as a kernel. The text depends only on the formula, the types and the rank. Sizes,
/// strides and literals are arguments, so other sizes need no other kernel.

#include "cuda/generated/launch.hpp"
#include "cuda/generated/source.hpp"
#include "cuda/steps.hpp"
#include "engine/registers.hpp"

namespace tenon::detail::kernels::cuda {
namespace {

class MapPrinter {
 public:
  explicit MapPrinter(const MapCall& call)
      : call_(call), operands_(call.inputs.begin(), call.inputs.end()) {
    operands_.insert(operands_.end(), call.outputs.begin(), call.outputs.end());
    rank_ = std::max(operands_.back().shape.size(), 1);
    const RecycledVector<int> readers = count_readers(call.formula);
    for (int i = 0; i < std::ssize(readers); ++i) {
      const Primitive primitive = call.formula.code[i].primitive;
      if (readers[i] > 0 && primitive == Primitive::load) loads_.push_back(i);
      if (readers[i] > 0 && primitive == Primitive::literal) literals_.push_back(i);
    }
    width_ = choose_width();
  }

  Step step(Resources& resources) const {
    constexpr int threads = 256;
    const std::vector<MergedAxis> axes = merged_axes();
    const std::int64_t packs_in_row = ceil_div(axes[0].size, width_);
    const std::int64_t packs = operands_.back().size() / axes[0].size * packs_in_row;
    Arguments arguments;
    for (const std::int64_t each : {packs, axes[0].size, std::ssize(axes)}) arguments.add(each);
    for (int i = 0; i < rank_; ++i)
      arguments.add(Divisor(i == 0 ? packs_in_row : i < std::ssize(axes) ? axes[i].size : 1));

    std::vector<Address> addresses(operands_.size());
    // Backwards, so that the upload of a constant's imaginary parts covers its real ones too.
    std::transform(operands_.rbegin(), operands_.rend(), addresses.rbegin(),
                   [&](const Operand& operand) { return resources.resident(operand); });
    for (std::size_t k = 0; k < operands_.size(); ++k) {
      arguments.add(addresses[k]);
      for (int i = 0; i < rank_; ++i)
        arguments.add(i < std::ssize(axes) ? stride(operands_[k], axes[i]) : 0);
    }
    for (const int i : literals_) arguments.add(std::bit_cast<std::int64_t>(code(i).bits));
    return Launch({"map", "map.cuh", threads, text()}, std::move(arguments),
                  ceil_div(packs, threads), resources);
  }

 private:
  struct MergedAxis {
    std::int64_t size;
    /// The innermost of the operands' axes that it is made of, or -1 if there is none.
    int first;
  };

  const Instruction& code(int i) const { return call_.formula.code[i]; }
  static std::int64_t stride(const Operand& operand, const MergedAxis& axis) {
    return axis.first < 0 ? 1 : operand.strides[axis.first];
  }

  /// A thread moves 16 bytes of its narrowest operand, unless that takes too many registers or
  /// copies of the formula.
  int choose_width() const {
    constexpr std::size_t most_instructions = 1024;
    constexpr std::size_t most_held_bytes = 384;
    int narrowest = sizeof(double);
    for (const Operand& operand : operands_)
      narrowest = std::min(narrowest, size_of(operand.dtype));
    std::size_t held = 0;
    for (const int i : loads_) held += size_of(code(i).lane);
    for (const int i : call_.formula.results) held += size_of(code(i).lane);
    int width = widest_word / std::max(narrowest, 2);
    while (width > 1 && (width * call_.formula.code.size() > most_instructions ||
                         width * held > most_held_bytes)) {
      width /= 2;
    }
    return width;
  }

  /// As few as describe the walk of every operand, from the innermost.
  std::vector<MergedAxis> merged_axes() const {
    const Ints& shape = operands_.back().shape;
    std::vector<MergedAxis> axes;
    for (int i = shape.size() - 1; i >= 0; --i) {
      if (shape[i] == 1) continue;
      const auto continues = [&](const Operand& operand) {
        return operand.strides[i] == axes.back().size * stride(operand, axes.back());
      };
      if (!axes.empty() && std::ranges::all_of(operands_, continues)) {
        axes.back().size *= shape[i];
      } else {
        axes.push_back({shape[i], i});
      }
    }
    if (axes.empty()) axes.push_back({1, -1});
    return axes;
  }

  /// All loads come before the first store, so outputs may overwrite inputs.
  std::string text() const {
    Source source;
    source.line("struct Parameters {");
    source.line("Walk<", rank_, "> walk;");
    for (std::size_t k = 0; k < operands_.size(); ++k)
      source.line("View<", operands_[k].dtype, ", ", rank_, "> a", k, ";");
    for (const int i : literals_) source.line("u64 literal", i, ";");
    source.line("};");

    source.line("__device__ void run(const Parameters& p) {");
    source.line("for (i64 pack = thread_number(); pack < p.walk.packs; pack += thread_count()) {");
    source.line("const Cursor<", width_, ", ", rank_, "> cursor(p.walk, pack);");
    for (const int i : loads_) {
      source.line(code(i).lane, " x", i, "[", width_, "];");
      source.line("cursor.read(x", i, ", p.a", code(i).arguments[0], ");");
    }
    const RecycledVector<int>& results = call_.formula.results;
    for (std::size_t k = 0; k < results.size(); ++k)
      source.line(code(results[k]).lane, " y", k, "[", width_, "];");
    source.line("#pragma unroll");
    source.line("for (int e = 0; e < ", width_, "; ++e) {");
    print_formula(source, call_.formula, [&](int i) {
      return code(i).primitive == Primitive::load
                 ? concat("x", i, "[e]")
                 : literal_from(concat("p.literal", i), code(i).lane);
    });
    for (std::size_t k = 0; k < results.size(); ++k)
      source.line("y", k, "[e] = v", results[k], ";");
    source.line("}");
    for (std::size_t k = 0; k < results.size(); ++k)
      source.line("cursor.write(y", k, ", p.a", call_.inputs.size() + k, ");");
    source.line("}");
    source.line("}");
    return source.text();
  }

  const MapCall& call_;
  /// The inputs, and then the outputs.
  std::vector<Operand> operands_;
  /// These are positions in the formula.
  std::vector<int> loads_;
  std::vector<int> literals_;
  int rank_ = 1;
  int width_ = 1;
};

}  // namespace

Step prepare(const MapCall& call, Resources& resources, Scratch& /*scratch*/) {
  return MapPrinter(call).step(resources);
}

Step with_epilogue(Step step, const std::optional<MapCall>& epilogue, Resources& resources,
                   Scratch& scratch) {
  return epilogue ? in_sequence({std::move(step), prepare(*epilogue, resources, scratch)}) : step;
}

}  // namespace tenon::detail::kernels::cuda
