// Each program has one bug. `BUG name: kind` marks what `run` finds, `REJECTED name` what the
// verifier refuses, and `ORIGIN name` where the refused value comes from. The marks are model-labelled.
#include "common.h"

struct table { u32 entries[8]; };
struct flow { u8 protocol; u32 address; };
MAP(tables, ARRAY, u32, struct table, 2);
MAP(flows, HASH, struct flow, u32, 8);
struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 4096); } ring SEC(".maps");
static const volatile u32 constant = 1;

SEC("xdp")
int unchecked(struct xdp_md *context) {
  u8 *data = DATA(context); // ORIGIN unchecked
  if (data + 14 > END(context))
    return XDP_DROP;
  return data[23] == 6 ? XDP_PASS : XDP_DROP; // BUG unchecked: out-of-bounds; REJECTED unchecked
}

SEC("xdp")
int before_start(struct xdp_md *context) {
  u8 *data = DATA(context); // ORIGIN before_start
  data[-1] = 0; // BUG before_start: out-of-bounds; REJECTED before_start
  return XDP_PASS;
}

static NOINLINE int entry(struct table *table, u32 index) {
  return table->entries[index] + 3; // BUG value_index: out-of-bounds; REJECTED value_index
}

SEC("xdp")
int value_index(struct xdp_md *context) {
  u32 key = 0;
  struct table *table = bpf_map_lookup_elem(&tables, &key);
  u8 *data = DATA(context);
  if (!table || data + 4 > END(context))
    return XDP_TX;
  u32 index = data[0]; // ORIGIN value_index
  return entry(table, index) & 2;
}

SEC("xdp")
int null_value(struct xdp_md *context) {
  u32 key = context->ingress_ifindex + 5;
  struct table *table = bpf_map_lookup_elem(&tables, &key); // ORIGIN null_value
  table->entries[1] = 7; // BUG null_value: out-of-bounds; REJECTED null_value
  return XDP_PASS;
}

SEC("xdp")
int stack_index(struct xdp_md *context) {
  volatile u8 bytes[8] = {};
  u32 index = (context->ingress_ifindex & 1) * 64; // ORIGIN stack_index
  return bytes[index] & 1; // BUG stack_index: out-of-bounds; REJECTED stack_index
}

SEC("xdp")
int stack_unset(struct xdp_md *context) {
  volatile u32 verdict;
  if (context->rx_queue_index)
    verdict = XDP_PASS;
  if (verdict == XDP_PASS) // BUG stack_unset: uninitialized
    return bpf_get_prandom_u32() & 1;
  return XDP_DROP;
}

SEC("xdp")
int key_padding(struct xdp_md *context) {
  struct flow flow;
  flow.protocol = 6;
  flow.address = context->ingress_ifindex;
  return bpf_map_lookup_elem(&flows, &flow) ? XDP_PASS : XDP_TX; // BUG key_padding: uninitialized
}

SEC("xdp")
int value_unset(struct xdp_md *context) {
  u32 key = 0;
  volatile u32 unset;
  volatile struct table *table = bpf_map_lookup_elem(&tables, &key);
  if (!table)
    return XDP_TX;
  table->entries[2] = unset;
  if (table->entries[2] > 9) // BUG value_unset: uninitialized
    return bpf_get_prandom_u32() & 2;
  return XDP_PASS;
}

SEC("xdp")
int header_unset(struct xdp_md *context) {
  bpf_xdp_adjust_head(context, -4);
  return XDP_TX; // BUG header_unset: uninitialized
}

SEC("xdp")
int stale(struct xdp_md *context) {
  u8 *data = DATA(context); // ORIGIN stale
  if (data + 14 > END(context) || bpf_xdp_adjust_tail(context, -1))
    return XDP_DROP;
  return data[0] & 1; // BUG stale: use-after-free; REJECTED stale
}

SEC("xdp")
int read_only(struct xdp_md *context) {
  *(volatile u32 *)&constant = 2; // BUG read_only: access-rights; REJECTED read_only; ORIGIN read_only
  return XDP_PASS;
}

SEC("xdp")
int short_value(struct xdp_md *context) {
  u32 key = 1, value = 0;
  return !bpf_map_update_elem(&tables, &key, &value, BPF_ANY); // BUG short_value: out-of-bounds; REJECTED short_value
}

SEC("xdp")
int record_overrun(struct xdp_md *context) {
  u32 *record = bpf_ringbuf_reserve(&ring, 8, 0); // ORIGIN record_overrun
  if (!record)
    return XDP_DROP;
  record[2] = 1; // BUG record_overrun: out-of-bounds; REJECTED record_overrun
  bpf_ringbuf_discard(record, 0);
  return XDP_PASS;
}

SEC("xdp")
int record_kept(struct xdp_md *context) {
  bpf_ringbuf_reserve(&ring, 8, 0); // ORIGIN record_kept
  return XDP_PASS; // BUG record_kept: api; REJECTED record_kept
}

SEC("xdp")
int endless(struct xdp_md *context) {
  for (;;) asm volatile("call 7" ::: "r0", "r1", "r2", "r3", "r4", "r5"); // BUG endless: deadlock; REJECTED endless
}

SEC("tc")
int pulled(struct __sk_buff *context) {
  u8 *data = DATA(context); // ORIGIN pulled
  if (data + 14 > END(context) || bpf_skb_pull_data(context, 20))
    return 2;
  return data[0] & 1; // BUG pulled: use-after-free; REJECTED pulled
}

SEC("tc")
int stored(struct __sk_buff *context) {
  u8 *data = DATA(context), byte = 1; // ORIGIN stored
  if (data + 14 > END(context) || bpf_skb_store_bytes(context, 1, &byte, 1, 0))
    return 2;
  return data[0] & 1; // BUG stored: use-after-free; REJECTED stored
}

SEC("tc")
int translated(struct __sk_buff *context) {
  u8 byte = 1;
  bpf_skb_pull_data(context, 54);
  u8 *data = DATA(context); // ORIGIN translated
  if (data + 54 > END(context))
    return 2;
  bpf_l4_csum_replace(context, 50, 1, 2, 2);
  bpf_l3_csum_replace(context, 24, 1, 2, 2);
  bpf_skb_store_bytes(context, 26, &byte, 1, 0);
  return data[0] & 1; // BUG translated: use-after-free; REJECTED translated
}
