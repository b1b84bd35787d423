// Reading a plan, and checking that no instruction can leave its matrices.
#include "plan.h"

#include <algorithm>
#include <stdexcept>
#include <string>

namespace skort {
namespace {

constexpr Int kLargest = (Int{1} << 31) - 1;
constexpr Size kOne{1, Size::none}, kBatch{0, Size::batch}, kEntries{0, Size::entries};

void require(bool condition, const char* what) {
  if (!condition) throw std::invalid_argument(std::string("Invalid plan: ") + what);
}

Size fixed(Int n) { return {n, Size::none}; }
bool is_float(Type type) { return type == Type::f32 || type == Type::f64; }
bool has_shape(const Buffer& x, Size rows, Int columns) {
  return x.rows == rows && x.columns == columns;
}
// A plan for batches of one row gives that as a fixed size.
bool is_by_row(const Buffer& x) { return x.rows == kBatch || x.rows == kOne; }

Int padded(Int columns, Type type) {
  if (columns == 1) return 1;
  const Int per_line = kLine / (type == Type::f32 ? 4 : 8);
  const Int lines = (columns + per_line - 1) / per_line;
  // Rows that are a power of two apart would evict each other from the cache.
  return (lines + (lines % 16 == 0)) * per_line;
}

class Reader {
 public:
  Reader(const std::vector<Int>& words, Plan& plan) : words_(words), plan_(plan) {}

  void read() {
    for (Int n = count(); n > 0; --n) read_input();
    for (Int n = count(); n > 0; --n) read_output();
    n_buffers_ = count();
    for (Int i = 0; i < n_buffers_; ++i) read_buffer();
    for (auto* phase : {&plan_.before, &plan_.step, &plan_.after}) {
      in_step_ = phase == &plan_.step;
      for (Int n = count(); n > 0; --n) {
        Stage& stage = phase->emplace_back();
        for (Int jobs = count(); jobs > 0; --jobs) stage.push_back(read_job());
      }
    }
    require(at_ == words_.size(), "words follow its end");
  }

 private:
  Int next() {
    require(at_ < words_.size(), "it ends early");
    return words_[at_++];
  }

  Int within(Int low, Int high) {
    const Int word = next();
    require(low <= word && word <= high, "a number is out of range");
    return word;
  }

  Int count() { return within(0, Int(words_.size())); }

  Type read_type() {
    const Type type = Type(within(1, 11));
    require(
        is_float(type) || type == Type::u16 || type == Type::i32 || type == Type::i64,
        "a type is unknown");
    return type;
  }

  void read_input() {
    const Type type = read_type();
    const auto kind = Input::Kind(within(0, Input::n_kinds - 1));
    if (kind == Input::sparse) {
      require(plan_.sparse_input == kNone, "it has two sparse inputs");
      plan_.sparse_input = Int(plan_.inputs.size());
    }
    plan_.inputs.push_back({type, kind, within(1, kLargest)});
  }

  void read_output() {
    Output output{read_type(), within(0, 1) == 1, {}, 1};
    require(is_float(output.type) || output.type == Type::i64, "an output's type");
    for (Int rank = within(0, 8); rank > 0; --rank) {
      output.size *= output.shape.emplace_back(within(1, kLargest / output.size));
    }
    plan_.outputs.push_back(output);
  }

  void read_buffer() {
    Buffer x{};
    x.type = read_type();
    const Int rows = within(-2, kLargest);
    require(is_float(x.type) && rows != 0, "a buffer's type or size");
    x.rows = rows > 0 ? fixed(rows) : Size{0, Size::Symbol(-rows)};
    x.columns = within(1, kLargest / (rows > 0 ? rows : 1));
    x.slot = within(kNone, n_buffers_ - 1);
    x.input = within(kNone, Int(plan_.inputs.size()) - 1);
    require((x.slot == kNone) != (x.input == kNone), "a buffer needs one place");
    x.stride = x.input == kNone ? padded(x.columns, x.type) : x.columns;
    if (x.input != kNone) {
      const Input& input = plan_.inputs[x.input];
      require(input.kind == Input::whole && input.type == x.type &&
                  input.size == rows * x.columns,
              "a buffer does not match its input");
    }
    plan_.uses_entries |= x.rows == kEntries;
    plan_.buffers.push_back(x);
  }

