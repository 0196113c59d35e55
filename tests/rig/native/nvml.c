// NVIDIA's management library for two GPUs, in the units that its reference gives, and the three calls of the
// CUDA driver that lead to one. CUDA lists them in the other order. The second is too old to count energy.
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { SUCCESS = 0, UNINITIALIZED = 1, NOT_SUPPORTED = 3, NOT_FOUND = 6, CLOCK_SM = 1, RESERVE = 300 << 20 };

typedef struct {
  const char *bus;
  unsigned percent, milliwatts, celsius, megahertz;
  uint64_t millijoules, used_bytes;
} Gpu;

static Gpu gpus[] = {
    {"0000:17:00.0", 87, 250000, 71, 1980, 9000000, (uint64_t)3 << 30},
    {"0000:65:00.0", 0, 31500, 38, 405, 0, (uint64_t)1 << 20},
};
static int users;

#define GIVE(target, value) return users ? (target = (value), SUCCESS) : UNINITIALIZED

int nvmlInitWithFlags(unsigned flags) { users++; return SUCCESS; }
int nvmlShutdown(void) { users--; return SUCCESS; }
const char *nvmlErrorString(int error) { return "error in the stand-in"; }
int nvmlDeviceGetCount_v2(unsigned *count) { GIVE(*count, 2); }

int nvmlDeviceGetHandleByPciBusId_v2(const char *bus, Gpu **gpu) {
  for (int i = 0; i < 2; i++)
    if (!strcmp(bus, gpus[i].bus)) GIVE(*gpu, &gpus[i]);
  return NOT_FOUND;
}

int nvmlDeviceGetUtilizationRates(Gpu *gpu, unsigned rates[2]) { GIVE(rates[0], gpu->percent); }
int nvmlDeviceGetPowerUsage(Gpu *gpu, unsigned *milliwatts) { GIVE(*milliwatts, gpu->milliwatts); }
int nvmlDeviceGetTemperature(Gpu *gpu, int sensor, unsigned *celsius) { GIVE(*celsius, gpu->celsius); }
int nvmlDeviceGetMemoryInfo(Gpu *gpu, uint64_t total_free_used[3]) { GIVE(total_free_used[2], gpu->used_bytes + RESERVE); }

int nvmlDeviceGetMemoryInfo_v2(Gpu *gpu, uint64_t version_total_reserved_free_used[5]) {
  if (!gpu->millijoules) return NOT_SUPPORTED;
  GIVE(version_total_reserved_free_used[4], gpu->used_bytes);
}

int nvmlDeviceGetClockInfo(Gpu *gpu, int kind, unsigned *megahertz) {
  GIVE(*megahertz, kind == CLOCK_SM ? gpu->megahertz : 1);
}

int nvmlDeviceGetTotalEnergyConsumption(Gpu *gpu, uint64_t *millijoules) {
  if (!gpu->millijoules) return NOT_SUPPORTED;
  GIVE(*millijoules, gpu->millijoules);
}

int cuInit(unsigned flags) { return SUCCESS; }
int cuDeviceGet(int *device, int ordinal) { *device = 1 - ordinal; return SUCCESS; }
int cuDeviceGetPCIBusId(char *bus, int bytes, int device) { snprintf(bus, bytes, "%s", gpus[device].bus); return SUCCESS; }
