// Each branch doubles the paths, and only their exact values tell whether the store is safe.
#include "common.h"

MAP(bytes, ARRAY, u32, u8[64], 1);

SEC("xdp")
int explode(struct xdp_md *context) {
  u32 key = 0;
  u8 *value = bpf_map_lookup_elem(&bytes, &key);
  if (!value)
    return XDP_DROP;
  u64 sum = 0;
#pragma unroll
  for (int bit = 0; bit < 40; bit++)
    if (bpf_get_prandom_u32() & 1) { sum += 1ull << bit; asm volatile("" : "+r"(sum)); } // HOT
  u64 even = sum * (sum + 1);
  asm volatile("" : "+r"(even));
  value[(even & 1) << 20] = 1;
  return XDP_PASS;
}
