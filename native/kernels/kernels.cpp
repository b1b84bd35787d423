// The kernels. This file is compiled once for each instruction set, with SKORT_CHOOSE
// defined as the name of its chooser.
#include "entrywise.h"
#include "formula.h"
#include "product.h"
#include "reduce.h"
#include "rows.h"
#include "sparse.h"

namespace skort {
namespace {

template <class T, class From>
Kernel reader(Input::Kind kind, Int columns) {
  if (kind == Input::whole) {
    return columns == 1 ? read_column<T, From, Input::whole>
                        : read<T, From, Input::whole>;
  }
  if (kind == Input::indexed) {
    return columns == 1 ? read_column<T, From, Input::indexed>
                        : read<T, From, Input::indexed>;
  }
  return columns == 1 ? read_column<T, From, Input::sequential>
                      : read<T, From, Input::sequential>;
}

template <class T>
Kernel reader(const Input& input, Int columns) {
  return input.type == Type::f32   ? reader<T, float>(input.kind, columns)
         : input.type == Type::f64 ? reader<T, double>(input.kind, columns)
                                   : reader<T, std::uint16_t>(input.kind, columns);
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
    case Instruction::read:
      return reader<T>(plan.inputs[in.p], plan.buffers[in.out].columns);
    case Instruction::write: return writer<T>(plan.outputs[in.p].type);
    case Instruction::map: return in.flat ? map<T, true> : map<T, false>;
    case Instruction::formula: return formula;
    case Instruction::product: return product<T>;
    case Instruction::transpose: return transpose<T>;
    case Instruction::across:
    case Instruction::down:
      return in.p            ? reducer<T, Reduction::maximum>(in)
             : in.b == kNone ? reducer<T, Reduction::sum>(in)
                             : reducer<T, Reduction::weighted_sum>(in);
    case Instruction::copy:
      return plan.buffers[in.a].type == Type::f32 ? copy<T, float> : copy<T, double>;
    case Instruction::sparse_product:
      return plan.buffers[in.out].columns == 1 ? sparse_dot<T> : sparse_product<T>;
    case Instruction::sparse_add: return sparse_add<T>;
    case Instruction::sparse_values: return sparse_values<T>;
    case Instruction::gather: return move_rows<T, true>;
    default: return move_rows<T, false>;
  }
}

}  // namespace

Kernel SKORT_CHOOSE(const Instruction& in, const Plan& plan) {
  const bool has_type_of_a = in.code == Instruction::write ||
                             in.code == Instruction::across ||
                             in.code == Instruction::down;
  const Buffer& typed = plan.buffers[has_type_of_a ? in.a : in.out];
  return typed.type == Type::f32 ? choose<float>(in, plan) : choose<double>(in, plan);
}

}  // namespace skort
