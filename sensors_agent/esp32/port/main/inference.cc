#include "inference.h"

#include <stdarg.h>
#include <string.h>

#include <new>

#include "core/constants.h"
#include "tensorflow/lite/micro/micro_interpreter.h"
#include "tensorflow/lite/micro/micro_mutable_op_resolver.h"
#include "tensorflow/lite/schema/schema_generated.h"
#include "tensorflow/lite/schema/schema_utils.h"

namespace escnas::port::inference {
namespace {

constexpr size_t kSmallestArenaBytes = 2048;  // the interpreter's constructor does not check
constexpr Fault kArenaTooSmall = "The model needs more memory than this board's arena has.";

tflite::MicroMutableOpResolver<sizeof kOperators / sizeof kOperators[0]> resolver;
alignas(tflite::MicroInterpreter) uint8_t interpreter_storage[sizeof(tflite::MicroInterpreter)];
tflite::MicroInterpreter* interpreter;
bool ran_out_of_arena;

Fault check_model(const tflite::Model& model) {
  if (model.version() != TFLITE_SCHEMA_VERSION) return "The model has another TFLite version.";
  if (!model.subgraphs() || !model.subgraphs()->size() || !model.operator_codes() ||
      !model.buffers()) {
    return "The model is empty.";
  }
  const tflite::SubGraph& graph = *model.subgraphs()->Get(0);
  if (!graph.tensors() || !graph.inputs() || graph.inputs()->size() != 1 || !graph.outputs() ||
      graph.outputs()->size() != 1) {
    return "The model must have one input and one output.";
  }
  const int32_t ends[] = {graph.inputs()->Get(0), graph.outputs()->Get(0)};
  for (const uint32_t index : ends) {
    if (index >= graph.tensors()->size() ||
        graph.tensors()->Get(index)->type() != tflite::TensorType_INT8) {
      return "The model's input and output must be int8.";
    }
  }
  for (const tflite::OperatorCode* code : *model.operator_codes()) {
    if (!resolver.FindOp(tflite::GetBuiltinCode(code))) {
      return "The model uses an operator that this firmware lacks.";
    }
  }
  return nullptr;
}

Tensor describe(const TfLiteTensor& tensor) {
  return {tensor.data.int8, tensor.bytes, tensor.params.scale,
          static_cast<int>(tensor.params.zero_point)};
}

}  // namespace

// TFLite Micro has one status for every failure, and tells them apart only in its log.
extern "C" void __real_DebugLog(const char* format, va_list arguments);
extern "C" void __wrap_DebugLog(const char* format, va_list arguments) {
  if (strstr(format, "Failed to allocate") || strstr(format, "Failed to resize buffer") ||
      strstr(format, "Too many buffers")) {
    ran_out_of_arena = true;
  }
  __real_DebugLog(format, arguments);
}

void start() {
#define ESCNAS_ADD(name) resolver.Add##name();
  ESCNAS_EACH_OPERATOR(ESCNAS_ADD)
#undef ESCNAS_ADD
}

Fault load(const uint8_t* tflite, size_t size, uint8_t* arena, size_t arena_bytes,
           Network* network) {
  unload();
  flatbuffers::Verifier verifier(tflite, size);
  if (!tflite::VerifyModelBuffer(verifier)) return "The model is not a valid TFLite file.";
  const tflite::Model* model = tflite::GetModel(tflite);
  if (Fault fault = check_model(*model)) return fault;
  if (arena_bytes < kSmallestArenaBytes) return kArenaTooSmall;

  ran_out_of_arena = false;
  auto* loaded =
      new (interpreter_storage) tflite::MicroInterpreter(model, resolver, arena, arena_bytes);
  if (loaded->AllocateTensors() != kTfLiteOk) {
    return ran_out_of_arena ? kArenaTooSmall : "TFLite Micro cannot prepare a layer of the model.";
  }
  *network = {describe(*loaded->input(0)), describe(*loaded->output(0)),
              loaded->arena_used_bytes()};
  interpreter = loaded;
  return nullptr;
}

bool invoke() { return interpreter && interpreter->Invoke() == kTfLiteOk; }

// It owns nothing outside the arena, and after a failed load its destructor would follow
// pointers that were never set.
void unload() { interpreter = nullptr; }

}  // namespace escnas::port::inference
