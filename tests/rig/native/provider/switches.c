// Reads the switches from a session's config entries, or else from TEST_EP_<KEY>.
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "provider.h"

typedef struct {
  const OrtKeyValuePairs *entries;
  const char *provider;
  const char *bad_key;
} Reader;

static void change_case(char *text, int (*change)(int)) {
  for (; *text; text++) *text = (char)change((unsigned char)*text);
}

static const char *read_text(const Reader *reader, const char *key) {
  char name[2 * NAME_BYTES];
  // The runtime shortens the prefix for this one provider.
  bool is_cuda = !strcmp(reader->provider, "CUDAExecutionProvider");
  const char *prefixes[] = {reader->provider, is_cuda ? "cuda" : reader->provider};
  for (size_t i = 0; i < 2; i++) {
    snprintf(name, sizeof name, "ep.%s.%s", prefixes[i], key);
    change_case(name, tolower);
    const char *value = ort->GetKeyValue(reader->entries, name);
    if (value) return value;
  }
  snprintf(name, sizeof name, "TEST_EP_%s", key);
  change_case(name, toupper);
  return getenv(name);
}

static double read_number(Reader *reader, const char *key, double fallback) {
  const char *text = read_text(reader, key);
  if (!text) return fallback;
  if (!strcasecmp(text, "true")) return 1;
  if (!strcasecmp(text, "false")) return 0;
  char *end;
  double number = strtod(text, &end);
  if (end == text || *end) reader->bad_key = key;
  return number;
}

static OrtStatus *echo(const OrtKeyValuePairs *entries, const char *path) {
  FILE *file = fopen(path, "a");
  if (!file) return ort->CreateStatus(ORT_INVALID_ARGUMENT, "test provider: cannot write echo_file");
  const char *const *keys, *const *values;
  size_t count;
  ort->GetKeyValuePairs(entries, &keys, &values, &count);
  for (size_t i = 0; i < count; i++) {
    fprintf(file, "%s=%s\n", keys[i], values[i]);
    fflush(file);  // Whole lines, when several sessions share the file.
  }
  fclose(file);
  return NULL;
}

// Writes `report` where VitisAI writes its own, if the disk cache is on.
static void write_report(const Reader *reader) {
  const char *report = read_text(reader, "report"), *cache = read_text(reader, "cache_dir");
  const char *in_memory = read_text(reader, "enable_cache_file_io_in_mem"), *key = read_text(reader, "cache_key");
  const char *name = getenv("XLNX_ONNX_EP_REPORT_FILE");
  if (!report || !cache || !name || !in_memory || strcmp(in_memory, "0")) return;
  char path[4096];
  mkdir(cache, 0777);
  int length = snprintf(path, sizeof path / 2, "%s/%s", cache, key ? key : "model");
  mkdir(path, 0777);
  snprintf(path + length, sizeof path / 2, "/%s", name);
  FILE *file = fopen(path, "w");
  if (!file) return;
  fputs(report, file);
  fclose(file);
}

OrtStatus *read_switches(const OrtSessionOptions *options, const char *provider, Switches *switches) {
  OrtKeyValuePairs *entries;
  TRY(ort->GetSessionOptionsConfigEntries(options, &entries));
  Reader reader = {entries, provider, NULL};

#define READ(key, fallback) switches->key = read_number(&reader, #key, fallback)
  READ(leak_bytes, 0);
  READ(leak_every, 1);
  READ(leak_until, UNSET);
  READ(cache_bytes, 0);
  READ(cache_requests, 100);
  READ(stall_copy_ms, 0);
  READ(leak_fd, 0);
  READ(leak_thread, 0);
  READ(leak_session_bytes, 0);
  READ(corrupt_after, read_text(&reader, "corrupt_value") ? 0 : UNSET);
  READ(corrupt_value, 1);
  READ(compiles, 0);
  READ(skip_output, 0);
  READ(first_row_only, 0);
  READ(stale, 0);
  READ(stale_by, 0);
  READ(stale_buffer, 0);
  READ(crossed, 0);
  READ(wrong_every, 0);
  READ(wrong_overlapped, 0);
  READ(skip_every, 0);
  READ(jitter, 0);
  READ(crash_after, UNSET);
  READ(hang_after, UNSET);
  READ(fail_after, UNSET);
  READ(fail_every, 0);
  READ(stall_after, read_text(&reader, "stall_ms") ? 0 : UNSET);
  READ(stall_ms, 1000);
  READ(delay_us, 0);
  READ(after_s, 0);
#undef READ

  write_report(&reader);
  trace_to(read_text(&reader, "trace_file"));
  const char *echo_path = read_text(&reader, "echo_file");
  OrtStatus *status = echo_path ? echo(entries, echo_path) : NULL;
  if (!status && reader.bad_key) {
    char message[NAME_BYTES];
    snprintf(message, sizeof message, "test provider: %s must be a number", reader.bad_key);
    status = ort->CreateStatus(ORT_INVALID_ARGUMENT, message);
  }
  ort->ReleaseKeyValuePairs(entries);
  return status;
}
