/// A stream is one program whose block has an open length. Binding a length takes longer than
/// running a short block, so each power of two of frames is bound ahead. A block runs on the least
/// that holds it. What follows the block cannot affect it, since the model is causal, and the next
/// block overwrites it. A recurrent layer would remember it, so with one of those a block runs as a
/// sum of powers of two instead.

#include <cstring>
#include <deque>

#include <tenon/runtime/stream.hpp>

#include "op/attributes.hpp"
#include "runtime/interface.hpp"
#include "runtime/plans.hpp"
#include "runtime/stages.hpp"
#include "runtime/storage.hpp"
#include "runtime/streaming/causal.hpp"

namespace tenon {
namespace detail {

/// An input or an output, seen as rows that each run along the signal.
struct StreamTrack : SignalAxis {
  std::int64_t rows = 1;
  std::int64_t frame_bytes = 0;
};

static void check_known(const NamedType& port, bool is_known) {
  require(is_known, in_quotes(port.name), " is ", port.type,
          ", but a stream must know its shape and type before it runs");
}

/// What copies of a stream share.
struct StreamPlans {
  std::vector<NamedType> inputs;
  std::vector<NamedType> outputs;
  /// For the inputs and then the outputs.
  std::vector<StreamTrack> tracks;
  bool takes_position;
  std::int64_t stride = 1;
  /// As in `BlockGraph`.
  std::optional<std::int64_t> recurrence_start;
  /// The frames of each block that is bound, from the shortest to the longest.
  std::vector<std::int64_t> blocks{1};
  /// Making it fills in the above.
  Program program;

  StreamPlans(Graph graph, const StreamOptions& options)
      : takes_position(!options.axis.empty()),
        program(takes_position ? compile_blocks(std::move(graph), options)
                               : compile_whole(std::move(graph), options)) {}

  static CompileOptions compilation_for(const StreamOptions& options) {
    require(!options.backend.engines().device(), "a Stream runs on the CPU");
    return {options.backend, options.optimise};
  }

  Program compile_whole(Graph graph, const StreamOptions& options) {
    const CompileOptions compilation = compilation_for(options);
    graph = folded(std::move(graph), compilation);
    inputs = input_types(graph);
    outputs = output_types(graph);
    for (const auto* ports : {&inputs, &outputs}) {
      for (const NamedType& port : *ports) check_known(port, port.type.is_static());
    }
    tracks.resize(inputs.size() + outputs.size());
    return compile_once(std::move(graph), compilation);
  }

  Program compile_blocks(Graph graph, const StreamOptions& options) {
    const CompileOptions compilation = compilation_for(options);
    require(options.max_block > 0, "a block must have at least one step, got ", options.max_block);
    graph = prepare_for_blocks(std::move(graph), compilation);
    stride = stride_of(graph, options.axis);
    const std::int64_t longest = (options.max_block - 1) / stride + 1;
    while (blocks.back() < longest) blocks.push_back(std::min(2 * blocks.back(), longest));
    BlockGraph made = for_blocks(graph, {options.axis, stride, longest, true});
    recurrence_start = made.recurrence_start;
    Program open = compile_folded(folded(std::move(made.graph), compilation), compilation,
                                  static_cast<int>(blocks.size()));

    inputs = open.inputs();
    inputs.pop_back();
    outputs = open.outputs();
    for (const NamedType& input : inputs) check_known(input, input.type.dtype.has_value());
    // The longest block makes the plan, and that tells the other sizes of the outputs.
    Storage storage(open);
    storage.bind(stand_ins(longest));
    const Activation& bound = storage.activation();
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      check_known(outputs[i], bound.plan().outputs[i].place.is_sized_ahead);
      outputs[i].type.refine(bound.output_extent(i).type());
    }
    for (auto* ports : {&inputs, &outputs}) {
      for (NamedType& port : *ports) add_track(port.type, made.axes[tracks.size()], options.axis);
    }
    return open;
  }

  /// The program's inputs for a block of so many frames, without elements.
  std::vector<Tensor> stand_ins(std::int64_t frames) const {
    std::vector<Tensor> tensors;
    for (const auto& [name, type] : inputs) {
      Ints sizes;
      for (const Dim& dim : type.shape)
        sizes.push_back(dim.known() ? dim.size() : checked_multiply(frames, stride));
      tensors.push_back(Tensor::borrow(type.element(), sizes, nullptr));
    }
    if (takes_position) tensors.push_back(Tensor::borrow(DType::i64, {}, nullptr));
    return tensors;
  }

  /// Leaves the type's axis open.
  void add_track(TensorType& type, const SignalAxis& along, const std::string& name) {
    StreamTrack& track = tracks.emplace_back(StreamTrack{along});
    if (along.axis < 0) return;
    type.shape[along.axis] = along.rate;
    track.rows = type.shape.slice(0, along.axis).element_count();
    track.frame_bytes = type.byte_size() / std::max<std::int64_t>(track.rows, 1);
    // One name would promise one size.
    type.shape[along.axis] = along.rate == stride ? Dim(name) : Dim();
  }

