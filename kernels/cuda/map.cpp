/// Chooses the interpreter for a map, and lays out its tables.

#include "cuda/map_program.hpp"
#include "cuda/steps.hpp"
#include "cuda/stream.hpp"
#include "engine/joint_axes.hpp"

namespace tenon::detail::kernels::cuda {
namespace {

constexpr int warp_size = 32;

/// The inputs and then the outputs, for an interpreter whose packs have `width` elements.
struct Views {
  std::vector<View> views;
  std::vector<ViewAxis> axes;

  Views(const RecycledVector<Operand>& operands, int width) {
    for (const Operand& operand : operands) add(operand, width);
  }

 private:
  void add(const Operand& operand, int width) {
    std::vector<JointAxis> walk;
    for (int i = 0; i < operand.shape.size(); ++i) {
      walk.push_back({operand.shape[i], operand.strides[i]});
    }
    walk = merged(walk);
    std::ranges::reverse(walk);
    const bool has_whole_packs = walk.size() == 1 || walk[0].size % width == 0;
    const auto keeps_alignment = [&](const JointAxis& axis) { return axis.first % width == 0; };
    views.push_back(
        {operand.dtype, static_cast<std::uint8_t>(size_of(operand.dtype)), has_whole_packs,
         has_whole_packs && walk[0].first == 1 &&
             std::all_of(walk.begin() + 1, walk.end(), keeps_alignment),
         narrow<std::int16_t>(axes.size()), narrow<std::int16_t>(axes.size() + walk.size() - 1)});
    for (const JointAxis& axis : walk) axes.push_back({Divisor(axis.size), axis.first});
  }
};

/// With the largest block whose slots fit shared memory, if any does.
template <class Map>
std::optional<Geometry> shared_geometry(std::int64_t count, int slots) {
  for (int threads = Map::max_threads; threads >= warp_size; threads /= 2) {
    const std::int64_t bytes = std::int64_t{slots} * threads * MapThread<Map>::slot_bytes;
    if (bytes > max_shared_bytes) continue;
    return Geometry{ceil_div(count, std::int64_t{threads} * MapThread<Map>::size), threads,
                    static_cast<int>(bytes)};
  }
  return std::nullopt;
}

/// Returns whether there was room.
template <class T, std::size_t Capacity>
bool copy_into(T (&table)[Capacity], const std::vector<T>& items) {
  if (items.size() > Capacity) return false;
  std::ranges::copy(items, table);
  return true;
}

class MapPlanner {
 public:
  MapPlanner(const MapCall& call, Resources& resources)
      : call_(call), gpu_(*resources.gpu()), operands_(call.inputs) {
    operands_.insert(operands_.end(), call.outputs.begin(), call.outputs.end());
    addresses_.resize(operands_.size());
    // Backwards, so that the upload of a constant's imaginary parts covers its real ones too.
    std::transform(operands_.rbegin(), operands_.rend(), addresses_.rbegin(),
                   [&](const Operand& operand) { return resources.resident(operand); });
  }

  /// Empty unless the call fits a FloatMap.
  Step float_step() const {
    const MapProgram program = assemble(call_, MapProgram::Loads::first);
    const auto is_f32 = [](const Operation& operation) { return operation.lane == DType::f32; };
    const std::optional<Geometry> geometry = shared_geometry<FloatMap>(count(), program.slots);
    if (!geometry || !std::ranges::all_of(program.code, is_f32)) return {};

    const Views views(operands_, MapThread<FloatMap>::width);
    FloatMap map{};
    map.count = count();
    map.code_size = static_cast<int>(program.code.size());
    const bool fits = copy_into(map.code, program.code) &&
                      copy_into(map.literals, program.literals) &&
                      copy_into(map.views, views.views) && copy_into(map.axes, views.axes);
    if (!fits) return {};
    return [map, addresses = addresses_, geometry = *geometry](const Frame& frame) {
      Stream::of(frame).launch(bound(map, addresses, frame), geometry);
    };
  }

  Step general_step(Scratch& scratch) const {
    GeneralMap map{};
    require(operands_.size() <= std::size(map.data), "a CUDA formula has at most ",
            std::size(map.data), " operands, got ", operands_.size());
    const MapProgram program = assemble(call_, MapProgram::Loads::when_needed);
    const Views views(operands_, MapThread<GeneralMap>::width);
    map.count = count();
    map.code_size = static_cast<int>(program.code.size());

    std::vector<std::byte> tables;
    const auto append = [&](const auto& table) {
      const std::size_t start = tables.size();
      std::ranges::copy(std::as_bytes(std::span(table)), std::back_inserter(tables));
      tables.resize(round_up(std::ssize(tables), widest_word));
      return start;
    };
    const std::array starts{append(program.code), append(program.literals), append(views.views),
                            append(views.axes)};
    const std::shared_ptr<std::byte> uploaded = gpu_.upload(tables);
    map.code = reinterpret_cast<const Operation*>(uploaded.get() + starts[0]);
    map.literals = reinterpret_cast<const std::uint64_t*>(uploaded.get() + starts[1]);
    map.views = reinterpret_cast<const View*>(uploaded.get() + starts[2]);
    map.axes = reinterpret_cast<const ViewAxis*>(uploaded.get() + starts[3]);

    std::optional<Geometry> geometry = shared_geometry<GeneralMap>(count(), program.slots);
    std::optional<Address> slots;
    if (!geometry) {
      constexpr std::int64_t threads = GeneralMap::max_threads;
      constexpr std::int64_t max_blocks = 512;
      const std::int64_t tiles = ceil_div(count(), threads * MapThread<GeneralMap>::size);
      geometry = Geometry{std::min(tiles, max_blocks), threads};
      map.slot_bytes_per_block = program.slots * threads * MapThread<GeneralMap>::slot_bytes;
      slots = scratch.allocate(geometry->blocks * map.slot_bytes_per_block);
    }
    return
        [map, uploaded, slots, addresses = addresses_, geometry = *geometry](const Frame& frame) {
          GeneralMap kernel = bound(map, addresses, frame);
          if (slots) kernel.slots = frame.at(*slots);
          Stream::of(frame).launch(kernel, geometry);
        };
  }

 private:
  std::int64_t count() const { return call_.outputs.front().size(); }

  template <class Map>
  static Map bound(Map map, const std::vector<Address>& addresses, const Frame& frame) {
    std::ranges::transform(addresses, map.data,
                           [&](const Address& each) { return frame.at(each); });
    return map;
  }

  const MapCall& call_;
  const Gpu& gpu_;
  RecycledVector<Operand> operands_;
  std::vector<Address> addresses_;
};

}  // namespace

Step prepare(const MapCall& call, Resources& resources, Scratch& scratch) {
  const MapPlanner planner(call, resources);
  const Step step = planner.float_step();
  return step ? step : planner.general_step(scratch);
}

Step with_epilogue(Step step, const std::optional<MapCall>& epilogue, Resources& resources,
                   Scratch& scratch) {
  return epilogue ? in_sequence({std::move(step), prepare(*epilogue, resources, scratch)}) : step;
}

}  // namespace tenon::detail::kernels::cuda
