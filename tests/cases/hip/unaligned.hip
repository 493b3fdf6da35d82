// mistakes: blocks waves streams lanes tail
// AMD's processors load and store at any address. Neighbours that share a word do not race.
#include "expect.h"

struct __attribute__((packed)) Record {
  char tag;
  int value;
};

__global__ void number(Record *records, int stride) {
  int i = blockIdx.x * stride + threadIdx.x;
  records[i].value = blockIdx.x + 1; // BUG blocks streams: race
}

__global__ void reverse(int *out, bool waits) {
  __shared__ Record records[128];
  unsigned t = threadIdx.x;
  records[t].value = 0;
  __syncthreads();
  records[t].value = t; // BUG waves: race
  if (waits) __syncthreads();
  out[t] = records[127 - t].value; // BUG waves: race
}

// The value at byte 31 lies on both sides of a line of the race check's records.
__global__ void straddle(char *bytes, int lanes, int read) {
  Record *record = (Record *)(bytes + 30);
  if (blockIdx.x == 1 && threadIdx.x == 0) bytes[100] = bytes[read]; // BUG tail: race
  if (blockIdx.x == 0 && threadIdx.x < lanes) record->value = threadIdx.x * 0x1010101; // BUG lanes tail: race
}

int main(int argc, char **argv) {
  auto is = [&](const char *mistake) { return argc > 1 && !strcmp(argv[1], mistake); };
  char *bytes;
  int *out;
  hipStream_t streams[2];
  OK(hipMalloc(&bytes, 4096));
  OK(hipMalloc(&out, 512));
  for (auto &stream : streams) OK(hipStreamCreate(&stream));
  Record *records = (Record *)bytes;
  // Of the two threads that meet, neither has an aligned value.
  number<<<2, 3, 0, streams[0]>>>(records, is("blocks") ? 2 : 3);
  number<<<1, 1, 0, streams[1]>>>(records + (is("streams") ? 5 : 6), 0);
  OK(hipDeviceSynchronize());
  OK(hipMemset(bytes, 1, 128));
  straddle<<<2, 2>>>(bytes, is("lanes") ? 2 : 1, is("tail") ? 34 : 35);
  reverse<<<1, 128>>>(out, !is("waves"));
  OK(hipDeviceSynchronize());
  return finish();
}