  Job read_job() {
    const Int tile = within(0, kLargest), n = within(1, Int(words_.size()));
    const Int first = Int(plan_.instructions.size());
    for (Int i = 0; i < n; ++i) {
      const auto code = Instruction::Code(within(0, Instruction::n_codes - 1));
      Instruction in{code,   next(), next(), next(), next(), next(),
                     next(), kOne,   true,   true,   nullptr};
      check(in);
      plan_.instructions.push_back(in);
      require(!tile || (in.splittable && in.extent == plan_.instructions[first].extent),
              "a job can't be split");
    }
    return {{first, first + n}, tile};
  }

  // A buffer that may be an input. Its reader must stop at the end of the last row.
  const Buffer& any_buffer(Int number) const {
    require(0 <= number && number < n_buffers_, "no such buffer");
    const Buffer& x = plan_.buffers[number];
    require(in_step_ || x.rows.symbol == Size::none, "a batch is used outside a step");
    return x;
  }

  const Buffer& buffer(Int number) const {
    require(any_buffer(number).input == kNone, "an input is used as padded");
    return any_buffer(number);
  }

  void check(Instruction& in) {
    if (in.code == Instruction::write) return check_write(in);
    const Buffer& out = buffer(in.out);
    in.extent = out.rows;
    switch (in.code) {
      case Instruction::fill:
      case Instruction::count: return require(has_shape(out, kOne, 1), "not a number");
      case Instruction::read: return check_read(in, out);
      case Instruction::map: return read_map(in, out);
      case Instruction::formula: return read_formula(in);
      case Instruction::product: return check_product(in, out);
      case Instruction::transpose: return check_transpose(in, out);
      case Instruction::across:
      case Instruction::down: return check_reduction(in, out);
      case Instruction::copy: return check_copy(in, out);
      default: return check_sparse(in, out);
    }
  }

  void check_read(const Instruction& in, const Buffer& out) const {
    require(0 <= in.p && in.p < Int(plan_.inputs.size()), "no such input");
    const Input& input = plan_.inputs[in.p];
    require(is_float(input.type) || input.type == Type::u16, "an input's type");
    const bool by_row = input.kind == Input::indexed || input.kind == Input::sequential;
    require(by_row ? in_step_ && out.columns == input.size && is_by_row(out)
                   : input.kind == Input::whole &&
                         out.rows.fixed * out.columns == input.size,
            "an input's shape");
  }

  void check_write(Instruction& in) const {
    require(0 <= in.p && in.p < Int(plan_.outputs.size()), "no such output");
    const Output& output = plan_.outputs[in.p];
    const Buffer& a = buffer(in.a);
    in.extent = a.rows;
    require(output.by_row ? in_step_ && is_by_row(a) && a.columns == output.size
                          : a.rows.fixed * a.columns == output.size,
            "an output's shape");
  }

  void check_product(const Instruction& in, const Buffer& out) const {
    const Buffer &a = buffer(in.a), &b = any_buffer(in.b);
    const Size rows = in.p ? fixed(a.columns) : a.rows;
    const Size depth = in.p ? a.rows : fixed(a.columns);
    require(a.type == out.type && b.type == out.type && b.rows == depth &&
                b.columns > 1 && has_shape(out, rows, b.columns),
            "a product's shapes");
  }

  void check_transpose(const Instruction& in, const Buffer& out) const {
    const Buffer& a = buffer(in.a);
    require(a.type == out.type && has_shape(out, fixed(a.columns), a.rows.fixed),
            "a transpose's shapes");
  }

  void check_reduction(Instruction& in, const Buffer& out) const {
    const Buffer& a = buffer(in.a);
    const bool across = in.code == Instruction::across;
    require((a.type == out.type || is_number(in.out)) &&
                (across ? has_shape(out, a.rows, 1) && a.columns > 1
                        : has_shape(out, kOne, a.columns)),
            "a reduction's shapes");
    if (in.b == kNone) return;
    const Buffer& b = buffer(in.b);
    require(b.type == a.type && !in.p &&
                (has_shape(b, a.rows, a.columns) ||
                 (across ? has_shape(b, kOne, a.columns) : has_shape(b, a.rows, 1))),
            "a reduction's factor");
  }

  void check_copy(const Instruction& in, const Buffer& out) const {
    const Buffer& a = buffer(in.a);
    require(a.rows == out.rows && in.r > 0 && 0 <= in.p && in.p <= out.columns - in.r &&
                0 <= in.q && in.q <= a.columns - in.r,
            "a copy's columns");
  }

