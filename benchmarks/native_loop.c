/* The native baseline: native_loop LIBRARY MODEL LANES SECONDS [DIMENSION SIZE]...
 *
 * One sample covers what onnxruntime_perf_test's does: making run options, adding the arena entry, and
 * Run with the warm-up's outputs passed back in. Inputs are floats in -1..1, or 64-bit ones.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "onnxruntime_c_api.h"

enum { MOST_TENSORS = 8, MOST_LANES = 16, MOST_RANK = 8, MOST_SAMPLES = 1 << 24 };

static const OrtApi *ort;
static OrtSession *session;
static OrtAllocator *allocator;
static char *input_names[MOST_TENSORS], *output_names[MOST_TENSORS];
static size_t input_count, output_count;
static double seconds;
static pthread_barrier_t gate;

typedef struct {
  pthread_t thread;
  double *samples;
  size_t count;
  double elapsed;
} Lane;

static void check(OrtStatus *status) {
  if (status) {
    fprintf(stderr, "%s\n", ort->GetErrorMessage(status));
    exit(1);
  }
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

static OrtValue *make_input(size_t index) {
  OrtTypeInfo *type;
  const OrtTensorTypeAndShapeInfo *tensor;
  ONNXTensorElementDataType element;
  int64_t shape[MOST_RANK];
  size_t rank, size;
  OrtValue *value;
  void *data;
  check(ort->SessionGetInputTypeInfo(session, index, &type));
  check(ort->CastTypeInfoToTensorInfo(type, &tensor));
  check(ort->GetTensorElementType(tensor, &element));
  check(ort->GetDimensionsCount(tensor, &rank));
  check(ort->GetDimensions(tensor, shape, rank));
  check(ort->GetTensorShapeElementCount(tensor, &size));
  check(ort->CreateTensorAsOrtValue(allocator, shape, rank, element, &value));
  check(ort->GetTensorMutableData(value, &data));
  for (size_t i = 0; i < size; i++) {
    if (element == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64) ((int64_t *)data)[i] = 1;
    else ((float *)data)[i] = 2.0f * rand() / RAND_MAX - 1;
  }
  ort->ReleaseTypeInfo(type);
  return value;
}

static void *run_lane(void *argument) {
  Lane *lane = argument;
  const OrtValue *inputs[MOST_TENSORS];
  OrtValue *outputs[MOST_TENSORS] = {0};
  for (size_t i = 0; i < input_count; i++) inputs[i] = make_input(i);
  for (int timed = 0; timed < 2; timed++) {
    pthread_barrier_wait(&gate);
    double began = now(), ended = began, length = timed ? seconds : seconds / 10;
    for (lane->count = 0; ended - began < length && lane->count < MOST_SAMPLES;) {
      OrtRunOptions *options;
      double started = now();
      check(ort->CreateRunOptions(&options));
      check(ort->AddRunConfigEntry(options, "memory.enable_memory_arena_shrinkage", ""));
      check(ort->Run(session, options, (const char *const *)input_names, inputs, input_count,
                     (const char *const *)output_names, output_count, outputs));
      ended = now();
      lane->samples[lane->count++] = ended - started;
      ort->ReleaseRunOptions(options);
    }
    lane->elapsed = ended - began;
  }
  return NULL;
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv) {
  void *library = argc >= 5 ? dlopen(argv[1], RTLD_NOW) : NULL;
  if (!library) return fprintf(stderr, "%s\n", argc >= 5 ? dlerror() : "too few arguments"), 2;
  const OrtApiBase *(*base)(void) = dlsym(library, "OrtGetApiBase");
  ort = base()->GetApi(ORT_API_VERSION);
  int lane_count = atoi(argv[3]);
  seconds = atof(argv[4]);

  OrtEnv *environment;
  OrtSessionOptions *options;
  check(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "native", &environment));
  check(ort->CreateSessionOptions(&options));
  check(ort->SetIntraOpNumThreads(options, 1));
  for (int i = 5; i + 1 < argc; i += 2) check(ort->AddFreeDimensionOverrideByName(options, argv[i], atoi(argv[i + 1])));
  check(ort->CreateSession(environment, argv[2], options, &session));
  check(ort->GetAllocatorWithDefaultOptions(&allocator));
  check(ort->SessionGetInputCount(session, &input_count));
  check(ort->SessionGetOutputCount(session, &output_count));
  for (size_t i = 0; i < input_count; i++) check(ort->SessionGetInputName(session, i, allocator, &input_names[i]));
  for (size_t i = 0; i < output_count; i++) check(ort->SessionGetOutputName(session, i, allocator, &output_names[i]));

  Lane lanes[MOST_LANES];
  pthread_barrier_init(&gate, NULL, lane_count);
  for (int i = 0; i < lane_count; i++) {
    lanes[i].samples = malloc(MOST_SAMPLES * sizeof(double));
    pthread_create(&lanes[i].thread, NULL, run_lane, &lanes[i]);
  }
  double throughput = 0;
  for (int i = 0; i < lane_count; i++) {
    pthread_join(lanes[i].thread, NULL);
    throughput += lanes[i].count / lanes[i].elapsed;
  }
  qsort(lanes[0].samples, lanes[0].count, sizeof(double), ascending);
  printf("{\"latency_s\": {\"p50\": %g}, \"throughput_per_s\": %g}\n", lanes[0].samples[lanes[0].count / 2], throughput);
  return 0;
}
