#pragma once

/// The map engine: an interpreter in which each thread carries several elements through a program,
/// so that they share the cost of decoding it.
///
/// The latest value is in registers, the accumulator. Values that are needed later wait in slots
/// of shared memory, since registers cannot be indexed. No thread reads another's slots.

#include "cuda/device/lanes.hpp"

namespace tenon::detail::kernels::cuda {

struct Operation {
  enum class Kind : std::uint8_t { load, compute, store };
  /// Sources from 0 up are slots, and those below this one count down the literals.
  static constexpr std::int16_t accumulator = -1;
  static constexpr std::int16_t no_slot = -1;

  Kind kind;
  Primitive primitive{};
  DType lane{};
  /// A cast converts from the lane `from` to `through`, and then to `lane`.
  DType from{};
  DType through{};
  /// For a load: the next operation is not one.
  bool awaits = false;
  std::int16_t sources[3]{};
  /// What a load fills, where a computed value is kept as well, or what a store may overwrite.
  std::int16_t slot = no_slot;
  /// For a load or a store.
  std::int16_t view = 0;
};

struct ViewAxis {
  Divisor size;
  std::int64_t stride;
};

struct View {
  DType dtype;
  std::uint8_t element_bytes;
  /// No pack of elements crosses the end of the innermost axis.
  bool has_whole_packs;
  /// Each pack is also contiguous, and aligned if the first one is.
  bool has_dense_packs;
  /// Its part of the table of axes, which lists the innermost first.
  std::int16_t first_axis;
  std::int16_t last_axis;
};

/// One thread's part in one tile of a map.
template <class Map>
class MapThread {
 public:
  using Word = typename Map::Word;
  static constexpr int width = widest_word / sizeof(Word);
  static constexpr int size = width * Map::packs;
  static constexpr int slot_bytes = size * sizeof(Word);

  TENON_FN TENON_IN_LINE MapThread(const Map& map, std::byte* slots, std::int64_t tile, int threads,
                                   int thread)
      : map_(map),
        slots_(reinterpret_cast<Words*>(slots) + thread),
        first_((tile * threads * Map::packs + thread) * width),
        threads_(threads),
        has_whole_packs_(map.count % width == 0 || (tile + 1) * threads * size <= map.count) {}

  TENON_FN TENON_IN_LINE void run() {
    for (int i = 0; i < map_.code_size; ++i) {
      const Operation& operation = map_.code[i];
      if (operation.kind == Operation::Kind::compute) {
        compute(operation);
        if (operation.slot != Operation::no_slot) keep(operation.slot);
      } else if (operation.kind == Operation::Kind::load) {
        load(operation);
        if (operation.awaits) await_fetches();
      } else {
        store(operation);
      }
    }
  }

 private:
  using Words = Pack<Word, width>;
  struct Values {
    Words packs[Map::packs];

    TENON_FN Word& operator[](int i) { return packs[i / width].items[i % width]; }
  };
  struct Literal {
    Word word;

    TENON_FN Word operator[](int /*i*/) const { return word; }
  };
  static constexpr bool has_wide_lanes = sizeof(Word) == sizeof(double);

  /// Unrolled, so that each value has a register.
  template <int Count, class F>
  TENON_FN TENON_IN_LINE static void repeat(const F& f) {
    TENON_UNROLL(Count)
    for (int i = 0; i < Count; ++i) f(i);
  }

  TENON_FN Words& cell(int slot, int pack) const {
    return slots_[(slot * Map::packs + pack) * threads_];
  }
  /// A thread's packs are a block apart, so that the threads of a warp touch neighbouring memory.
  TENON_FN std::int64_t start_of(int pack) const {
    return first_ + std::int64_t{threads_} * pack * width;
  }

  TENON_FN Literal literal_at(int source) const {
    return {static_cast<Word>(map_.literals[Operation::accumulator - 1 - source])};
  }
  TENON_FN TENON_IN_LINE void read(int source, Values& values) const {
    if (source >= 0) {
      repeat<Map::packs>([&](int pack) { values.packs[pack] = cell(source, pack); });
    } else if (source == Operation::accumulator) {
      values = values_;
    } else {
      repeat<size>([&, word = literal_at(source).word](int i) { values[i] = word; });
    }
  }
  TENON_FN TENON_IN_LINE void keep(int slot) const {
    repeat<Map::packs>([&](int pack) { cell(slot, pack) = values_.packs[pack]; });
  }

  TENON_FN TENON_IN_LINE void compute(const Operation& operation) {
    if (operation.primitive == Primitive::cast) return cast(operation);
    if constexpr (has_wide_lanes) {
      if (operation.lane == DType::f64) return compute_in<double>(operation);
      if (operation.lane == DType::i64) return compute_in<std::int64_t>(operation);
      if (operation.lane == DType::u64) return compute_in<std::uint64_t>(operation);
    }
    compute_in<float>(operation);
  }

