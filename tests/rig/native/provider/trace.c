// One trace for the whole process, since allocators and streams belong to no session.
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

#include "provider.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char trace_path[PATH_MAX];

void trace_to(const char *path) {
  if (!path) return;
  pthread_mutex_lock(&lock);
  snprintf(trace_path, sizeof trace_path, "%s", path);
  pthread_mutex_unlock(&lock);
}

void trace(const char *format, ...) {
  pthread_mutex_lock(&lock);
  // Opened for each line, so that a crash loses nothing and no descriptor looks leaked.
  FILE *file = trace_path[0] ? fopen(trace_path, "a") : NULL;
  if (file) {
    va_list arguments;
    va_start(arguments, format);
    vfprintf(file, format, arguments);
    va_end(arguments);
    fputc('\n', file);
    fclose(file);
  }
  pthread_mutex_unlock(&lock);
}
