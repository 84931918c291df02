/// There is a plan for each power of two, and a block runs on the least that holds it. What follows
/// the block cannot affect it, since the model is causal, and the next block overwrites it.

#include <cstring>
#include <deque>

#include <tenon/runtime/stream.hpp>

#include "op/attributes.hpp"
#include "runtime/interface.hpp"
#include "runtime/stages.hpp"
#include "runtime/storage.hpp"
#include "runtime/streaming/causal.hpp"

namespace tenon {
namespace detail {

/// An input or an output, seen as rows that each run along the signal.
struct StreamTrack {
  /// -1 if it is given whole with each block.
  int axis = -1;
  std::int64_t rows = 1;
  std::int64_t step_bytes = 0;
};

static Program fixed_program(Graph graph, const CompileOptions& options) {
  graph = folded(std::move(graph), options);
  for (const auto& types : {input_types(graph), output_types(graph)}) {
    for (const auto& [name, type] : types) {
      require(type.is_static(), in_quotes(name), " is ", type,
              ", but a stream must know its shape and type before it runs");
    }
  }
  return compile_once(std::move(graph), options);
}

/// What copies of a stream share.
struct StreamPlans {
  /// From the shortest block to the longest.
  std::vector<Program> programs;
  std::vector<std::int64_t> blocks;
  std::vector<NamedType> inputs;
  std::vector<NamedType> outputs;
  /// For the inputs and then the outputs.
  std::vector<StreamTrack> tracks;
  bool takes_position = false;

  StreamPlans(Graph graph, const StreamOptions& options) : takes_position(!options.axis.empty()) {
    const CompileOptions compilation{options.backend, options.optimise};
    require(!compilation.backend.engines().device(), "a Stream runs on the CPU");
    if (!takes_position) {
      programs.push_back(fixed_program(std::move(graph), compilation));
      inputs = programs[0].inputs();
      outputs = programs[0].outputs();
      tracks.resize(inputs.size() + outputs.size());
      return;
    }
    graph = prepare_weights(std::move(graph), compilation);
    const std::int64_t longest = options.max_block;
    std::vector<int> axes;
    for (std::int64_t size = 1; blocks.empty() || blocks.back() < longest; size *= 2) {
      blocks.push_back(std::min(size, longest));
      BlockGraph made = for_blocks(graph, {options.axis, blocks.back(), longest, true});
      programs.push_back(fixed_program(std::move(made.graph), compilation));
      axes = std::move(made.axes);
    }
    inputs = programs[0].inputs();
    inputs.pop_back();
    outputs = programs[0].outputs();
    for (auto* types : {&inputs, &outputs}) {
      for (NamedType& each : *types) add_track(each.type, axes[tracks.size()], options.axis);
    }
  }

  /// Takes the type for blocks of 1, and opens its axis.
  void add_track(TensorType& type, int axis, const std::string& name) {
    StreamTrack& track = tracks.emplace_back(StreamTrack{axis});
    if (axis < 0) return;
    track.rows = type.shape.slice(0, axis).element_count();
    track.step_bytes = type.byte_size() / std::max<std::int64_t>(track.rows, 1);
    type.shape[axis] = name;
  }
};

class StreamState {
 public:
  explicit StreamState(std::shared_ptr<const StreamPlans> plans) : plans_(std::move(plans)) {
    std::int64_t bytes = 0;
    for (const Program& each : plans_->programs) bytes = std::max(bytes, each.arena_bytes());
    // Zeroed, so that the first run meets no page fault.
    arena_ = Tensor(DType::u8, {bytes});
    for (const Program& each : plans_->programs) {
      storages_.emplace_back(each, arena_.data(), storages_.empty() ? nullptr : &storages_.front());
    }
    for (const StreamTrack& track : plans_->tracks) {
      const std::int64_t steps = track.axis < 0 ? 0 : plans_->blocks.back();
      stages_.emplace_back(DType::u8, Ints{track.rows, steps, track.step_bytes});
    }
    reset();
  }

  const std::shared_ptr<const StreamPlans>& plans() const { return plans_; }

  void reset() {
    storages_[0].reset_variables();
    position_ = 0;
  }

  void copy_state(const StreamState& other) {
    storages_[0].copy_variables(other.storages_[0]);
    position_ = other.position_;
  }

  /// Of the inputs' block, or 0 if no axis is streamed.
  std::int64_t length_of(std::span<const Tensor> inputs) const {
    check_tensors("input", plans_->inputs, inputs);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (plans_->tracks[i].axis >= 0) return inputs[i].shape()[plans_->tracks[i].axis];
    }
    return 0;
  }