  template <class T>
  TENON_FN TENON_IN_LINE void compute_in(const Operation& operation) {
    using enum Primitive;
    const Primitive primitive = operation.primitive;
    if (primitive == where) {
      Values b, c;
      read(operation.sources[1], b);
      read(operation.sources[2], c);
      read(operation.sources[0], values_);
      repeat<size>([&](int i) { values_[i] = value_of<T>(values_[i]) != 0 ? b[i] : c[i]; });
    } else if (arity(primitive) == 2) {
      if (operation.sources[1] < Operation::accumulator) {
        read(operation.sources[0], values_);
        if (apply_among<T, mul, add, max, min>(primitive, literal_at(operation.sources[1]))) return;
      }
      Values b;
      read(operation.sources[1], b);
      read(operation.sources[0], values_);
      if (apply_among<T, mul, add, max, sub, min, less, less_equal, equal>(primitive, b)) return;
      if (std::is_floating_point_v<T> && apply_among<T, div>(primitive, b)) return;
      apply_out_of_line<T>(primitive, b);
    } else {
      read(operation.sources[0], values_);
      if (apply_among<T, neg, abs, floor>(primitive, values_)) return;
      if constexpr (!has_wide_lanes) {
        if (apply_among<T, exp, tanh, erf, sqrt, log>(primitive, values_)) return;
      }
      apply_out_of_line<T>(primitive, values_);
    }
  }

  /// Returns whether `primitive` was among those listed.
  template <class T, Primitive First, Primitive... Rest, class Second>
  TENON_FN TENON_IN_LINE bool apply_among(Primitive primitive, Second&& b) {
    if (primitive == First) {
      repeat<size>([&](int i) {
        values_[i] = bits_of(evaluate(First, value_of<T>(values_[i]), value_of<T>(b[i])));
      });
      return true;
    }
    if constexpr (sizeof...(Rest) > 0) {
      return apply_among<T, Rest...>(primitive, b);
    } else {
      return false;
    }
  }

  template <class T>
  TENON_FN TENON_IN_LINE void apply_out_of_line(Primitive primitive, Values& b) {
    repeat<size>([&](int i) {
      values_[i] =
          bits_of(evaluate_out_of_line(primitive, value_of<T>(values_[i]), value_of<T>(b[i])));
    });
  }

  TENON_FN TENON_IN_LINE void cast(const Operation& operation) {
    read(operation.sources[0], values_);
    const auto round = [&]<class Stored, class Lane>(Stored, Lane) {
      repeat<size>([&](int i) {
        const auto stored = convert_natively<Stored>(value_of<Lane>(values_[i]));
        values_[i] = bits_of(convert_natively<Lane>(stored));
      });
    };
    if (operation.from == operation.lane && visit_usual(operation.through, operation.lane, round)) {
      return;
    }
    repeat<size>([&](int i) {
      const std::uint64_t stored = recast(values_[i], operation.from, operation.through);
      values_[i] = static_cast<Word>(recast(stored, operation.through, operation.lane));
    });
  }

  /// Calls `f(Stored{}, Lane{})` and returns true, if this pair of types has code of its own.
  template <class F>
  TENON_FN TENON_IN_LINE static bool visit_usual(DType stored, DType lane, const F& f) {
    // Only the f32 lane has 4 bytes. `size_of` would cost the device a table and its registers.
    if (stored == lane && (lane == DType::f32) == (sizeof(Word) == 4)) {
      f(Word{}, Word{});
    } else if (lane == DType::f32 && stored == DType::f16) {
      f(f16{}, float{});
    } else if (lane == DType::f32 && stored == DType::bf16) {
      f(bf16{}, float{});
    } else if (lane == DType::f32 && stored == DType::boolean) {
      f(bool{}, float{});
    } else {
      return false;
    }
    return true;
  }

  TENON_FN std::int64_t offset(const View& view, std::int64_t index) const {
    std::int64_t total = 0;
    TENON_UNROLL(1)
    for (int axis = view.first_axis; axis < view.last_axis; ++axis) {
      total += map_.axes[axis].size.peel(index) * map_.axes[axis].stride;
    }
    return total + index * map_.axes[view.last_axis].stride;
  }

  /// Calls `f(stored pack, pack, Lane{})` for each pack and returns true, if the view allows that.
  template <class F>
  TENON_FN TENON_IN_LINE bool each_pack(const Operation& operation, const F& f) const {
    const View& view = map_.views[operation.view];
    std::byte* data = map_.data[operation.view];
    const auto misalignment =
        reinterpret_cast<std::uintptr_t>(data) & (width * view.element_bytes - 1U);
    if (!view.has_dense_packs || !has_whole_packs_ || misalignment != 0) return false;
    std::int64_t offsets[Map::packs];
    repeat<Map::packs>([&](int pack) { offsets[pack] = start_of(pack); });
    if (view.first_axis != view.last_axis) {
      repeat<Map::packs>([&](int pack) { offsets[pack] = offset(view, offsets[pack]); });
    }
    return visit_usual(view.dtype, operation.lane, [&]<class Stored, class Lane>(Stored, Lane) {
      repeat<Map::packs>([&](int pack) {
        if (start_of(pack) >= map_.count) return;
        Stored* first = reinterpret_cast<Stored*>(data) + offsets[pack];
        f(*reinterpret_cast<Pack<Stored, width>*>(first), pack, Lane{});
      });
    });
  }

