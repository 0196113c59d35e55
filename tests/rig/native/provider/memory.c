// Device and pinned memory. Device memory is stored scrambled, so reading it from the host gives nonsense.
// Any other address is plain, whatever it was labelled when bound, as pinned memory is to a real GPU.
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "provider.h"

enum { SCRAMBLE = 0x5A, ALIGNMENT = 64 };

typedef struct Block {
  LIST_ENTRY(Block) link;
  size_t bytes;
  bool on_device;
  _Alignas(ALIGNMENT) unsigned char data[];
} Block;

typedef struct {
  OrtAllocator base;
  const OrtMemoryInfo *info;
} Allocator;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, Block) blocks;

static const char DEVICE[] = "device", PINNED[] = "pinned", HOST[] = "host";

const char *memory_name(const void *address) {
  const char *name = HOST;
  Block *block;
  pthread_mutex_lock(&lock);
  LIST_FOREACH(block, &blocks, link) {
    if ((uintptr_t)address - (uintptr_t)block->data < block->bytes) {
      name = block->on_device ? DEVICE : PINNED;
      break;
    }
  }
  pthread_mutex_unlock(&lock);
  return name;
}

void copy_memory(void *to, const void *from, size_t bytes) {
  if (!bytes) return;
  memmove(to, from, bytes);
  if ((memory_name(to) == DEVICE) == (memory_name(from) == DEVICE)) return;
  for (size_t i = 0; i < bytes; i++) ((unsigned char *)to)[i] ^= SCRAMBLE;
}

static const OrtMemoryInfo *allocator_info(const OrtAllocator *allocator) {
  return ((const Allocator *)allocator)->info;
}

static void *allocate(OrtAllocator *allocator, size_t bytes) {
  Block *block;
  if (posix_memalign((void **)&block, ALIGNMENT, sizeof *block + bytes)) return NULL;
  block->bytes = bytes;
  block->on_device = ort->MemoryInfoGetDeviceMemType(allocator_info(allocator)) == OrtDeviceMemoryType_DEFAULT;
  pthread_mutex_lock(&lock);
  LIST_INSERT_HEAD(&blocks, block, link);
  pthread_mutex_unlock(&lock);
  trace("alloc %s %zu", block->on_device ? DEVICE : PINNED, bytes);
  return block->data;
}

static void deallocate(OrtAllocator *allocator, void *address) {
  if (!address) return;
  Block *block = (Block *)address - 1;
  pthread_mutex_lock(&lock);
  LIST_REMOVE(block, link);
  pthread_mutex_unlock(&lock);
  trace("free %s %zu", block->on_device ? DEVICE : PINNED, block->bytes);
  free(block);
}

OrtAllocator *new_allocator(const OrtMemoryInfo *info) {
  Allocator *allocator = malloc(sizeof *allocator);
  allocator->info = info;
  allocator->base = (OrtAllocator){
      .version = API_VERSION, .Alloc = allocate, .Reserve = allocate, .Free = deallocate, .Info = allocator_info};
  return &allocator->base;
}

static bool is_ours(const OrtMemoryDevice *device) { return ort_ep->MemoryDevice_GetVendorId(device) == VENDOR_ID; }

static bool can_copy(const OrtDataTransferImpl *transfer, const OrtMemoryDevice *from, const OrtMemoryDevice *to) {
  return is_ours(from) || is_ours(to);
}

static OrtStatus *copy_tensors(OrtDataTransferImpl *transfer, const OrtValue **sources, OrtValue **targets,
                               OrtSyncStream **streams, size_t count) {
  for (size_t i = 0; i < count; i++) {
    const void *from;
    void *to;
    size_t bytes;
    TRY(ort->GetTensorData(sources[i], &from));
    TRY(ort->GetTensorMutableData(targets[i], &to));
    TRY(ort->GetTensorSizeInBytes(sources[i], &bytes));
    if (memory_name(to) == DEVICE) disturb_copy();
    copy_memory(to, from, bytes);
    trace("copy %s %s %zu", memory_name(from), memory_name(to), bytes);
  }
  return NULL;
}

static void release_transfer(OrtDataTransferImpl *transfer) { free(transfer); }

OrtDataTransferImpl *new_data_transfer(void) {
  OrtDataTransferImpl *transfer = malloc(sizeof *transfer);
  *transfer = (OrtDataTransferImpl){.ort_version_supported = API_VERSION,
                                    .Release = release_transfer,
                                    .CanCopy = can_copy,
                                    .CopyTensors = copy_tensors};
  return transfer;
}