  /// Which of the `blocks` runs next, when so many frames are left of a block.
  std::size_t block_for(std::int64_t left, std::int64_t position) const {
    if (!recurrence_start) {
      return std::ranges::lower_bound(blocks, std::min(left, blocks.back())) - blocks.begin();
    }
    if (position < *recurrence_start) return 0;
    return std::ranges::upper_bound(blocks, left) - blocks.begin() - 1;
  }
};

class StreamState {
 public:
  explicit StreamState(std::shared_ptr<const StreamPlans> plans) : plans_(std::move(plans)) {
    for (const std::int64_t frames : plans_->blocks) {
      Storage& storage = storages_.emplace_back(plans_->program, nullptr,
                                                storages_.empty() ? nullptr : &storages_.front());
      storage.bind(plans_->stand_ins(frames));
      storage.activation().bind_bodies();
      storage.touch_memory();
    }
    for (const StreamTrack& track : plans_->tracks) {
      const std::int64_t frames = track.axis < 0 ? 0 : plans_->blocks.back();
      stages_.emplace_back(DType::u8, Ints{track.rows, frames, track.frame_bytes});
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
    const std::int64_t length = length_of(inputs);
    check_whole_frames(length, plans_->stride);
    const Block whole{inputs, outputs, length / plans_->stride};
    check_tensors("output", plans_->outputs, outputs);
    for (std::size_t i = 0; i < plans_->tracks.size(); ++i) {
      const StreamTrack& track = plans_->tracks[i];
      const std::int64_t steps = checked_multiply(whole.frames, track.rate);
      if (track.axis < 0 || whole[i].shape()[track.axis] == steps) continue;
      const bool is_input = i < inputs.size();
      const NamedType& port = is_input ? plans_->inputs[i] : plans_->outputs[i - inputs.size()];
      fail(is_input ? "input " : "output ", in_quotes(port.name), " must have ", steps,
           " steps, but is ", whole[i].type());
    }
    if (!plans_->takes_position) return run_part(storages_[0], whole, 0, 0, 0);
    for (std::int64_t start = 0, count = 0; start < whole.frames; start += count) {
      const std::size_t block = plans_->block_for(whole.frames - start, position_);
      count = std::min(plans_->blocks[block], whole.frames - start);
      run_part(storages_[block], whole, start, count, plans_->blocks[block]);
      position_ += count;
    }
  }

 private:
  /// What the caller gave.
  struct Block {
    std::span<const Tensor> inputs;
    std::span<const Tensor> outputs;
    std::int64_t frames;

    const Tensor& operator[](std::size_t i) const {
      return i < inputs.size() ? inputs[i] : outputs[i - inputs.size()];
    }
  };

  /// Runs `count` frames from `start`, on a storage that is bound for `room`.
  void run_part(Storage& storage, const Block& whole, std::int64_t start, std::int64_t count,
                std::int64_t room) {
    const std::size_t inputs = whole.inputs.size();
    const auto is_staged = [&](const StreamTrack& track) {
      return track.axis >= 0 && (count < room || (track.rows > 1 && count < whole.frames));
    };
    // Calls `f(caller's, staged, bytes of a frame)` for each row of the tracks that are staged.
    const auto for_each_row = [&](std::size_t first, std::size_t last, const auto& f) {
      for (std::size_t i = first; i < last; ++i) {
        const StreamTrack& track = plans_->tracks[i];
        for (std::int64_t row = 0; row < track.rows && is_staged(track); ++row) {
          f(whole[i].data() + (row * whole.frames + start) * track.frame_bytes,
            stages_[i].data() + row * room * track.frame_bytes, track.frame_bytes);
        }
      }
    };

    auto given = storage.given().begin();
    for (std::size_t i = 0; i <= plans_->tracks.size(); ++i) {
      if (i == inputs && plans_->takes_position)
        *given++ = reinterpret_cast<std::byte*>(&position_);
      if (i == plans_->tracks.size()) break;
      const StreamTrack& track = plans_->tracks[i];
      *given++ = is_staged(track) ? stages_[i].data() : whole[i].data() + start * track.frame_bytes;
    }
    for_each_row(0, inputs, [&](const std::byte* callers, std::byte* staged, std::int64_t frame) {
      std::fill(std::copy_n(callers, count * frame, staged), staged + room * frame, std::byte{});
    });
    storage.run_from_host([&storage] { storage.run_plan(); });
    for_each_row(inputs, plans_->tracks.size(),
                 [&](std::byte* callers, const std::byte* staged, std::int64_t frame) {
                   std::copy_n(staged, count * frame, callers);
                 });
  }

  std::shared_ptr<const StreamPlans> plans_;
  /// One for each of the `blocks`. They share the variables.
  std::deque<Storage> storages_;
  /// By track.
  std::vector<Tensor> stages_;
  /// In frames.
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

std::int64_t Stream::stride() const { return state_->plans()->stride; }

Ints Stream::output_shape(std::size_t output, std::int64_t steps) const {
  require(output < outputs().size(), "there is no output ", output);
  detail::check_whole_frames(steps, stride());
  const std::int64_t rate = state_->plans()->tracks[inputs().size() + output].rate;
  Ints sizes;
  for (const Dim& dim : outputs()[output].type.shape) {
    sizes.push_back(dim.known() ? dim.size() : detail::checked_multiply(steps / stride(), rate));
  }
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
