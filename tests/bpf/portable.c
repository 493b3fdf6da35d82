// Several sections, subprograms, data, 64-bit constants and inline assembly, for every compiler.
#include "common.h"

MAP(seen, HASH, u32, u64, 64);
static u64 total;
static u32 rounds = 3;
static volatile signed char bias = -7;

static NOINLINE u64 mix(u64 value) {
  for (u32 round = 0; round < (rounds & 7); round++)
    value = (value ^ value >> 31) * 0x9e3779b97f4a7c15ull;
  return value;
}

static NOINLINE int remember(u32 key, u64 value) {
  total += value;
  return bpf_map_update_elem(&seen, &key, &value, BPF_NOEXIST);
}

SEC("xdp")
int first(struct xdp_md *context) {
  u8 *data = DATA(context);
  if (data + 24 > END(context))
    return XDP_DROP;
  u64 hash = mix(data[23] + bias);
  asm volatile("" : "+r"(hash));
  data[0] = hash >> 56;
  return remember(data[23], hash) ? XDP_PASS : XDP_TX;
}

SEC("tc")
int second(struct __sk_buff *context)
{
  if (context->len > 70)
    bpf_printk("long: %u", context->len);
  bpf_printk("any");
  return mix(context->len) >> 63;
}
