// As much of CUDA's runtime API as ONNX Runtime needs to make a session, bind memory and copy it.
#include <string.h>

#include "trace.h"

// cudaDeviceProp, without CUDA's headers: a size that fits within it, and where `major` is.
enum { PROPERTIES_BYTES = 900, MAJOR_OFFSET_BYTES = 360 };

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
int cudaStreamSynchronize(void *stream) { return TRACED(stream); }
int cudaStreamDestroy(void *stream) { TRACED(stream); free(stream); return 0; }
int cudaDeviceSynchronize(void) { return TRACED(0); }
