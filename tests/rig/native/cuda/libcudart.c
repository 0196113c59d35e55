// As much of CUDA's runtime API as ONNX Runtime needs to make a session, bind memory and copy it.
// With STUB_WORK_MS, each kernel keeps the device busy for so long, and those of different threads overlap fully.
#include <stdatomic.h>
#include <string.h>
#include <time.h>

#include "trace.h"

// cudaDeviceProp, without CUDA's headers: a size that fits within it, and where `major` is.
enum { PROPERTIES_BYTES = 900, MAJOR_OFFSET_BYTES = 360 };

static _Thread_local int64_t thread_done_ns;
static _Atomic int64_t device_done_ns;

static void sleep_until(int64_t ns) {
  struct timespec until = {ns / 1000000000, ns % 1000000000};
  while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL)) {}
}

int cudaLaunchKernel(void) {
  const char *work_ms = getenv("STUB_WORK_MS");
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  thread_done_ns = now.tv_sec * 1000000000 + now.tv_nsec + (work_ms ? atol(work_ms) * 1000000 : 0);
  device_done_ns = thread_done_ns;
  return TRACED(0);
}

int __cudaLaunchKernel(void) { return cudaLaunchKernel(); }

int cudaGetDeviceCount(int *count) { *count = 1; return 0; }
int cudaGetDevice(int *device) { *device = 0; return 0; }
const char *cudaGetErrorName(int error) { return "cudaErrorStub"; }
const char *cudaGetErrorString(int error) { return "error in the stub runtime"; }

int cudaGetDeviceProperties(char *properties, int device) {
  memset(properties, 0, PROPERTIES_BYTES);
  *(int *)(properties + MAJOR_OFFSET_BYTES) = 9;
  return 0;
}

int cudaMalloc(void **address, size_t bytes) { *address = malloc(bytes); return TRACED(bytes); }
int cudaMallocHost(void **address, size_t bytes) { *address = malloc(bytes); return TRACED(bytes); }
int cudaFree(void *address) { free(address); return TRACED(0); }
int cudaFreeHost(void *address) { free(address); return TRACED(0); }
int cudaMemcpy(void *to, const void *from, size_t bytes) { memmove(to, from, bytes); return TRACED(bytes); }
int cudaMemcpyAsync(void *to, const void *from, size_t bytes) { memmove(to, from, bytes); return TRACED(bytes); }

int cudaStreamCreate(void **stream) { *stream = malloc(1); return TRACED(*stream); }
int cudaStreamCreateWithFlags(void **stream, unsigned flags) { *stream = malloc(1); return TRACED(*stream); }
int cudaStreamSynchronize(void *stream) { sleep_until(thread_done_ns); return TRACED(stream); }
int cudaStreamDestroy(void *stream) { TRACED(stream); free(stream); return 0; }
int cudaDeviceSynchronize(void) { sleep_until(device_done_ns); return TRACED(0); }
