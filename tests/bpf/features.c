// Correct programs, whose results, packets and maps must be those of the kernel.
#include "common.h"

struct prefix { u32 length; u8 address[4]; };
MAP(small, HASH, u8, u32, 3);
MAP(recent, LRU_HASH, u8, u32, 4096);
MAP(results, ARRAY, u32, u64, 16);
struct {
  __uint(type, BPF_MAP_TYPE_LPM_TRIE);
  __uint(max_entries, 64);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __type(key, struct prefix);
  __type(value, u32);
} routes SEC(".maps");
#define LIST(name, kind) \
  struct { __uint(type, BPF_MAP_TYPE_##kind); __uint(max_entries, 3); __type(value, u32); } name SEC(".maps")
LIST(queue, QUEUE);
LIST(stack, STACK);
struct inner { __uint(type, BPF_MAP_TYPE_ARRAY); __uint(max_entries, 1); __type(key, u32); __type(value, u32); } inner SEC(".maps");
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
  __uint(max_entries, 2);
  __type(key, u32);
  __array(values, struct inner);
} outer SEC(".maps") = {.values = {[1] = &inner}};
struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 1 << 16); } ring SEC(".maps");

const volatile u32 factor = 31;

// Folds a result into one of the array's words, so that the maps show every one.
NOINLINE int note(u32 index, u64 value) {
  u64 *word = bpf_map_lookup_elem(&results, &index);
  if (word)
    *word = *word * factor + value;
  return 0;
}

#define PACKET(size)            \
  u8 *data = DATA(context);     \
  if (data + size > END(context)) \
    return XDP_DROP

static long add_up(void *map, u8 *key, u32 *value, u64 *sum) {
  *sum += *key * *value;
  return 0;
}

SEC("xdp")
int maps(struct xdp_md *context) {
  PACKET(34);
  u8 key = data[0] & 7;
  u32 value = data[1], taken = 0;
  note(0, bpf_map_update_elem(&small, &key, &value, data[2] & 3));
  if (data[3] < 90)
    note(1, bpf_map_delete_elem(&small, &key));
  u32 *found = bpf_map_lookup_elem(&recent, &key);
  if (found)
    __sync_fetch_and_add(found, value);
  else
    bpf_map_update_elem(&recent, &key, &value, BPF_ANY);
  u64 sum = 0;
  note(2, bpf_for_each_map_elem(&small, add_up, &sum, 0));
  note(3, sum);

  struct prefix prefix = {data[4] & 3, {data[5] & (0xff00 >> (data[4] & 3))}};
  if (prefix.length)
    note(4, bpf_map_update_elem(&routes, &prefix, &value, BPF_ANY));
  struct prefix address = {32, {data[6], data[7]}};
  found = bpf_map_lookup_elem(&routes, &address);
  note(5, found ? *found : -1);

  note(6, bpf_map_push_elem(&queue, &value, data[8] & BPF_EXIST));
  note(7, bpf_map_push_elem(&stack, &value, data[9] & BPF_EXIST));
  if (data[10] & 1)
    note(8, bpf_map_pop_elem(&queue, &taken) + taken);
  if (data[11] & 1)
    note(9, bpf_map_pop_elem(&stack, &taken) + taken);
  note(10, bpf_map_peek_elem(&stack, &taken) + taken);

  u32 index = data[0] & 3, zero = 0;
  void *map = bpf_map_lookup_elem(&outer, &index);
  if (map && (found = bpf_map_lookup_elem(map, &zero)))
    *found += value;
  u32 *record = bpf_ringbuf_reserve(&ring, 8, 0);
  if (!record)
    return XDP_ABORTED;
  record[0] = record[1] = value;
  bpf_ringbuf_submit(record, 0);
  return XDP_PASS;
}