  void check_sparse(Instruction& in, const Buffer& out) const {
    require(in_step_ && plan_.sparse_input != kNone, "there is no sparse batch");
    const Input& X = plan_.inputs[plan_.sparse_input];
    require(out.type == X.type, "a sparse type");
    in.splittable = in.code == Instruction::sparse_product && out.rows == kBatch;
    if (in.code == Instruction::sparse_values) {
      return require(has_shape(out, kEntries, 1), "the shape of the stored entries");
    }
    const bool is_product = in.code == Instruction::sparse_product;
    const bool reads_weights = is_product || in.code == Instruction::gather;
    const Buffer& a = reads_weights ? any_buffer(in.a) : buffer(in.a);
    const Buffer &weights = reads_weights ? a : out, &other = reads_weights ? out : a;
    const bool by_row = is_product || in.code == Instruction::sparse_add;
    in.extent = other.rows;
    require(a.type == X.type && has_shape(weights, fixed(X.size), other.columns) &&
                (by_row ? is_by_row(other) : other.rows == kEntries),
            "a sparse instruction's shapes");
  }

  bool is_number(Int number, Type type = Type::f64) const {
    return has_shape(buffer(number), kOne, 1) && buffer(number).type == type;
  }

  void read_map(Instruction& in, const Buffer& out) {
    require(!has_shape(out, kOne, 1) && (in.a == kNone || is_number(in.a)),
            "a map's shape or condition");
    in.p = Int(plan_.operations.size());
    for (Int n = in.r; n > 0; --n) {
      Operation op{Op(within(0, Int(Op::join))),
                   Operation::temporary,
                   0,
                   nullptr,
                   within(-kTemporaries, n_buffers_),
                   next()};
      require(op.code <= Op::load || op.code > Op::end, "an operation of formulas");
      const bool scales = op.code == Op::load_scaled || op.code == Op::add_scaled;
      require(scales ? is_number(op.factor) : op.factor == kNone, "a factor");
      if (op.operand >= 0) op.mode = mode_of(buffer(op.operand), out);
      require(op.code != Op::store || op.operand < 0 || op.mode == Operation::full,
              "a result's shape");
      in.flat &= op.mode != Operation::row && op.mode != Operation::column;
      plan_.operations.push_back(op);
    }
    in.q = Int(plan_.operations.size());
  }

  static Operation::Mode mode_of(const Buffer& x, const Buffer& out) {
    const bool is_single = has_shape(x, kOne, 1);
    require(x.type == (is_single ? Type::f64 : out.type), "an operand's type");
    if (is_single) return Operation::scalar;
    if (has_shape(x, out.rows, out.columns)) return Operation::full;
    if (has_shape(x, kOne, out.columns)) return Operation::row;
    require(has_shape(x, out.rows, 1), "an operand does not broadcast");
    return Operation::column;
  }

  void read_formula(Instruction& in) {
    in.splittable = false;
    in.p = Int(plan_.arithmetic.size());
    for (Int n = in.r; n > 0; --n) {
      const Op code = Op(within(0, Int(Op::end) - 1));
      Arithmetic op{2 * Int(code), {}, {}};
      for (int i = 0; i < 4; ++i) {
        const Int x = op.operands[i] = within(-Int(words_.size()), n_buffers_);
        const bool is_narrow = i < 2 && code == (i ? Op::widen : Op::narrow);
        require(x < 0 || is_number(x, is_narrow ? Type::f32 : Type::f64),
                "an operand is not a number");
        plan_.n_numbers = std::max(plan_.n_numbers, -x);
      }
      op.handler += n < in.r && op.operands[1] == plan_.arithmetic.back().operands[0];
      plan_.arithmetic.push_back(op);
    }
    plan_.arithmetic.push_back(
        {2 * Int(Op::end), {}, {in.out, in.out, in.out, in.out}});
  }

  const std::vector<Int>& words_;
  Plan& plan_;
  std::size_t at_ = 0;
  Int n_buffers_ = 0;
  bool in_step_ = false;
};

}  // namespace

Plan::Plan(const std::vector<Int>& words) {
  Reader(words, *this).read();
  for (Int i = 1; sparse_input != kNone && i <= 2; ++i) {
    require(sparse_input + i < Int(inputs.size()) &&
                inputs[sparse_input + i].type == Type::i32,
            "a sparse input lacks its indices");
  }
  require(!uses_entries || sparse_input != kNone, "there are no stored entries");
}

}  // namespace skort
