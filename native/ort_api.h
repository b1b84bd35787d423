// The few parts of onnxruntime's C API that the operator needs. Its wheels ship no
// header, but the places of its functions and fields never change.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ort {

constexpr std::uint32_t kVersion = 17;
constexpr int kInvalidArgument = 2, kVariadic = 2;

struct Status {};  // Opaque. Null is success.
struct SessionOptions;
struct Domain;
struct KernelInfo;
struct Context;
struct Value;
struct ShapeInfo;
struct Api;

struct ApiBase {
  const Api* (*get_api)(std::uint32_t version);
};

struct CustomOp {
  std::uint32_t version;
  void* create_kernel_v1;
  const char* (*name)(const CustomOp*);
  const char* (*provider)(const CustomOp*);
  int (*input_type)(const CustomOp*, std::size_t);
  std::size_t (*n_inputs)(const CustomOp*);
  int (*output_type)(const CustomOp*, std::size_t);
  std::size_t (*n_outputs)(const CustomOp*);
  void* compute_v1;
  void (*destroy_kernel)(void*);
  int (*input_characteristic)(const CustomOp*, std::size_t);
  int (*output_characteristic)(const CustomOp*, std::size_t);
  int (*input_memory_type)(const CustomOp*, std::size_t);
  int (*min_inputs)(const CustomOp*);
  int (*inputs_are_alike)(const CustomOp*);
  int (*min_outputs)(const CustomOp*);
  int (*outputs_are_alike)(const CustomOp*);
  Status* (*create_kernel)(const CustomOp*, const Api*, const KernelInfo*, void**);
  Status* (*compute)(void*, Context*);
  void* infer_shapes;
  int (*first_opset)(const CustomOp*);
  int (*last_opset)(const CustomOp*);
  void* later_fields[4];
};

// An entry of the table of functions that an Api is.
template <int kPlace, class Result, class... Arguments>
struct Function {
  Result operator()(const Api* api, Arguments... arguments) const {
    using Pointer = Result (*)(Arguments...);
    return reinterpret_cast<const Pointer*>(api)[kPlace](arguments...);
  }
};

using std::int64_t, std::size_t;
constexpr Function<0, Status*, int, const char*> create_status;
constexpr Function<26, Status*, const char*, Domain**> create_domain;
constexpr Function<27, Status*, Domain*, const CustomOp*> add_to_domain;
constexpr Function<28, Status*, SessionOptions*, Domain*> add_domain;
constexpr Function<51, Status*, const Value*, void**> get_data;
constexpr Function<60, Status*, const ShapeInfo*, int*> get_type;
constexpr Function<64, Status*, const ShapeInfo*, size_t*> get_size;
constexpr Function<65, Status*, const Value*, ShapeInfo**> get_shape_info;
constexpr Function<90, Status*, const Context*, size_t, const Value**> get_input;
constexpr Function<91, Status*, Context*, size_t, const int64_t*, size_t, Value**>
    make_output;
constexpr Function<99, void, ShapeInfo*> release_shape_info;
constexpr Function<163, Status*, const KernelInfo*, const char*, int64_t*, size_t*>
    get_integers;

}  // namespace ort
