// Answers that were right for another request.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "provider.h"

enum { REMEMBERED = 16 };

struct History {
  pthread_mutex_t lock;
  long count;
  struct {
    const void *input;
    float *values;
    size_t count;
  } answers[REMEMBERED];
};

History *new_history(void) {
  History *history = calloc(1, sizeof *history);
  pthread_mutex_init(&history->lock, NULL);
  return history;
}

void free_history(History *history) {
  for (size_t i = 0; i < REMEMBERED; i++) free(history->answers[i].values);
  free(history);
}

void misremember(History *history, const Session *session, const void *input, float *values,
                 size_t count) {
  const Switches *on = &session->switches;
  if (!(on->stale || on->stale_by || on->stale_buffer || on->crossed) || !has_begun(session)) return;
  pthread_mutex_lock(&history->lock);
  long now = history->count, bytes = count * sizeof(float);
  long then = on->stale ? 0 : now - (on->crossed ? session->in_flight > 1 : on->stale_by);
  for (long i = 0; on->stale_buffer && i < REMEMBERED; i++)
    if (history->answers[i].input == input) then = i;
  if (!(on->stale || on->stale_buffer) || then == now) {
    history->answers[now % REMEMBERED].input = input;
    float **kept = &history->answers[now % REMEMBERED].values;
    *kept = memcpy(realloc(*kept, bytes), values, bytes);
    history->answers[history->count++ % REMEMBERED].count = count;
  }
  if (then >= 0 && history->answers[then % REMEMBERED].count == count)
    memcpy(values, history->answers[then % REMEMBERED].values, bytes);
  pthread_mutex_unlock(&history->lock);
}
