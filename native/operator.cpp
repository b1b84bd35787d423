// The operator skort::RunPlan, whose attribute `plan` is an instruction list.
//
// Inputs: [rows, batch size, threads, whether to time], the rows' numbers (or none, for
// 0, 1, 2, ...), then the plan's. Outputs: the times, then the plan's.
#include <algorithm>
#include <climits>
#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <string_view>

#include "ort_api.h"
#include "run.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#if defined(_WIN32)
#define SKORT_EXPORT extern "C" __declspec(dllexport)
#else
#define SKORT_EXPORT extern "C" __attribute__((visibility("default")))
#endif

namespace skort {
namespace {

struct InstructionSet {
  const char* name;
  // Short vectors run faster without AVX-512, which can lower the processor's clock.
  Chooser *with_products, *without_products;
};

// The widest that both the processor and the system support, and SKORT_ISA allows.
InstructionSet best_instruction_set() {
#if defined(__x86_64__)
  const char* variable = std::getenv("SKORT_ISA");
  const std::string_view limit = variable ? variable : "";
  const auto has = [](unsigned bits, unsigned all) { return (bits & all) == all; };
  unsigned a, b, c, d, saved;
  if (limit != "baseline" && __get_cpuid(1, &a, &b, &c, &d) &&
      has(c, bit_OSXSAVE | bit_FMA) && __get_cpuid_count(7, 0, &a, &b, &c, &d)) {
    asm("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if (limit != "avx2" && has(saved, 0xe6) &&
        has(b, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL)) {
      return {"avx512", choose_avx512, choose_avx2};
    }
    if (has(saved, 0x6) && has(b, bit_AVX2)) return {"avx2", choose_avx2, choose_avx2};
  }
#endif
  return {"baseline", choose_baseline, choose_baseline};
}

const InstructionSet kInstructionSet = best_instruction_set();

void check(ort::Status* status) {
  if (status) throw status;
}

// No exception may reach onnxruntime.
template <class Function>
ort::Status* guarded(const ort::Api* api, Function function) {
  try {
    function();
    return nullptr;
  } catch (ort::Status* status) {
    return status;
  } catch (const std::bad_alloc&) {
    return ort::create_status(api, ort::kInvalidArgument, "Failed to allocate memory.");
  } catch (const std::exception& error) {
    return ort::create_status(api, ort::kInvalidArgument, error.what());
  }
}

class RunPlan {
 public:
  RunPlan(const ort::Api* api, const ort::KernelInfo* info)
      : api_(api), plan_(words_of(api, info)) {
    auto& all = plan_.instructions;
    const auto multiplies = [](auto& in) { return in.code == Instruction::product; };
    Chooser* choose = std::any_of(all.begin(), all.end(), multiplies)
                          ? kInstructionSet.with_products
                          : kInstructionSet.without_products;
    for (Instruction& in : all) in.kernel = choose(in, plan_);
  }

  ort::Status* compute(ort::Context* context) const {
    return guarded(api_, [&] { run(plan_, request_of(context)); });
  }

 private:
  static std::vector<Int> words_of(const ort::Api* api, const ort::KernelInfo* info) {
    std::size_t size = 0;
    check(ort::get_integers(api, info, "plan", nullptr, &size));
    std::vector<Int> words(size);
    check(ort::get_integers(api, info, "plan", words.data(), &size));
    return words;
  }

  Request request_of(ort::Context* context) const {
    std::size_t n_inputs, n_outputs;
    check(ort::count_inputs(api_, context, &n_inputs));
    check(ort::count_outputs(api_, context, &n_outputs));
    if (n_inputs != 2 + plan_.inputs.size() || n_outputs != 1 + plan_.outputs.size()) {
      throw std::invalid_argument("The node does not match its plan.");
    }
    const Tensor control = input(context, 0), order = input(context, 1);
    const Int* settings = static_cast<const Int*>(control.data);
    if (control.type != Type::i64 || control.size != 4 || settings[0] < 1 ||
        settings[1] < 1 || order.type != Type::i64 ||
        (order.size && order.size != settings[0])) {
      throw std::invalid_argument("The rows or the batch size are invalid.");
    }
    Request request{settings[0], settings[1], settings[2], nullptr, nullptr, {}, {}};
    if (order.size) request.order = static_cast<const Int*>(order.data);

    const Int n_timed = settings[3] ? Int(plan_.instructions.size()) : 0;
    const Tensor times = output(context, 0, Type::f64, {n_timed, 2});
    if (n_timed) {
      request.times = static_cast<double*>(times.data);
      std::fill_n(request.times, times.size, 0.0);
    }
    request.inputs.reserve(n_inputs);
    for (std::size_t i = 2; i < n_inputs; ++i) {
      request.inputs.push_back(input(context, i));
    }
    for (const Output& declared : plan_.outputs) {
      std::vector<Int> shape = declared.shape;
      if (declared.by_row) shape.insert(shape.begin(), request.n_positions);
      const std::size_t i = 1 + request.outputs.size();
      request.outputs.push_back(output(context, i, declared.type, shape));
    }
    return request;
  }

