// Reads a task through CO-RE. With -DKERNEL this is instead the kernel's own view of the types.
#include "common.h"

#ifdef KERNEL
enum state { STOPPED = 3, RUNNING = 9 };
struct task {
  u64 added;
  u16 narrowed;
  struct { u32 spare; u32 flag_a : 5, level : 6; };
  struct task *parent;
  int ids[4];
} task;
enum state state;
#else
#include <bpf/bpf_core_read.h>

enum state { RUNNING = 1, GONE = 2 };
struct task___local {
  int ids[2];
  struct task___local *parent;
  u32 level : 3;
  u32 narrowed;
  int removed;
} __attribute__((preserve_access_index));
struct absent { int field; };

SEC("tp/task")
int fields(struct task___local *task) {
  bpf_printk("%d %u", task->ids[1], task->narrowed);
  bpf_printk("%d %llu", BPF_CORE_READ(task, parent, ids[0]), BPF_CORE_READ_BITFIELD_PROBED(task, level));
  bpf_printk("%d %d %d", bpf_core_type_size(struct task___local), bpf_core_type_exists(struct absent),
             bpf_core_enum_value(enum state, RUNNING));
  return bpf_core_field_exists(task->removed) ? task->removed : bpf_core_enum_value_exists(enum state, GONE);
}

SEC("tp/task")
int unguarded(struct task___local *task) {
  return task->removed; // REMOVED
}

// These are the running kernel's, so libbpf can tell what is right.
struct task_struct { int pid; char comm[16]; unsigned in_execve : 1; long nonexistent; } __attribute__((preserve_access_index));
struct iphdr { u8 ihl : 4, version : 4; u32 saddr; } __attribute__((preserve_access_index));
enum pid_type { PIDTYPE_SID };
MAP(facts, ARRAY, u32, u64[13], 1);

SEC("xdp")
int layouts(struct xdp_md *context) {
  u32 key = 0;
  u64 *fact = bpf_map_lookup_elem(&facts, &key);
  struct task_struct *task = 0;
  struct iphdr *ip = 0;
  if (!fact)
    return XDP_ABORTED;
  *fact++ = __builtin_preserve_field_info(task->pid, BPF_FIELD_BYTE_OFFSET);
  *fact++ = __builtin_preserve_field_info(task->pid, BPF_FIELD_SIGNED);
  *fact++ = __builtin_preserve_field_info(task->comm[3], BPF_FIELD_BYTE_OFFSET);
  *fact++ = __builtin_preserve_field_info(task->in_execve, BPF_FIELD_BYTE_OFFSET);
  *fact++ = __builtin_preserve_field_info(task->in_execve, BPF_FIELD_BYTE_SIZE);
  *fact++ = __builtin_preserve_field_info(task->in_execve, BPF_FIELD_LSHIFT_U64);
  *fact++ = __builtin_preserve_field_info(ip->version, BPF_FIELD_RSHIFT_U64);
  *fact++ = __builtin_preserve_field_info(ip->saddr, BPF_FIELD_BYTE_OFFSET);
  *fact++ = bpf_core_field_exists(task->nonexistent);
  *fact++ = bpf_core_type_size(struct task_struct);
  *fact++ = bpf_core_type_id_kernel(struct iphdr);
  *fact++ = bpf_core_enum_value(enum pid_type, PIDTYPE_SID);
  *fact++ = bpf_core_type_matches(struct task_struct);
  return XDP_PASS;
}
#endif
