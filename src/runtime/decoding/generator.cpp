#include <algorithm>
#include <numeric>

#include <tenon/ops/structural.hpp>
#include <tenon/runtime/generator.hpp>
#include <tenon/runtime/model.hpp>

#include "graph/replay.hpp"
#include "op/attributes.hpp"
#include "runtime/decoding/cache.hpp"
#include "runtime/decoding/fixed_step.hpp"
#include "runtime/decoding/sampler.hpp"
#include "runtime/stages.hpp"
#include "runtime/storage.hpp"

namespace tenon {
namespace detail {

namespace {

/// A longer prompt is run in pieces, which bounds the memory of a run.
constexpr std::int64_t longest_piece = 256;
constexpr std::int64_t usual_past = 5;

InputRole role_of(std::string_view name) {
  if (name == "input_ids" || name == "decoder_input_ids") return InputRole::ids;
  if (name == "attention_mask" || name == "decoder_attention_mask") return InputRole::mask;
  if (name == "position_ids" || name == "cache_position") return InputRole::positions;
  return name == cached_steps_input ? InputRole::cached_steps : InputRole::other;
}

/// The graph with its logits, in f32, as its only output.
Graph with_logits_alone(const Graph& graph) {
  require(!graph.outputs().empty(), "the model has no output but its cache");
  const auto named = std::ranges::find(graph.outputs(), "logits", &Graph::Output::name);
  const auto position = named != graph.outputs().end() ? named - graph.outputs().begin() : 0;
  Graph target = blank_like(graph);
  std::vector<AnyValue> inputs;
  for (const NodeId id : graph.inputs())
    inputs.push_back(target.value({target.copy_node(graph[id], {})}));
  const AnyValue logits =
      replay(graph, target, inputs, [&](NodeId id, const std::vector<AnyValue>& given) {
        return target.values(target.copy_node(graph[id], given));
      })[position];
  target.output("logits", target.add<float>(ops::Cast{}, logits));
  return target;
}

/// A tensor without elements for one sequence, whose other open sizes are nothing special.
Tensor stand_in(const TensorType& type) {
  constexpr std::int64_t any_size = 7;
  Ints sizes;
  for (const Dim& dim : type.shape)
    sizes.push_back(dim.known() ? dim.size() : sizes.empty() ? 1 : any_size);
  return Tensor::borrow(type.element(), sizes, nullptr);
}

Program compile_decoder(Graph decoder, const GeneratorOptions& options) {
  require(options.capacity > 0, "the capacity must be positive, got ", options.capacity);
  decoder = with_logits_alone(with_cache_variables(decoder, options.capacity));
  for (const NodeId id : decoder.inputs()) {
    const Shape& shape = decoder.type({id}).shape;
    if (role_of(decoder[id].name) > InputRole::positions) continue;
    const std::optional<DType> dtype = decoder.type({id}).dtype;
    require(dtype && (!shape.has_rank() || shape.rank() == 1 || shape.rank() == 2), decoder[id],
            " must have a type, and one or two axes, but it is ", decoder.type({id}));
    if (!shape.has_rank() || shape.rank() == 2) decoder.refine({id}, {{}, {1, Dim()}});
  }
  decoder.attributes().set(std::string(last_rewrite_key), &append_in_place);
  const CompileOptions compilation{options.backend, options.optimise};
  decoder = with_last_position(folded(std::move(decoder), compilation));
  return compile_folded(std::move(decoder), compilation, Model::default_max_programs);
}

}  // namespace

class GeneratorState {
 public:
  /// With `fix_step`, steps of one token get a plan of fixed sizes.
  GeneratorState(Program decoder, std::int64_t capacity, const Sampling& sampling,
                 void (GeneratorState::*fix_step)() = nullptr)
      : sampler(sampling), capacity_(capacity), fix_step_(fix_step), storage_(std::move(decoder)) {
    for (const NamedType& input : program().inputs()) {
      const InputRole role = role_of(input.name);
      roles_.push_back(role);
      inputs_.emplace_back();
      const std::int64_t room = role == InputRole::ids           ? longest_piece
                                : role < InputRole::cached_steps ? capacity_
                                                                 : 0;
      Tensor buffer(DType::i64, {room});
      const std::span numbers = buffer.values<std::int64_t>();
      std::iota(numbers.begin(), numbers.end(), 0);
      if (role == InputRole::mask) std::ranges::fill(numbers, 1);
      buffers_.push_back(room > 0 ? buffer.cast(input.type.element()) : buffer);
      if (role == InputRole::other) others.push_back(input);
      if (role == InputRole::ids && input.type.shape[-1].is(1)) piece_ = 1;
    }
    require(std::ranges::count(roles_, InputRole::ids) == 1,
            "the model needs one input named \"input_ids\"");
    // No step of a cache is read before it is written, so the host leaves its pages untouched.
    const bool is_on_host = program().plans().target()->memories.size() == 1;
    for (std::size_t i = 0; i < program().variables().size(); ++i) {
      if (!is_on_host || !program().variables()[i].name.starts_with("past"))
        storage_.reset_variable(i);
    }
    if (!is_saved()) prepare();
  }

