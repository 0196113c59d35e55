// A stream with nothing to wait for: all work ends before its call returns.
#include <stdint.h>
#include <stdlib.h>

#include "provider.h"

static OrtStatus *already_done(OrtSyncNotificationImpl *notification) { return NULL; }

static OrtStatus *already_done_on_device(OrtSyncNotificationImpl *notification, OrtSyncStream *waiter) {
  return NULL;
}

static void release_notification(OrtSyncNotificationImpl *notification) { free(notification); }

static OrtStatus *create_notification(OrtSyncStreamImpl *stream, OrtSyncNotificationImpl **notification) {
  *notification = malloc(sizeof **notification);
  **notification = (OrtSyncNotificationImpl){.ort_version_supported = API_VERSION,
                                             .Release = release_notification,
                                             .Activate = already_done,
                                             .WaitOnHost = already_done,
                                             .WaitOnDevice = already_done_on_device};
  return NULL;
}

static void *get_handle(OrtSyncStreamImpl *stream) { return stream; }

static OrtStatus *flush(OrtSyncStreamImpl *stream) {
  trace("stream_flush %zu", (uintptr_t)stream);
  return NULL;
}

static OrtStatus *end_run(OrtSyncStreamImpl *stream) { return NULL; }

static void release_stream(OrtSyncStreamImpl *stream) {
  trace("stream_release %zu", (uintptr_t)stream);
  free(stream);
}

OrtSyncStreamImpl *new_stream(void) {
  OrtSyncStreamImpl *stream = malloc(sizeof *stream);
  *stream = (OrtSyncStreamImpl){.ort_version_supported = API_VERSION,
                                .Release = release_stream,
                                .GetHandle = get_handle,
                                .CreateNotification = create_notification,
                                .Flush = flush,
                                .OnSessionRunEnd = end_run};
  trace("stream_create %zu", (uintptr_t)stream);
  return stream;
}
