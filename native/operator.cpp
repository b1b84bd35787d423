// The operator skort::RunPlan, whose attribute `plan` lists generated kernels to call.
//
// Inputs: the first fields of a Request and whether to time, its order (or none), then
// the plan's. Outputs: the times, then the plan's.
#include <algorithm>
#include <climits>
#include <cmath>
#include <memory>
#include <stdexcept>

#include "ort_api.h"
#include "run.h"

#if defined(_WIN32)
#define SKORT_EXPORT extern "C" __declspec(dllexport)
#else
#define SKORT_EXPORT extern "C" __attribute__((visibility("default")))
#endif

namespace skort {
namespace {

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
      : api_(api), plan_(words_of(api, info).data()) {}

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
    const Tensor control = input(context, 0), order = input(context, 1);
    const Int* given = static_cast<const Int*>(control.data);
    if (control.size != 6 || given[0] < 1 || given[1] < 1 || given[3] < 1 ||
        (order.size && order.size != given[0] * given[3])) {
      throw std::invalid_argument("The rows or the batch size are invalid.");
    }
    Request request{given[0], given[1], given[2], given[3], given[4], {}, {}, {}, {}};
    if (order.size) request.order = static_cast<const Int*>(order.data);

    const Tensor times =
        output(context, 0, {given[5] ? Int(plan_.calls.size()) : 0, 2});
    if (times.size) {
      request.times = static_cast<double*>(times.data);
      std::fill_n(request.times, times.size, 0.0);
    }
    for (std::size_t i = 0; i < plan_.inputs.size(); ++i) {
      request.inputs.push_back(input(context, 2 + i));
    }
    const Int n_epochs = request.n_epochs;
    const Int lengths[] = {0, n_epochs * request.n_rows, n_epochs,
                           request.keeps_epochs ? n_epochs : 0};
    for (auto [leading, shape] : plan_.outputs) {
      if (lengths[leading]) shape.insert(shape.begin(), lengths[leading]);
      request.outputs.push_back(output(context, 1 + request.outputs.size(), shape));
    }
    return request;
  }

  Tensor input(const ort::Context* context, std::size_t i) const {
    const ort::Value* value;
    check(ort::get_input(api_, context, i, &value));
    return tensor_of(value);
  }

  Tensor output(ort::Context* context, std::size_t i,
                const std::vector<Int>& shape) const {
    ort::Value* value;
    check(ort::make_output(api_, context, i, shape.data(), shape.size(), &value));
    return tensor_of(value);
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
    return {type, data, Int(size)};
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

// Generated code finds the C library here, whatever its name is on this system.
SKORT_EXPORT double skort_erf(double x) { return std::erf(x); }
SKORT_EXPORT double skort_exp(double x) { return std::exp(x); }
SKORT_EXPORT double skort_floor(double x) { return std::floor(x); }
SKORT_EXPORT double skort_log(double x) { return std::log(x); }
SKORT_EXPORT double skort_pow(double x, double y) { return std::pow(x, y); }
SKORT_EXPORT double skort_sin(double x) { return std::sin(x); }
SKORT_EXPORT double skort_tanh(double x) { return std::tanh(x); }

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