  const Program& program() const { return storage_.program(); }

  void set_inputs(const NamedTensors& given) {
    std::vector<Tensor> inputs = inputs_;
    for (const auto& [name, tensor] : given) {
      const auto found = std::ranges::find(program().inputs(), name, &NamedType::name);
      require(found != program().inputs().end() && role_of(name) == InputRole::other,
              "the decoder has no input ", in_quotes(name), " that is left to its caller");
      check_tensors("input", {*found}, {&tensor, 1});
      inputs[found - program().inputs().begin()] = tensor;
    }
    inputs_ = std::move(inputs);
    if (step_) step_->forget_inputs();
  }

  std::int64_t append(std::span<const std::int64_t> ids) {
    require(!ids.empty(), "a prompt needs at least one token");
    if (const std::int64_t total = length + std::ssize(ids); total > capacity_) {
      fail("the cache has a capacity of ", capacity_,
           " tokens, but input \"input_ids\" would bring it to ", total);
    }
    if (!is_reserved_ && is_saved() && length > 0) reserve_steps();
    // What a run writes beyond the length does not count until the length says so.
    for (std::int64_t done = 0; done < std::ssize(ids); done += piece_) {
      run(ids.subspan(done, std::min(piece_, std::ssize(ids) - done)), length + done);
    }
    if (!is_reserved_ && !is_saved()) reserve_steps();
    const std::int64_t chosen = sampler.choose(logits);
    length += std::ssize(ids);
    return chosen;
  }

  /// It is made anew if the other inputs have changed their sizes.
  void prepare_fixed_step() {
    if (step_ && step_->is_for(inputs_)) return;
    step_.reset();
    step_.emplace(storage_, inputs_for(std::min(usual_past, capacity_ - 1), 1), roles_, capacity_);
  }

  /// Makes the plans that prompts and steps may need, from an empty cache to a full one.
  void plan_all() {
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (roles_[i] == InputRole::other) inputs_[i] = stand_in(program().inputs()[i].type);
    }
    for (const std::int64_t wanted :
         {std::int64_t{1}, std::int64_t{2}, std::int64_t{3}, longest_piece}) {
      const std::int64_t count = std::min({wanted, piece_, capacity_});
      for (const std::int64_t past : {std::int64_t{0}, std::int64_t{1}, usual_past, capacity_})
        bind(std::min(past, capacity_ - count), count);
    }
  }

  Sampler sampler;
  std::vector<NamedType> others;
  std::int64_t length = 0;
  std::span<const float> logits;

 private:
  /// A saved plan is to give its first token at once, so it prepares for steps only after that.
  bool is_saved() const { return program().plans().saved() != nullptr; }

  /// Makes a plan for sizes that are nothing special, so that it serves the prompt and every step,
  /// and packs the weights.
  void prepare() {
    const std::int64_t count = std::min<std::int64_t>(3, piece_);
    if (usual_past + count > capacity_) return;
    const std::vector<Tensor> missing = inputs_;
    try {
      for (std::size_t i = 0; i < inputs_.size(); ++i) {
        if (roles_[i] == InputRole::other) inputs_[i] = stand_in(program().inputs()[i].type);
      }
      bind(usual_past, count);
      if (others.empty()) reserve_steps();
    } catch (const Error&) {
      // The sizes of the other inputs were only guesses.
      if (others.empty()) throw;
    }
    inputs_ = missing;
    for (const std::shared_ptr<const Device>& device : program().plans().target()->memories) {
      if (device) device->finish_preparing();
    }
  }

  /// Each step has a longer past, and so binds some instructions again. After this, that allocates
  /// nothing.
  void reserve_steps() {
    is_reserved_ = true;
    // The first chooses the plan, so its past is nothing special.
    std::vector<std::vector<Tensor>> steps{inputs_for(std::min(usual_past, capacity_ - 1), 1)};
    for (std::int64_t past = capacity_ - 1; past > 0; past /= 2)
      steps.push_back(inputs_for(past, 1));
    storage_.reserve(steps);
    if (fix_step_ != nullptr) (this->*fix_step_)();
  }

  void bind(std::int64_t past, std::int64_t count) { storage_.bind(inputs_for(past, count)); }

