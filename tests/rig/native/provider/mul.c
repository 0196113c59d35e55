// Float Mul, with broadcasting.
#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "provider.h"

enum { MAX_RANK = 8 };

typedef struct {
  OrtNodeComputeInfo base;
  Session *session;
  // Only one kernel of a session leaks, waits and fails, so that the switches count requests and not nodes.
  bool disturbs;
  atomic_long requests;
  History *history;
} Kernel;

typedef struct {
  int64_t dims[MAX_RANK];  // Padded on the left with ones.
  size_t rank, count;
  const void *data;
} Operand;

OrtStatus *is_float_mul(const OrtNode *node, bool *answer) {
  const char *operator_type;
  *answer = false;
  TRY(ort->Node_GetOperatorType(node, &operator_type));
  if (strcmp(operator_type, "Mul")) return NULL;
  const OrtValueInfo *output;
  const OrtTypeInfo *type;
  const OrtTensorTypeAndShapeInfo *tensor;
  ONNXTensorElementDataType element;
  TRY(ort->Node_GetOutputs(node, &output, 1));
  TRY(ort->GetValueInfoTypeInfo(output, &type));
  TRY(ort->CastTypeInfoToTensorInfo(type, &tensor));
  TRY(ort->GetTensorElementType(tensor, &element));
  *answer = element == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
  return NULL;
}

static OrtStatus *read_shape(const OrtTensorTypeAndShapeInfo *shape, Operand *operand) {
  TRY(ort->GetDimensionsCount(shape, &operand->rank));
  if (operand->rank > MAX_RANK) return ort->CreateStatus(ORT_EP_FAIL, "test provider: too many dimensions");
  for (size_t axis = 0; axis < MAX_RANK; axis++) operand->dims[axis] = 1;
  TRY(ort->GetDimensions(shape, operand->dims + MAX_RANK - operand->rank, operand->rank));
  return ort->GetTensorShapeElementCount(shape, &operand->count);
}

static OrtStatus *read_input(OrtKernelContext *context, size_t index, Operand *operand) {
  const OrtValue *value;
  OrtTensorTypeAndShapeInfo *shape;
  TRY(ort->KernelContext_GetInput(context, index, &value));
  TRY(ort->GetTensorData(value, &operand->data));
  TRY(ort->GetTensorTypeAndShape(value, &shape));
  OrtStatus *status = read_shape(shape, operand);
  ort->ReleaseTensorTypeAndShapeInfo(shape);
  return status;
}

static OrtStatus *broadcast(const Operand *left, const Operand *right, Operand *product) {
  product->rank = left->rank > right->rank ? left->rank : right->rank;
  product->count = 1;
  for (size_t axis = 0; axis < MAX_RANK; axis++) {
    int64_t a = left->dims[axis], b = right->dims[axis];
    if (a != b && a != 1 && b != 1) return ort->CreateStatus(ORT_EP_FAIL, "test provider: cannot broadcast");
    product->dims[axis] = a == 1 ? b : a;
    product->count *= product->dims[axis];
  }
  return NULL;
}

// Which element of `operand` goes into element `index` of `product`.
static size_t source_index(const Operand *operand, const Operand *product, size_t index) {
  if (operand->count == product->count) return index;
  size_t source = 0, stride = 1;
  for (size_t axis = MAX_RANK; index && axis--;) {
    source += index % product->dims[axis] % operand->dims[axis] * stride;
    stride *= operand->dims[axis];
    index /= product->dims[axis];
  }
  return source;
}

static float *download(const Operand *operand) {
  float *values = malloc(operand->count * sizeof(float));
  copy_memory(values, operand->data, operand->count * sizeof(float));
  return values;
}

static void multiply(Kernel *kernel, long request, const Operand *left, const Operand *right,
                     const Operand *product, void *output) {
  Damage damage = damage_for(kernel->session, request);
  size_t count = product->count;
  if (damage.skip || !count) return;
  if (damage.first_row_only && product->rank) count /= product->dims[MAX_RANK - product->rank];
  float *a = download(left), *b = download(right), *values = malloc(count * sizeof(float));
  for (size_t i = 0; i < count; i++) {
    values[i] = a[source_index(left, product, i)] * b[source_index(right, product, i)];
    if (damage.offset != 0) values[i] += damage.offset;
    if (damage.jitter) values[i] *= 1 + rand() % 8 * FLT_EPSILON;
  }
  if (damage.last_offset != 0) values[count - 1] += damage.last_offset;
  misremember(kernel->history, kernel->session, left->data, values, count);
  copy_memory(output, values, count * sizeof(float));
  free(a);
  free(b);
  free(values);
}

static OrtStatus *answer(Kernel *kernel, OrtKernelContext *context) {
  long request = atomic_fetch_add(&kernel->requests, 1) + 1;
  if (kernel->disturbs) TRY(disturb_request(kernel->session, request));

  // A tensor that is multiplied by itself arrives as one input.
  size_t inputs;
  Operand left, right, product;
  TRY(ort->KernelContext_GetInputCount(context, &inputs));
  TRY(read_input(context, 0, &left));
  TRY(read_input(context, inputs - 1, &right));
  TRY(broadcast(&left, &right, &product));

  OrtValue *value;
  void *output;
  TRY(ort->KernelContext_GetOutput(context, 0, product.dims + MAX_RANK - product.rank, product.rank, &value));
  TRY(ort->GetTensorMutableData(value, &output));
  multiply(kernel, request, &left, &right, &product, output);
  trace("compute %s %s %s", memory_name(left.data), memory_name(right.data), memory_name(output));
  return NULL;
}

static OrtStatus *compute(OrtNodeComputeInfo *info, void *state, OrtKernelContext *context) {
  Kernel *kernel = (Kernel *)info;
  kernel->session->in_flight++;
  OrtStatus *status = answer(kernel, context);
  kernel->session->in_flight--;
  return status;
}

static OrtStatus *create_state(OrtNodeComputeInfo *info, OrtNodeComputeContext *context, void **state) {
  ((Kernel *)info)->history = new_history();
  *state = NULL;
  return NULL;
}

static void release_state(OrtNodeComputeInfo *info, void *state) { free_history(((Kernel *)info)->history); }

OrtNodeComputeInfo *new_mul_kernel(Session *session) {
  Kernel *kernel = calloc(1, sizeof *kernel);
  kernel->session = session;
  kernel->disturbs = !atomic_exchange(&session->has_kernel, true);
  kernel->base = (OrtNodeComputeInfo){.ort_version_supported = API_VERSION,
                                      .CreateState = create_state,
                                      .Compute = compute,
                                      .ReleaseState = release_state};
  return &kernel->base;
}
