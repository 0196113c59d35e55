// As much of CUDA's runtime as TensorRT-RTX needs to compile: one GPU, of compute capability 8.9.
#include <string.h>

enum { PROPERTIES_BYTES = 1008, MAJOR_AT = 360, MINOR_AT = 364 };

int cudaGetDeviceCount(int *count) { return *count = 1, 0; }
int cudaDeviceGetByPCIBusId(int *device, const char *id) { return *device = 0; }
int cudaDeviceGetAttribute(int *value, int attribute, int device) { return *value = 0; }
int cudaMemPoolSetAttribute(void) { return 0; }
const char *cudaGetErrorString(void) { return "the stand-in driver runs nothing"; }
const char *cudaGetErrorName(void) { return "cudaErrorNoDevice"; }

int cudaGetDeviceProperties(char *properties, int device) {
  memset(properties, 0, PROPERTIES_BYTES);
  *(int *)(properties + MAJOR_AT) = 8;
  *(int *)(properties + MINOR_AT) = 9;
  return 0;
}

int cudaMemPoolCreate(void **pool) {
  static int any;
  *pool = &any;
  return 0;
}
