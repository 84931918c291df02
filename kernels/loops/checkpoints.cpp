#include "loops/checkpoints.hpp"

#include <cmath>

namespace tenon::detail::loops {
namespace {

/// States of fewer bytes than this are read back from the cache anyway.
constexpr double least_chunked = 4 << 20;
/// A chunk has a fixed cost, so one of small steps takes as many as fit in this.
constexpr double least_window = 512 << 10;
/// With fewer, little memory is saved for the extra pass.
constexpr std::int64_t least_chunks = 4;

/// Which step of a state an access is of, counted from the stage's present one.
std::optional<std::int64_t> step_from_present(const Program& p, Id access, const Stage& stage) {
  const Affine step = p.affine(p[access].arguments[0]);
  if (stage.time == none || step.shifted_axis() != stage.time) return std::nullopt;
  return step.constant;
}

/// The states of a scan that can run again with no other effect, because it only sets their next
/// step. Any other stage has none.
std::set<int> repeatable_states(const Program& p, const Stage& scan,
                                const std::vector<Lifetime>& lifetimes) {
  std::set<int> states;
  for (const Statement& each : scan.statements) {
    const int array = p.array_of(each.place);
    const bool is_state = p.arrays[array].role == Array::Role::local &&
                          lifetimes[array].is_covered && !p.arrays[array].shape.empty() &&
                          step_from_present(p, each.place, scan) == (scan.backwards ? 0 : 1);
    if (!is_state) return {};
    states.insert(array);
  }
  return states;
}

/// Whether all that the program does with the states falls within their windows.
bool stays_in_windows(const Program& p, const Chunking& pair) {
  const auto is_within = [&](std::size_t number, Id access, bool writes) {
    if (!pair.states.contains(p.array_of(access))) return true;
    if (number == pair.scan || number == pair.adjoint) {
      const std::int64_t step = step_from_present(p, access, p.stages[number]).value_or(-1);
      return (step == 0 || step == 1) && (number == pair.scan || !writes);
    }
    // Earlier stages may set the initial state, and those in between may read the final one.
    const bool is_earlier = number < pair.scan;
    const std::int64_t allowed = is_earlier != pair.backwards ? 0 : pair.steps;
    return number < pair.adjoint && writes == is_earlier &&
           p.integer_of(p[access].arguments[0]) == allowed;
  };
  for (std::size_t number = 0; number < p.stages.size(); ++number) {
    for (const Statement& each : p.stages[number].statements) {
      const auto may_read = [&](Id read) { return is_within(number, read, false); };
      if (!is_within(number, each.place, true) || !std::ranges::all_of(p.reads_of(each), may_read))
        return false;
    }
  }
  return true;
}

std::int64_t bytes_of_step(const Program& p, int state) {
  std::int64_t bytes = size_of(p.arrays[state].dtype);
  for (const Id size : std::span(p.arrays[state].shape).subspan(1))
    bytes = checked_multiply(bytes, number_of<std::int64_t>(p[size]));
  return bytes;
}

std::int64_t chunks_for(const Program& p, const std::set<int>& states, std::int64_t steps) {
  double bytes = 0;
  for (const int state : states)
    bytes += static_cast<double>(bytes_of_step(p, state)) * static_cast<double>(steps);
  if (bytes < least_chunked) return 1;
  return static_cast<std::int64_t>(std::min(std::sqrt(steps), bytes / least_window));
}

}  // namespace

std::vector<Chunking> find_chunkings(const Program& p, const std::vector<Lifetime>& lifetimes) {
  std::vector<Chunking> found;
  std::set<std::size_t> adjoints;
  for (std::size_t number = 0; number < p.stages.size(); ++number) {
    const Stage& scan = p.stages[number];
    if (scan.time == none || adjoints.contains(number)) continue;
    const Id count = p.count_of(scan.time);
    Chunking pair{number,
                  number,
                  repeatable_states(p, scan, lifetimes),
                  scan.backwards,
                  p.integer_of(count).value_or(0),
                  1};
    pair.chunks = chunks_for(p, pair.states, pair.steps);
    if (pair.chunks < least_chunks) continue;
    for (pair.adjoint = p.stages.size() - 1; pair.adjoint > number; --pair.adjoint) {
      const Stage& other = p.stages[pair.adjoint];
      const bool is_opposite = other.time != none && p.count_of(other.time) == count &&
                               other.backwards != scan.backwards;
      if (is_opposite && stays_in_windows(p, pair) && adjoints.insert(pair.adjoint).second) {
        found.push_back(pair);
        break;
      }
    }
  }
  return found;
}

Checkpoints::Checkpoints(const Program& program, Chunking chunking, Scratch& scratch)
    : chunking_(std::move(chunking)) {
  for (const int state : chunking_.states) {
    const std::int64_t bytes = bytes_of_step(program, state);
    states_[state] = {bytes, scratch.allocate(checked_multiply(bytes, chunking_.window())),
                      scratch.allocate(checked_multiply(bytes, chunking_.chunks))};
  }
}

Address Checkpoints::origin(int state, std::int64_t chunk) const {
  const State& own = states_.at(state);
  return {.offset = own.window.offset - chunking_.start_of(chunk) * own.step_bytes};
}

std::byte* Checkpoints::edge(const Frame& frame, const State& state, std::int64_t turn,
                             bool is_first) const {
  const std::int64_t chunk = chunking_.chunk_in(turn);
  const std::int64_t length = chunking_.start_of(chunk + 1) - chunking_.start_of(chunk);
  return frame.at(state.window) + (is_first == chunking_.backwards ? length : 0) * state.step_bytes;
}

void Checkpoints::forward(const Frame& frame, const ChunkStep& scan) const {
  for (std::int64_t turn = 0; turn < chunking_.chunks; ++turn) {
    for (const auto& [array, state] : states_) {
      std::byte* first = edge(frame, state, turn, true);
      if (turn > 0) std::memcpy(first, edge(frame, state, turn - 1, false), state.step_bytes);
      std::memcpy(frame.at(state.saved) + turn * state.step_bytes, first, state.step_bytes);
    }
    scan(frame, chunking_.chunk_in(turn));
  }
}

void Checkpoints::reverse(const Frame& frame, const ChunkStep& scan,
                          const ChunkStep& adjoint) const {
  adjoint(frame, chunking_.chunk_in(chunking_.chunks - 1));
  for (std::int64_t turn = chunking_.chunks - 2; turn >= 0; --turn) {
    for (const auto& [array, state] : states_) {
      std::memcpy(edge(frame, state, turn, true), frame.at(state.saved) + turn * state.step_bytes,
                  state.step_bytes);
    }
    scan(frame, chunking_.chunk_in(turn));
    adjoint(frame, chunking_.chunk_in(turn));
  }
}

}  // namespace tenon::detail::loops
