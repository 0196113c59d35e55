/* A library of one custom operator, test.Double, on a float[4]. */
#include <onnxruntime_c_api.h>

static const OrtApi *api;

static void check(OrtStatus *status) {
  if (status) abort();
}

static void *create(const OrtCustomOp *op, const OrtApi *given, const OrtKernelInfo *info) { return (void *)op; }
static void destroy(void *kernel) {}
static const char *name(const OrtCustomOp *op) { return "Double"; }
static const char *provider(const OrtCustomOp *op) { return NULL; }
static size_t one(const OrtCustomOp *op) { return 1; }

static ONNXTensorElementDataType type(const OrtCustomOp *op, size_t index) {
  return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
}

static OrtCustomOpInputOutputCharacteristic required(const OrtCustomOp *op, size_t index) {
  return INPUT_OUTPUT_REQUIRED;
}

static OrtMemType memory(const OrtCustomOp *op, size_t index) { return OrtMemTypeDefault; }

static void compute(void *kernel, OrtKernelContext *context) {
  const int64_t size = 4;
  const OrtValue *input;
  OrtValue *output;
  void *x, *y;
  check(api->KernelContext_GetInput(context, 0, &input));
  check(api->KernelContext_GetOutput(context, 0, &size, 1, &output));
  check(api->GetTensorMutableData((OrtValue *)input, &x));
  check(api->GetTensorMutableData(output, &y));
  for (int i = 0; i < size; i++) ((float *)y)[i] = 2 * ((float *)x)[i];
}

static OrtCustomOp op = {.version = 13, .CreateKernel = create, .KernelDestroy = destroy, .GetName = name,
                         .GetExecutionProviderType = provider, .GetInputTypeCount = one, .GetInputType = type,
                         .GetOutputTypeCount = one, .GetOutputType = type, .KernelCompute = compute,
                         .GetInputCharacteristic = required, .GetOutputCharacteristic = required,
                         .GetInputMemoryType = memory};

OrtStatus *RegisterCustomOps(OrtSessionOptions *options, const OrtApiBase *base) {
  OrtCustomOpDomain *domain;
  api = base->GetApi(ORT_API_VERSION);
  check(api->CreateCustomOpDomain("test", &domain));
  check(api->CustomOpDomain_Add(domain, &op));
  return api->AddCustomOpDomain(options, domain);
}