  void run(std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
    const Block whole{inputs, outputs, length_of(inputs)};
    check_tensors("output", plans_->outputs, outputs);
    for (std::size_t i = 0; i < plans_->tracks.size(); ++i) {
      const int axis = plans_->tracks[i].axis;
      if (axis < 0 || whole[i].shape()[axis] == whole.length) continue;
      fail("every input and output must have ", whole.length, " steps, but one is ",
           whole[i].type());
    }
    if (!plans_->takes_position) return run_part(storages_[0], whole, 0, 0, 0);
    const std::vector<std::int64_t>& blocks = plans_->blocks;
    for (std::int64_t start = 0; start < whole.length; start += blocks.back()) {
      const std::int64_t count = std::min(blocks.back(), whole.length - start);
      const auto plan = std::ranges::lower_bound(blocks, count) - blocks.begin();
      run_part(storages_[plan], whole, start, count, blocks[plan]);
      position_ += count;
    }
  }

 private:
  /// What the caller gave.
  struct Block {
    std::span<const Tensor> inputs;
    std::span<const Tensor> outputs;
    std::int64_t length;

    const Tensor& operator[](std::size_t i) const {
      return i < inputs.size() ? inputs[i] : outputs[i - inputs.size()];
    }
  };

  /// Runs `count` steps from `start`, on a plan for `room`.
  void run_part(Storage& storage, const Block& whole, std::int64_t start, std::int64_t count,
                std::int64_t room) {
    const std::size_t inputs = whole.inputs.size();
    const auto is_staged = [&](const StreamTrack& track) {
      return track.axis >= 0 && (count < room || (track.rows > 1 && count < whole.length));
    };
    // Calls `f(caller's, staged, bytes of a step)` for each row of the tracks that are staged.
    const auto for_each_row = [&](std::size_t first, std::size_t last, const auto& f) {
      for (std::size_t i = first; i < last; ++i) {
        const StreamTrack& track = plans_->tracks[i];
        for (std::int64_t row = 0; row < track.rows && is_staged(track); ++row) {
          f(whole[i].data() + (row * whole.length + start) * track.step_bytes,
            stages_[i].data() + row * room * track.step_bytes, track.step_bytes);
        }
      }
    };

    auto given = storage.given().begin();
    for (std::size_t i = 0; i <= plans_->tracks.size(); ++i) {
      if (i == inputs && plans_->takes_position)
        *given++ = reinterpret_cast<std::byte*>(&position_);
      if (i == plans_->tracks.size()) break;
      const StreamTrack& track = plans_->tracks[i];
      *given++ = is_staged(track) ? stages_[i].data() : whole[i].data() + start * track.step_bytes;
    }
    for_each_row(0, inputs, [&](const std::byte* callers, std::byte* staged, std::int64_t step) {
      std::fill(std::copy_n(callers, count * step, staged), staged + room * step, std::byte{});
    });
    storage.run_from_host([&storage] { storage.run_plan(); });
    for_each_row(inputs, plans_->tracks.size(),
                 [&](std::byte* callers, const std::byte* staged, std::int64_t step) {
                   std::copy_n(staged, count * step, callers);
                 });
  }

  std::shared_ptr<const StreamPlans> plans_;
  Tensor arena_;
  /// By plan. They share the arena and the variables.
  std::deque<Storage> storages_;
  /// By track.
  std::vector<Tensor> stages_;
  std::int64_t position_ = 0;
};

}  // namespace detail

Stream::Stream(Graph graph, const StreamOptions& options)
    : state_(std::make_unique<detail::StreamState>(
          std::make_shared<const detail::StreamPlans>(std::move(graph), options))) {}

Stream::Stream(const Stream& other) { *this = other; }
Stream::Stream(Stream&& other) noexcept = default;
Stream& Stream::operator=(Stream&& other) noexcept = default;
Stream::~Stream() = default;

Stream& Stream::operator=(const Stream& other) {
  if (this == &other) return *this;
  if (!state_ || state_->plans() != other.state_->plans()) {
    state_ = std::make_unique<detail::StreamState>(other.state_->plans());
  }
  state_->copy_state(*other.state_);
  return *this;
}

const std::vector<NamedType>& Stream::inputs() const { return state_->plans()->inputs; }
const std::vector<NamedType>& Stream::outputs() const { return state_->plans()->outputs; }

std::int64_t Stream::stride() const { return 1; }

Ints Stream::output_shape(std::size_t output, std::int64_t steps) const {
  Ints sizes;
  for (const Dim& dim : outputs().at(output).type.shape) sizes.push_back(dim.known() ? dim.size() : steps);
  return sizes;
}

void Stream::run(std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  state_->run(inputs, outputs);
}

std::vector<Tensor> Stream::run(const std::vector<Tensor>& inputs) {
  const std::int64_t length = state_->length_of(inputs);
  std::vector<Tensor> results;
  for (std::size_t i = 0; i < outputs().size(); ++i) {
    results.emplace_back(outputs()[i].type.element(), output_shape(i, length));
  }
  run(inputs, results);
  return results;
}

void Stream::reset() { state_->reset(); }

}  // namespace tenon
