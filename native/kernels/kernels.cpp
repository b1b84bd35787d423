// The kernels. This file is compiled once for each instruction set, with SKORT_CHOOSE
// defined as the name of its chooser.
#include "entrywise.h"
#include "product.h"
#include "reduce.h"
#include "rows.h"
#include "sparse.h"

namespace skort {
namespace {

template <class T, class From>
Kernel reader(Input::Kind kind) {
  return kind == Input::whole     ? read<T, From, Input::whole>
         : kind == Input::indexed ? read<T, From, Input::indexed>
                                  : read<T, From, Input::sequential>;
}

template <class T>
Kernel reader(const Input& input) {
  switch (input.type) {
    case Type::f32: return reader<T, float>(input.kind);
    case Type::f64: return reader<T, double>(input.kind);
    case Type::u16: return reader<T, std::uint16_t>(input.kind);
    case Type::i32: return reader<T, std::int32_t>(input.kind);
    default: return reader<T, Int>(input.kind);
  }
}

template <class T>
Kernel writer(Type type) {
  return type == Type::f32   ? write<T, float>
         : type == Type::f64 ? write<T, double>
                             : write<T, Int>;
}

template <class T, Reduction kKind>
Kernel reducer(const Instruction& in) {
  using Kind = Reducer<T, kKind>;
  return in.code == Instruction::across ? Kind::across : Kind::down;
}

template <class T>
Kernel choose(const Instruction& in, const Plan& plan) {
  switch (in.code) {
    case Instruction::fill: return fill<T>;
    case Instruction::count: return count<T>;
    case Instruction::read: return reader<T>(plan.inputs[in.p]);
    case Instruction::write: return writer<T>(plan.outputs[in.p].type);
    case Instruction::map: {
      const Buffer& out = plan.buffers[in.out];
      return out.rows.fixed == 1 && out.columns == 1 ? map_numbers : map<T>;
    }
    case Instruction::product: return product<T>;
    case Instruction::transpose: return transpose<T>;
    case Instruction::across:
    case Instruction::down:
      return in.p            ? reducer<T, Reduction::maximum>(in)
             : in.b == kNone ? reducer<T, Reduction::sum>(in)
                             : reducer<T, Reduction::weighted_sum>(in);
    case Instruction::copy:
      return plan.buffers[in.a].type == Type::f32 ? copy<T, float> : copy<T, double>;
    case Instruction::sparse_product: return sparse_product<T>;
    case Instruction::sparse_add: return sparse_add<T>;
    case Instruction::sparse_values: return sparse_values<T>;
    case Instruction::gather: return move_rows<T, true>;
    default: return move_rows<T, false>;
  }
}

}  // namespace

Kernel SKORT_CHOOSE(const Instruction& in, const Plan& plan) {
  const Buffer& typed = plan.buffers[in.code == Instruction::write ? in.a : in.out];
  return typed.type == Type::f32 ? choose<float>(in, plan) : choose<double>(in, plan);
}

}  // namespace skort
