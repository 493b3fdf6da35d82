// Finds each device through NVML, as frameworks do.
#include <dlfcn.h>
#include <stdio.h>

#define CALL(name, ...) ((int (*)())dlsym(library, #name))(__VA_ARGS__)

int main(void) {
  void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW), *by_index, *by_bus, *by_uuid;
  unsigned count, temperature;
  int major, minor;
  char name[96], uuid[96];
  if (CALL(nvmlInit_v2) || CALL(nvmlDeviceGetCount_v2, &count) || CALL(nvmlDeviceGetHandleByIndex_v2, count - 1, &by_index) ||
      CALL(nvmlDeviceGetHandleByPciBusId_v2, "00000000:02:00.0", &by_bus) || CALL(nvmlDeviceGetUUID, by_index, uuid, sizeof uuid) ||
      CALL(nvmlDeviceGetHandleByUUID, uuid, &by_uuid) || CALL(nvmlDeviceGetName, by_index, name, sizeof name) ||
      CALL(nvmlDeviceGetCudaComputeCapability, by_index, &major, &minor))
    return 2;
  printf("count=%u same=%d %s %d.%d", count, by_index == by_bus && by_index == by_uuid, name, major, minor);
  printf(" past_end=%d", CALL(nvmlDeviceGetHandleByIndex_v2, count, &by_bus));
  printf(" temperature=%d\n", CALL(nvmlDeviceGetTemperature, by_index, 0, &temperature));
}