  /// Calls `f(stored element, its word in the operation's slot)` for each element.
  template <class F>
  TENON_FN TENON_IN_LINE void each_element(const Operation& operation, const F& f) const {
    const View& view = map_.views[operation.view];
    const std::int64_t step = map_.axes[view.first_axis].stride;
    std::int64_t at = 0;
    TENON_UNROLL(1)
    for (int i = 0; i < size; ++i) {
      const int item = i % width;
      const std::int64_t index = start_of(i / width) + item;
      if (index >= map_.count) return;
      at = item > 0 && view.has_whole_packs ? at + step : offset(view, index);
      f(map_.data[operation.view] + at * view.element_bytes,
        cell(operation.slot, i / width).items[item]);
    }
  }

  TENON_FN TENON_IN_LINE void load(const Operation& operation) const {
    const auto load_pack = [&]<class Stored, class Lane>(Pack<Stored, width>& from, int pack,
                                                         Lane) {
      Words& to = cell(operation.slot, pack);
      if constexpr (std::is_same_v<Stored, Word>) {
        if (map_.has_shared_slots()) return fetch<sizeof to>(&to, &from);
      }
      const Pack<Stored, width> stored = from;
      Words words;
      repeat<width>(
          [&](int i) { words.items[i] = bits_of(convert_natively<Lane>(stored.items[i])); });
      to = words;
    };
    if (each_pack(operation, load_pack)) return;

    const View& view = map_.views[operation.view];
    each_element(operation, [&](const std::byte* from, Word& to) {
      if (view.dtype == operation.lane && map_.has_shared_slots()) {
        return view.dtype == DType::f32 ? fetch<sizeof(float)>(&to, from)
                                        : fetch<sizeof to>(&to, from);
      }
      std::uint64_t word = 0;
      visit_word(view.element_bytes, [&]<class Bits>(Bits) {
        if constexpr (std::is_integral_v<Bits>) word = *reinterpret_cast<const Bits*>(from);
      });
      to = static_cast<Word>(recast(word, view.dtype, operation.lane));
    });
  }

  TENON_FN TENON_IN_LINE void store(const Operation& operation) {
    read(operation.sources[0], values_);
    const auto store_pack = [&]<class Stored, class Lane>(Pack<Stored, width>& to, int pack, Lane) {
      Pack<Stored, width> stored;
      repeat<width>([&](int i) {
        stored.items[i] = convert_natively<Stored>(value_of<Lane>(values_.packs[pack].items[i]));
      });
      to = stored;
    };
    if (each_pack(operation, store_pack)) return;

    keep(operation.slot);
    const View& view = map_.views[operation.view];
    each_element(operation, [&](std::byte* to, Word from) {
      const std::uint64_t word = recast(from, operation.lane, view.dtype);
      visit_word(view.element_bytes, [&]<class Bits>(Bits) {
        if constexpr (std::is_integral_v<Bits>)
          *reinterpret_cast<Bits*>(to) = static_cast<Bits>(word);
      });
    });
  }

  const Map& map_;
  Words* slots_;
  std::int64_t first_;
  int threads_;
  bool has_whole_packs_;
  Values values_{};
};

template <class Map>
TENON_FN TENON_IN_LINE void run_map(const Map& map, const Block& block, std::byte* slots) {
  const int tile_size = block.threads * MapThread<Map>::size;
  block.each_thread([&](int thread) {
    for (std::int64_t tile = block.index; tile * tile_size < map.count; tile += block.count) {
      MapThread<Map>(map, slots, tile, block.threads, thread).run();
    }
  });
}

/// A short program whose values are all f32. It travels in the launch's parameters.
struct FloatMap {
  using Word = std::uint32_t;
  static constexpr int packs = 4;
  static constexpr int max_threads = 128;

  std::int64_t count;
  int code_size;
  std::byte* data[16];
  View views[16];
  Operation code[96];
  std::uint64_t literals[32];
  ViewAxis axes[40];

  TENON_FN static constexpr bool has_shared_slots() { return true; }
  TENON_FN void operator()(const Block& block) const { run_map(*this, block, block.shared); }
};

/// Any program. Its tables are in device memory.
struct GeneralMap {
  using Word = std::uint64_t;
  static constexpr int packs = 2;
  static constexpr int max_threads = 128;

  std::int64_t count;
  int code_size;
  const View* views;
  const Operation* code;
  const std::uint64_t* literals;
  const ViewAxis* axes;
  /// Null unless shared memory is too small for the slots. Each block then has its own part.
  std::byte* slots;
  std::int64_t slot_bytes_per_block;
  std::byte* data[480];

  TENON_FN bool has_shared_slots() const { return slots == nullptr; }
  TENON_FN void operator()(const Block& block) const {
    run_map(*this, block,
            has_shared_slots() ? block.shared : slots + block.index * slot_bytes_per_block);
  }
};

}  // namespace tenon::detail::kernels::cuda
