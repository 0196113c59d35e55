// Appends "function number" to the file that STUB_TRACE names. The number is a stream, a size or 0.
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static inline int trace(const char *function, uintptr_t number) {
  const char *path = getenv("STUB_TRACE");
  FILE *file = path ? fopen(path, "a") : NULL;
  if (file) {
    fprintf(file, "%s %zu\n", function, number);
    fclose(file);
  }
  return 0;
}

// Traces the calling function, and gives CUDA's status for success.
#define TRACED(number) trace(__func__, (uintptr_t)(number))
