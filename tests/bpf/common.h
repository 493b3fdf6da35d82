// What the test programs share. clang and GCC both compile it.
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

typedef __u8 u8;
typedef __u16 u16;
typedef __u32 u32;
typedef __u64 u64;

#define NOINLINE __attribute__((noinline))
#define DATA(context) ((u8 *)(long)(context)->data)
#define END(context) ((u8 *)(long)(context)->data_end)
#define MAP(name, kind, key_type, value_type, size) \
  struct {                                          \
    __uint(type, BPF_MAP_TYPE_##kind);              \
    __uint(max_entries, size);                      \
    __type(key, key_type);                          \
    __type(value, value_type);                      \
  } name SEC(".maps")

char _license[] SEC("license") = "GPL";
