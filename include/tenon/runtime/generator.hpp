#pragma once

/// Generates tokens with a decoder that was exported with its key-value cache:
///
///     Generator generator(load_onnx("decoder.onnx"));
///     std::int64_t token = generator.prompt(ids);
///     while (token != end_of_text) token = generator.step(token);

#include <tenon/runtime/compile.hpp>

namespace tenon {

namespace detail {
class GeneratorState;
}

/// How the next token is chosen from its logits.
struct Sampling {
  /// With 0, the likeliest token is taken. Otherwise the logits are divided by this, and one is
  /// drawn.
  float temperature = 0;
  /// Unless it is 0, only this many of the likeliest tokens can be drawn.
  std::int64_t top_k = 0;
  /// Of those, only the likeliest whose probabilities reach this sum.
  float top_p = 1;
  std::uint64_t seed = 0;
};

struct GeneratorOptions {
  /// The most tokens that the cache holds.
  std::int64_t capacity = 2048;
  Sampling sampling{};
  Backend backend = cpu();
  /// As in `CompileOptions`.
  bool optimise = true;
};

/// One sequence on its way through a decoder. `docs/decoding.md` says which inputs and outputs that
/// must have. A call that throws leaves the sequence as it was.
class Generator {
 public:
  explicit Generator(Graph decoder, const GeneratorOptions& options = {});
  Generator(const Generator&) = delete;
  Generator(Generator&& other) noexcept;
  Generator& operator=(const Generator&) = delete;
  Generator& operator=(Generator&& other) noexcept;
  ~Generator();

  /// The decoder's inputs that the generator cannot fill in, such as an encoder's results.
  const std::vector<NamedType>& other_inputs() const;
  /// Gives some of those, for all later calls. The tensors are shared, not copied.
  void set_inputs(const NamedTensors& inputs);

  /// Appends tokens to the sequence, and returns the one that is chosen to follow them.
  std::int64_t prompt(std::span<const std::int64_t> ids);
  std::int64_t step(std::int64_t id) { return prompt({&id, 1}); }
  /// Those that the last token was chosen from. After `rewind` or a failed run there are none.
  std::span<const float> logits() const;

  /// The number of tokens that have been appended.
  std::int64_t length() const;
  /// Forgets all but the first `length` of them.
  void rewind(std::int64_t length);
  /// Forgets them all, and starts the random numbers again.
  void reset();

  const Program& program() const;

  /// Internal. For the program of another generator, which has this capacity.
  Generator(Program decoder, std::int64_t capacity, const Sampling& sampling);

 private:
  std::unique_ptr<detail::GeneratorState> state_;
};

}  // namespace tenon
