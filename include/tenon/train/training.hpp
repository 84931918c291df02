#pragma once

/// Passes that turn a network into a training step, and back:
///
///     Context context(compile(minimise("loss", Adam{.rate = 1e-3})(network)));
///     for (const std::vector<Tensor>& batch : batches) context.run(batch);
///     Graph trained = freeze(context)(network);
///
/// All that a step changes is in variables, so a context's variables are a whole checkpoint.

#include <filesystem>
#include <variant>

#include <tenon/io/array_file.hpp>
#include <tenon/pass/half_options.hpp>
#include <tenon/runtime/program.hpp>
#include <tenon/train/gradient.hpp>

namespace tenon {

/// Stochastic gradient descent, with the same steps as PyTorch's SGD.
struct Sgd {
  double rate = 0.01;
  double momentum = 0;
  /// This times the weight is added to the gradient.
  double weight_decay = 0;
  bool nesterov = false;
};

/// Takes the same steps as PyTorch's AdamW, which without weight decay is Adam.
struct Adam {
  double rate = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
};

using Optimiser = std::variant<Sgd, Adam>;

/// The f64 variable that holds the optimiser's rate. Set it between runs for a schedule.
inline constexpr std::string_view learning_rate_variable = "optimiser/rate";
/// The f32 variable that the loss is multiplied by when training in f16, so that small gradients do
/// not vanish. A step whose gradients overflow is skipped, and halves it.
inline constexpr std::string_view loss_scale_variable = "optimiser/loss_scale";

struct TrainingOptions {
  /// The variables to update. Empty means all that the loss has a gradient for, but for statistics
  /// and those that the graph itself writes.
  std::vector<std::string> parameters{};
  /// If true, dropout drops and batch norm uses the batch's statistics.
  bool training_mode = true;
  std::int64_t seed = 0;
  Recompute recompute{};
  /// With f16 or bf16, the step computes in that type, as after `half_precision`. Variables and the
  /// optimiser stay in f32.
  std::optional<HalfPrecisionOptions> half{};
};

namespace passes {

struct Trainable {
  std::function<bool(const Node&)> chosen;
  Graph operator()(const Graph& graph) const;
};

struct TrainingMode {
  std::int64_t seed;
  Graph operator()(Graph graph) const;
};

struct Minimise {
  std::string loss;
  Optimiser optimiser;
  TrainingOptions options;
  Graph operator()(Graph graph) const;
};

struct Freeze {
  const Context* context;
  Graph operator()(const Graph& graph) const;
};

}  // namespace passes

/// Makes variables of the real and complex constants that are `chosen`, as a loaded model's weights
/// must become. By default those are all but scalars and the values of deferred attributes.
inline passes::Trainable trainable(std::function<bool(const Node&)> chosen = {}) {
  return {std::move(chosen)};
}

/// Replaces each operator that has an `in_training` hook by the nodes which that adds.
inline passes::TrainingMode training_mode(std::int64_t seed = 0) { return {seed}; }

/// Makes each run a step that lowers the output `loss`, or the sum of its elements. The outputs are
/// those from before the step.
inline passes::Minimise minimise(std::string loss, const Optimiser& optimiser,
                                 TrainingOptions options = {}) {
  return {std::move(loss), optimiser, std::move(options)};
}

/// Gives each variable the value that `context` has under its name. Those that the graph never
/// writes become constants. The context must outlive the pass.
inline passes::Freeze freeze(const Context& context) { return {&context}; }
void freeze(const Context&& context) = delete;

/// Writes all variables by name, as `save_arrays` does: in `.safetensors` or `.params`.
void save_checkpoint(const std::filesystem::path& file, const Context& context,
                     const ArrayMetadata& metadata = {});
/// Sets every variable, or throws and sets none. Other arrays in the file are ignored.
void load_checkpoint(const std::filesystem::path& file, Context& context);

}  // namespace tenon
