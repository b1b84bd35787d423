// A plan as skort/_engines/fused/encode.py writes it: memory to allocate, and generated
// kernels to call. It holds addresses, so it comes only from this process.
#pragma once

#include <cstdint>
#include <vector>

namespace skort {

using Int = std::int64_t;
constexpr Int kLine = 64;

struct Input {
  enum Kind : Int { whole, indexed, sequential, sparse, indices };
  Int type, kind;
  Int size;  // Its entries if it is read whole, and else those of a row.
};

struct Output {
  enum Leading : Int { nothing, rows, epochs, kept_epochs };
  Int leading;  // The axis that comes before `shape`.
  std::vector<Int> shape;
};

struct Slot {
  Int bytes, bytes_per_row, bytes_per_entry, is_per_thread;
};

// The sizes and places that change during a run. arguments.py describes them.
// clang-format off
enum Counter : Int {
  kBatchRows, kEntries, kPosition, kEnd, kIsOrdered, kEpoch, kKeptEpoch,
  kChunks, kChunk, kTile, kTileStart, kTileRows, kCounters
};
// clang-format on

// The address of a buffer, plus `constant`.
struct Argument {
  Int buffer, constant;
};

// Before a call, an argument gets `step` times a counter added to it.
struct Increment {
  Int argument, counter, step;
};

// Before those of the inputs, the outputs and the slots.
enum Buffer : Int { kNoBuffer, kOrder, kEntryRanges, kBuffers };

struct Call {
  Int kernel, first_argument, first_increment, end_increment;
};

// Calls that take a tile of rows in turn. Each thread takes a chunk of several tiles.
struct Job {
  Int rows;  // 0 for those of the batch
  Int tile_rows, min_chunk_rows;
  // If not 0, each chunk has its own sums, and their number depends on no thread count.
  Int max_chunks;
  Int first_call, end_call;
};

using Stages = std::vector<std::vector<Job>>;

struct Plan {
  Int row_multiple;  // Of the places where rows are cut.
  Int step_loops;    // Whether the step is one kernel that goes through a whole epoch.
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  std::vector<Slot> slots;
  std::vector<Argument> arguments;
  std::vector<Increment> increments;
  std::vector<Call> calls;
  Stages before, between_epochs, step, after_epoch, after;

  explicit Plan(const Int* words) : next_(words) {
    read(row_multiple, step_loops, inputs, outputs, slots, arguments, increments,
         calls);
    read(before, between_epochs, step, after_epoch, after);
  }

 private:
  template <class... Parts>
  void read(Parts&... parts) {
    (take(parts), ...);
  }

  template <class Item>
  void take(std::vector<Item>& items) {
    items.resize(*next_++);
    for (Item& item : items) take(item);
  }

  void take(Output& output) { read(output.leading, output.shape); }

  template <class Integers>
  void take(Integers& record) {
    __builtin_memcpy(&record, next_, sizeof record);
    next_ += sizeof record / sizeof(Int);
  }

  const Int* next_;
};

}  // namespace skort
