// Runs a signal of any length on functions for blocks of fixed lengths. Time is counted in
// *frames*: the fewest input steps that give every layer a whole number of its own.

/// An input or an output, seen as rows that each run along the signal.
struct Track {
  /// 0 if it does not run along the signal.
  i64 rows;
  i64 frame_bytes;
  /// Where one block of it is in the arena.
  i64 stage;
};

struct Block {
  i64 frames;
  const char* (*run)(const void* const* ports, u8* state, u8* arena);
};

/// The state starts with the number of frames so far. A short block is filled up with zeros, which
/// cannot affect a causal model's earlier outputs. A recurrent layer would remember them, so such a
/// model has a function for each power of two, and goes one frame at a time until `slow_start`.
template <int Ports, int Blocks>
const char* stream(const void* const* ports, int inputs, const Track (&tracks)[Ports],
                   const Block (&blocks)[Blocks], i64 slow_start, i64 frames, u8* state,
                   u8* arena) {
  i64& position = *at<i64>(state, 0);
  const void* staged[Ports];
  for (int i = 0; i < Ports; ++i)
    staged[i] = tracks[i].rows > 0 ? arena + tracks[i].stage : ports[i];

  for (i64 start = 0, count = 0; start < frames; start += count, position += count) {
    int choice = position < slow_start ? 0 : Blocks - 1;
    while (choice > 0 && blocks[choice].frames > frames - start) --choice;
    const i64 room = blocks[choice].frames;
    count = least(room, frames - start);
    const auto transfer = [&](int i) {
      const i64 bytes = tracks[i].frame_bytes;
      for (i64 row = 0; row < tracks[i].rows; ++row) {
        u8* given = at<u8>(ports[i], (row * frames + start) * bytes);
        u8* own = at<u8>(staged[i], row * room * bytes);
        copy_bytes(i < inputs ? own : given, i < inputs ? given : own, count * bytes);
        if (i < inputs && count < room)
          __builtin_memset(own + count * bytes, 0, (room - count) * bytes);
      }
    };
    for (int i = 0; i < inputs; ++i) transfer(i);
    if (const char* error = blocks[choice].run(staged, state, arena)) return error;
    for (int i = inputs; i < Ports; ++i) transfer(i);
  }
  return nullptr;
}
