// A plan: the instruction list that skort/_engines/fused writes and this library runs.
// The enumerations and the order of the words are those of encode.py.
#pragma once

#include <cstdint>
#include <vector>

namespace skort {

using Int = std::int64_t;

// Every matrix starts on a cache line, and so does each row of one with many columns.
constexpr Int kLine = 64;
// A job is cut at multiples of this many rows, so that no vector straddles two tiles.
constexpr Int kTileRows = 16;
// A map takes this many vectors at a time, and may run on into the padding to do so.
constexpr Int kBlock = 8;
constexpr Int kTemporaries = 64;
constexpr Int kNone = -1;

// ONNX's numbers for the types of tensors.
enum class Type { f32 = 1, u16 = 4, i32 = 6, i64 = 7, f64 = 11 };

// A number of rows: fixed, or that of the step's batch or of its stored entries.
struct Size {
  enum Symbol { none, batch, entries };
  Int fixed = 0;
  Symbol symbol = none;

  bool operator==(Size other) const {
    return fixed == other.fixed && symbol == other.symbol;
  }
};

// A row-major matrix of floats. Rows are padded to `stride` entries, except in a single
// column. The padding holds anything, so no result may depend on it.
struct Buffer {
  Type type;
  Size rows;
  Int columns, stride;
  Int slot;   // Its place in the arena. Buffers that share a slot share their memory.
  Int input;  // Or the input that it is, unpadded and read-only.
  char* data;
};

struct Input {
  enum Kind {
    whole,       // `size` entries, the same in every step
    indexed,     // rows of `size` entries, which a batch takes by their numbers
    sequential,  // rows of `size` entries, which the batches take in turn
    sparse,      // a CSR matrix of `size` columns: values, then two inputs of indices
    indices,
    n_kinds
  };
  Type type;
  Kind kind;
  Int size;
};

struct Output {
  Type type;
  bool by_row;  // Whether it has `shape` for each row of the call.
  std::vector<Int> shape;
  Int size;
};

// clang-format off
enum class Op {
  // Of both kinds of program. Comparisons give 0 or 1.
  abs, sqrt, exp, log, tanh, erf, sin, floor, relu,
  add, subtract, multiply, divide, maximum, minimum, power,
  less, less_equal, greater, greater_equal, equal,
  keep, drop,  // a, but zero where b is zero, or where it is not
  load,
  // Of formulas.
  multiply_add, multiply_subtract,  // c + a * b, c - a * b
  select, clip, narrow, widen, end,
  // Of maps. An operation with `_reversed` has the accumulator on the right.
  store, subtract_reversed, divide_reversed, load_scaled, add_scaled,
  join  // the bits of either
};
// clang-format on

// In a map: accumulator = op(accumulator, operand), where some scale the operand first.
// A negative operand is a temporary. The addresses are those of one call.
struct Operation {
  enum Mode { full, row, temporary, column, scalar, n_modes };  // How it is broadcast.
  Op code;
  Mode mode;
  std::uintptr_t address;
  const double* factor_address;
  Int operand, factor;
};

// In a formula, of single float64 numbers: out = op(a, b, c).
struct Arithmetic {
  Int handler;  // Twice the Op, and one more if `a` is the previous operation's result.
  double* addresses[4];
  Int operands[4];
};

struct Call;
struct Instruction;
struct Range {
  Int begin, end;
};
using Kernel = void (*)(const Instruction&, Call&, Range rows);

// X is the batch's rows of the sparse input.
struct Instruction {
  enum Code {
    fill,            // out = the number whose bits are p
    count,           // out = the number of the batch's rows
    read,            // out = input p, or the batch's rows of it
    write,           // output p, or the batch's rows of it = a
    map,             // the operations p to q, in out's shape, unless a is zero
    formula,         // the arithmetic from p on
    product,         // out = a @ b, or with p a.T @ b
    transpose,       // out = a.T
    across,          // out = each row's sum of a, or of a * b; with p its maximum
    down,            // the same for each column
    copy,            // out[:, p:p + r] = a[:, q:q + r], in any two types
    sparse_product,  // out = X @ a
    sparse_add,      // out += X.T @ a
    sparse_values,   // out = the stored entries of X
    gather,          // out = a[the columns of those entries]
    scatter,         // out[the columns of those entries] = a
    n_codes
  };
  Code code;
  Int out, a, b, p, q, r;
  Size extent;      // The rows that it goes through.
  bool splittable;  // Whether it can take them a tile at a time.
  bool flat;        // For a map: whether it broadcasts no row and no column.
  Kernel kernel;
};

// Instructions that run in turn. With `tile`, all run on about that many rows at a
// time, and tiles are independent.
struct Job {
  Range instructions;
  Int tile;
};
// Independent jobs.
using Stage = std::vector<Job>;

struct Plan {
  // Throws std::invalid_argument unless every access stays within its matrix.
  explicit Plan(const std::vector<Int>& words);

  std::vector<Input> inputs;
  std::vector<Output> outputs;
  std::vector<Buffer> buffers;
  std::vector<Operation> operations;
  std::vector<Arithmetic> arithmetic;
  std::vector<Instruction> instructions;
  std::vector<Stage> before, step, after;
  Int sparse_input = kNone;
  Int n_numbers = 0;  // The temporaries of formulas.
  bool uses_entries = false;
};

}  // namespace skort