  const std::vector<Tensor>& inputs_for(std::int64_t past, std::int64_t count) {
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      const Tensor& buffer = buffers_[i];
      const auto line = [&](std::int64_t first, std::int64_t size) {
        const Ints shape =
            program().inputs()[i].type.shape.rank() == 1 ? Ints{size} : Ints{1, size};
        return Tensor::borrow(buffer.dtype(), shape,
                              buffer.data() + first * size_of(buffer.dtype()));
      };
      switch (roles_[i]) {
        case InputRole::ids: inputs_[i] = line(0, count); break;
        case InputRole::mask: inputs_[i] = line(0, past + count); break;
        case InputRole::positions: inputs_[i] = line(past, count); break;
        case InputRole::cached_steps:
          inputs_[i] = Tensor::borrow(DType::u8, {0, past, count}, buffer.data());
          break;
        case InputRole::other:
          if (!inputs_[i])
            fail("input ", in_quotes(program().inputs()[i].name),
                 " of the decoder has not been given");
      }
    }
    return inputs_;
  }

  void write_ids(std::span<const std::int64_t> ids) const {
    const Tensor& buffer = buffers_[std::ranges::find(roles_, InputRole::ids) - roles_.begin()];
    if (buffer.dtype() == DType::i64)
      return void(std::ranges::copy(ids, buffer.values<std::int64_t>().begin()));
    std::ranges::transform(ids, buffer.values<std::int32_t>().begin(),
                           narrow<std::int32_t, std::int64_t>);
  }

  void run(std::span<const std::int64_t> ids, std::int64_t past) {
    // An embedding would count such an id from the end of its table.
    require(std::ranges::min(ids) >= 0, "a token cannot be ", std::ranges::min(ids));
    write_ids(ids);
    logits = {};
    if (ids.size() == 1 && step_) {
      (this->*fix_step_)();
      logits = step_->run(inputs_for(past, 1));
      if (!logits.empty()) return;
    }
    bind(past, std::ssize(ids));
    const Activation& activation = storage_.activation();
    const bool is_sized_ahead = activation.plan().outputs[0].place.is_sized_ahead;
    const auto room_for_output = [&] {
      output_.resize(
          std::max<std::size_t>(output_.size(), product(activation.output_extent(0).shape)));
      return reinterpret_cast<std::byte*>(output_.data());
    };
    *std::ranges::transform(inputs_, storage_.given().begin(), &Tensor::data).out =
        is_sized_ahead ? room_for_output() : nullptr;
    storage_.run_from_host([this] { storage_.run_plan(); });
    if (!is_sized_ahead) storage_.take_result(0, room_for_output());

    const Ints& shape = activation.output_extent(0).shape;
    require(!shape.empty() && product(shape) > 0, "the model gave no logits");
    logits = std::span(output_).first(product(shape)).last(shape.back());
  }

  std::int64_t capacity_;
  /// Null on the CPU, whose programs then need not link the passes.
  void (GeneratorState::*fix_step_)();
  /// Some decoders take only one token at a time.
  std::int64_t piece_ = longest_piece;
  bool is_reserved_ = false;
  Storage storage_;
  /// Only on a GPU.
  std::optional<FixedStep> step_;
  // By input of the program.
  std::vector<InputRole> roles_;
  std::vector<Tensor> buffers_;
  std::vector<Tensor> inputs_;
  std::vector<float> output_;
};

Program decoder_with_all_plans(Graph decoder, const GeneratorOptions& options) {
  GeneratorState state(compile_decoder(std::move(decoder), options), options.capacity, {});
  state.plan_all();
  return state.program();
}

}  // namespace detail

Generator::Generator(Graph decoder, const GeneratorOptions& options) {
  const bool fixes_step = options.optimise && options.backend.engines().device();
  state_ = std::make_unique<detail::GeneratorState>(
      detail::compile_decoder(std::move(decoder), options), options.capacity, options.sampling,
      fixes_step ? &detail::GeneratorState::prepare_fixed_step : nullptr);
}
Generator::Generator(Program decoder, std::int64_t capacity, const Sampling& sampling)
    : state_(std::make_unique<detail::GeneratorState>(std::move(decoder), capacity, sampling)) {}
Generator::Generator(Generator&& other) noexcept = default;
Generator& Generator::operator=(Generator&& other) noexcept = default;
Generator::~Generator() = default;

const std::vector<NamedType>& Generator::other_inputs() const { return state_->others; }
void Generator::set_inputs(const NamedTensors& inputs) { state_->set_inputs(inputs); }
std::int64_t Generator::prompt(std::span<const std::int64_t> ids) { return state_->append(ids); }
std::span<const float> Generator::logits() const { return state_->logits; }
std::int64_t Generator::length() const { return state_->length; }
const Program& Generator::program() const { return state_->program(); }

void Generator::rewind(std::int64_t length) {
  require(length >= 0 && length <= state_->length, "a sequence of ", state_->length,
          " tokens cannot be rewound to ", length);
  state_->length = length;
  state_->logits = {};
}

void Generator::reset() {
  rewind(0);
  state_->sampler.reset();
}

}  // namespace tenon