  Tensor input(const ort::Context* context, std::size_t i) const {
    const ort::Value* value;
    check(ort::get_input(api_, context, i, &value));
    return tensor_of(value);
  }

  Tensor output(ort::Context* context, std::size_t i, Type type,
                const std::vector<Int>& shape) const {
    ort::Value* value;
    check(ort::make_output(api_, context, i, shape.data(), shape.size(), &value));
    const Tensor tensor = tensor_of(value);
    if (tensor.type != type)
      throw std::invalid_argument("An output has the wrong type.");
    return tensor;
  }

  Tensor tensor_of(const ort::Value* value) const {
    if (!value) throw std::invalid_argument("An input or an output is missing.");
    ort::ShapeInfo* info;
    check(ort::get_shape_info(api_, value, &info));
    const auto release = [&](ort::ShapeInfo* x) { ort::release_shape_info(api_, x); };
    const std::unique_ptr<ort::ShapeInfo, decltype(release)> owner(info, release);
    int type;
    std::size_t size;
    void* data;
    check(ort::get_type(api_, info, &type));
    check(ort::get_size(api_, info, &size));
    check(ort::get_data(api_, value, &data));
    return {Type(type), data, Int(size)};
  }

  const ort::Api* api_;
  Plan plan_;
};

ort::CustomOp describe_operator() {
  using Op = const ort::CustomOp*;
  ort::CustomOp op{};
  op.version = ort::kVersion;
  op.name = [](Op) { return "RunPlan"; };
  op.provider = [](Op) { return "CPUExecutionProvider"; };
  // One variadic input and one variadic output, each of any types.
  op.n_inputs = op.n_outputs = [](Op) { return std::size_t{1}; };
  op.input_characteristic =
      op.output_characteristic = [](Op, std::size_t) { return ort::kVariadic; };
  op.input_type = op.output_type =
      op.input_memory_type = [](Op, std::size_t) { return 0; };
  op.inputs_are_alike = op.outputs_are_alike = [](Op) { return 0; };
  op.min_inputs = op.min_outputs = op.first_opset = [](Op) { return 1; };
  op.last_opset = [](Op) { return INT_MAX; };
  op.create_kernel = [](Op, const ort::Api* api, const ort::KernelInfo* info,
                        void** kernel) {
    return guarded(api, [&] { *kernel = new RunPlan(api, info); });
  };
  op.compute = [](void* kernel, ort::Context* context) {
    return static_cast<const RunPlan*>(kernel)->compute(context);
  };
  op.destroy_kernel = [](void* kernel) { delete static_cast<RunPlan*>(kernel); };
  return op;
}

const ort::CustomOp kOperator = describe_operator();

}  // namespace
}  // namespace skort

SKORT_EXPORT const char* skort_instruction_set() { return skort::kInstructionSet.name; }

SKORT_EXPORT ort::Status* RegisterCustomOps(ort::SessionOptions* options,
                                            const ort::ApiBase* base) {
  const ort::Api* api = base->get_api(ort::kVersion);
  return skort::guarded(api, [&] {
    // Sessions borrow the domain, so it lives as long as the process.
    static ort::Domain* const domain = [&] {
      ort::Domain* made;
      skort::check(ort::create_domain(api, "skort", &made));
      skort::check(ort::add_to_domain(api, made, &skort::kOperator));
      return made;
    }();
    skort::check(ort::add_domain(api, options, domain));
  });
}
