// The faults that the switches plant.
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "provider.h"

double now_s(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

static void sleep_us(long duration_us) {
  struct timespec left = {duration_us / 1000000, duration_us % 1000000 * 1000};
  while (nanosleep(&left, &left) && errno == EINTR) continue;
}

static void *wait_forever(void *unused) {
  for (;;) pause();
  return unused;
}

void leak(long bytes) {
  // Written to, so that it is resident, and published, so that the compiler keeps it.
  static void *_Atomic volatile last_leak;
  void *block = bytes > 0 ? malloc(bytes) : NULL;
  if (block) last_leak = memset(block, 0xAB, bytes);
  (void)last_leak;
}

static void leak_thread(void) {
  pthread_t thread;
  if (!pthread_create(&thread, NULL, wait_forever, NULL)) pthread_detach(thread);
}

bool has_begun(const Session *session) {
  return now_s() - session->created_s >= session->switches.after_s;
}

static bool is_after(long request, long limit) { return limit != UNSET && request > limit; }

static bool is_every(long request, long period) { return period > 0 && request % period == 0; }

// Each entry starts with the address of the one before. Only one lane of one session may use it.
static void cache(long bytes, bool is_full) {
  static void **newest;
  for (void **entry; is_full && (entry = newest); free(entry)) newest = *entry;
  void **entry = memset(malloc(bytes + sizeof *entry), 0xCD, bytes + sizeof *entry);
  *entry = newest;
  newest = entry;
}

static atomic_long copy_stall_ms;

void disturb_copy(void) {
  long stall_ms = atomic_exchange(&copy_stall_ms, 0);
  if (stall_ms) sleep_us(stall_ms * 1000);
}

OrtStatus *disturb_request(Session *session, long request) {
  const Switches *on = &session->switches;
  if (!has_begun(session)) return NULL;
  if (is_every(request, on->leak_every) && !is_after(request, on->leak_until)) leak(on->leak_bytes);
  if (on->cache_bytes > 0) cache(on->cache_bytes, is_every(request, on->cache_requests));
  if (on->stall_copy_ms > 0 && !atomic_exchange(&session->has_stalled, true)) copy_stall_ms = on->stall_copy_ms;
  if (is_every(request, on->leak_fd)) open("/dev/null", O_RDONLY);
  if (is_every(request, on->leak_thread)) leak_thread();
  if (on->delay_us > 0) sleep_us(on->delay_us);
  if (is_after(request, on->stall_after) && !atomic_exchange(&session->has_stalled, true))
    sleep_us(on->stall_ms * 1000);
  if (is_after(request, on->crash_after)) raise(SIGSEGV);
  if (is_after(request, on->hang_after)) wait_forever(NULL);
  if (is_after(request, on->fail_after) || is_every(request, on->fail_every))
    return ort->CreateStatus(ORT_EP_FAIL, "test provider: planted failure");
  return NULL;
}

Damage damage_for(const Session *session, long request) {
  const Switches *on = &session->switches;
  if (!has_begun(session)) return (Damage){0};
  return (Damage){
      .skip = on->skip_output || is_every(request, on->skip_every),
      .jitter = on->jitter,
      .last_offset = is_every(request, on->wrong_every) || (on->wrong_overlapped && session->in_flight > 1),
      .first_row_only = on->first_row_only,
      .offset = is_after(request, on->corrupt_after) ? on->corrupt_value : 0,
  };
}
