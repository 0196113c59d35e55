// A plugin provider that runs float Mul in pretend device memory, and misbehaves on request.
// rig/provider.py lists its switches.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "onnxruntime_c_api.h"

// The oldest runtime that it loads in is 1.23. NVIDIA's vendor id makes "cuda" bindings reach it.
enum { API_VERSION = 23, VENDOR_ID = 0x10DE, NAME_BYTES = 128, UNSET = -1 };

#define EXPORT __attribute__((visibility("default")))
#define TRY(call)                    \
  do {                               \
    OrtStatus *failure_ = (call);    \
    if (failure_) return failure_;   \
  } while (0)

extern const OrtApi *ort;
extern const OrtEpApi *ort_ep;

typedef struct {
  long leak_bytes, leak_fd, leak_thread, leak_session_bytes;
  long leak_every, leak_until, cache_bytes, cache_requests, stall_copy_ms;
  long corrupt_after, crash_after, hang_after, fail_after, fail_every, stall_after, stall_ms, delay_us;
  long skip_output, first_row_only, compiles;
  long stale, stale_by, stale_buffer, crossed, wrong_every, wrong_overlapped, skip_every, jitter;
  double corrupt_value, after_s;
} Switches;

typedef struct {
  OrtEp base;
  char name[NAME_BYTES];
  Switches switches;
  double created_s;
  atomic_bool has_kernel, has_stalled;
  atomic_long in_flight;
} Session;

// What is to be wrong with one request's output.
typedef struct {
  bool skip, first_row_only, jitter;
  float offset, last_offset;
} Damage;

// switches.c
OrtStatus *read_switches(const OrtSessionOptions *options, const char *provider, Switches *switches);

// trace.c
void trace_to(const char *path);
void trace(const char *format, ...) __attribute__((format(printf, 1, 2)));

// faults.c. Requests are numbered from 1.
double now_s(void);
void leak(long bytes);
OrtStatus *disturb_request(Session *session, long request);
bool has_begun(const Session *session);
Damage damage_for(const Session *session, long request);
void disturb_copy(void);

// history.c. The answers that a kernel has given, from which it gives a stale or crossed one.
typedef struct History History;
History *new_history(void);
void free_history(History *history);
void misremember(History *history, const Session *session, const void *input, float *values,
                 size_t count);

// memory.c
OrtAllocator *new_allocator(const OrtMemoryInfo *info);
OrtDataTransferImpl *new_data_transfer(void);
const char *memory_name(const void *address);
void copy_memory(void *to, const void *from, size_t bytes);

// stream.c
OrtSyncStreamImpl *new_stream(void);

// mul.c
OrtStatus *is_float_mul(const OrtNode *node, bool *answer);
OrtNodeComputeInfo *new_mul_kernel(Session *session);

// session.c
OrtStatus *new_session(const char *provider, const OrtSessionOptions *options, OrtEp **session);