SEC("xdp")
int resize(struct xdp_md *context) {
  PACKET(14);
  int head = (signed char)data[0], tail = (signed char)data[1];
  u8 filler[128] = {1, 2, 3};
  u64 grown = -head;
  long result = bpf_xdp_adjust_head(context, head);
  note(0, result);
  asm volatile("" : "+r"(grown));
  if (!result && grown > 0 && grown <= sizeof filler)
    note(1, bpf_xdp_store_bytes(context, 0, filler, grown));
  note(2, bpf_xdp_adjust_tail(context, tail));
  note(5, bpf_xdp_load_bytes(context, 30, filler, 8));
  note(6, bpf_xdp_get_buff_len(context));
  note(7, bpf_xdp_adjust_head(context, -300));
  return XDP_TX;
}

// Cuts a header off and puts it back, at addresses that are not aligned.
SEC("xdp")
int unaligned(struct xdp_md *context) {
  if (bpf_xdp_adjust_head(context, 5) || bpf_xdp_adjust_head(context, -3))
    return XDP_ABORTED;
  PACKET(30);
  *(u64 *)(data + 1) += *(u32 *)(data + 18);
  *(u16 *)(data + 11) = __builtin_bswap64(*(u64 *)(data + 21));
  return XDP_TX;
}

SEC("tc")
int rewrite(struct __sk_buff *context) {
  u32 old = 0, new = 0x0100000a, both[2];
  if (bpf_skb_load_bytes(context, 30, &old, 4))
    return 2;
  note(0, bpf_skb_store_bytes(context, 30, &new, 4, 0));
  note(1, bpf_l3_csum_replace(context, 24, old, new, 4));
  note(2, bpf_l4_csum_replace(context, 40, old, new, 4 | BPF_F_PSEUDO_HDR | BPF_F_MARK_MANGLED_0));
  note(3, bpf_l3_csum_replace(context, 2, old & 0xffff, 7, 2));
  both[0] = old, both[1] = new;
  u64 difference = bpf_csum_diff(both, 8, &new, 4, 5);
  note(4, bpf_l4_csum_replace(context, 6, 0, difference, 0));
  note(5, context->len + context->protocol);
  note(6, bpf_skb_change_tail(context, context->len + 3, 0));
  note(7, bpf_skb_pull_data(context, 64));
  return bpf_redirect(1, old & 1);
}

unsigned long long load_half(void *context, unsigned long long offset) asm("llvm.bpf.load.half");

SEC("tc")
int old_loads(struct __sk_buff *context) {
  return 1 + load_half(context, 12) + load_half(context, context->len & 63);
}

int again(struct xdp_md *), last(struct xdp_md *);
struct {
  __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
  __uint(max_entries, 4);
  __type(key, u32);
  __array(values, int(struct xdp_md *));
} stages SEC(".maps") = {.values = {[0] = &again, [2] = &last}};

SEC("xdp")
int last(struct xdp_md *context) {
  return XDP_TX;
}

// It calls itself until the kernel's limit.
SEC("xdp")
int again(struct xdp_md *context) {
  note(0, 1);
  bpf_tail_call(context, &stages, 0);
  return XDP_DROP;
}

static NOINLINE int choose(struct xdp_md *context, u32 stage) {
  bpf_tail_call(context, &stages, stage);
  return stage + 10;
}

SEC("xdp")
int tail_calls(struct xdp_md *context) {
  PACKET(1);
  int result = choose(context, data[0] % 5);
  note(1, result);
  return result & 3;
}

struct search { u32 wanted, sum; };

static long step(u32 index, struct search *search) {
  search->sum += index * index;
  return index == search->wanted;
}

SEC("xdp")
int loops(struct xdp_md *context) {
  PACKET(2);
  struct search search = {data[0] & 31};
  note(0, bpf_loop(data[1] & 31, step, &search, 0));
  note(1, search.sum);
  note(2, bpf_loop(1 << 24, step, &search, 0));
  char name[4] = {data[0] & 1 ? 'a' : 'b', 'c'};
  note(3, bpf_strncmp(name, sizeof name, "ac") == 0);
  note(4, bpf_probe_read_kernel(name, sizeof name, 0) + name[0]);
  return XDP_PASS;
}
