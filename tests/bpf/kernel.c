// The kernel's side of the comparisons: loads an object with libbpf, and never attaches or pins it.
//
//   kernel OBJECT PROGRAM [IN.pcap OUT.pcap [MAP:KEY=VALUE]...]
//
// It prints the verifier's log of a rejection, or else each packet's result and then the maps.
// Keys and values are in hex. The status is 1 for a rejection, and 77 if loading is denied.
#define _GNU_SOURCE
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static unsigned char key[512], value[1 << 16], in[1 << 16], out[1 << 16];

static void need(int holds, const char *what) {
  if (!holds) {
    perror(what);
    exit(2);
  }
}

static int is_per_cpu(struct bpf_map *map) {
  int type = bpf_map__type(map);
  return type == BPF_MAP_TYPE_PERCPU_HASH || type == BPF_MAP_TYPE_PERCPU_ARRAY;
}

// This processor's part of `value`.
static unsigned char *own_value(struct bpf_map *map) {
  return value + (is_per_cpu(map) ? (bpf_map__value_size(map) + 7) / 8 * 8 * sched_getcpu() : 0);
}

static void read_hex(const char *digits, unsigned char *bytes) {
  for (; *digits; digits += 2) sscanf(digits, "%2hhx", bytes++);
}

static void fill(struct bpf_object *object, char *entry) {
  struct bpf_map *map = bpf_object__find_map_by_name(object, strtok(entry, ":"));
  need(map != NULL, entry);
  read_hex(strtok(NULL, "="), key);
  read_hex(strtok(NULL, ""), own_value(map));
  need(!bpf_map_update_elem(bpf_map__fd(map), key, value, 0), entry);
}

static void show(const unsigned char *bytes, unsigned size) {
  unsigned long long number = 0;
  if (size <= 8 && (size & (size - 1)) == 0) {
    memcpy(&number, bytes, size);
    printf("%llu", number);
    return;
  }
  printf("hex:");
  while (size--) printf("%02x", *bytes++);
}

static void dump(struct bpf_map *map) {
  static const unsigned char zeros[sizeof value];
  int type = bpf_map__type(map), fd = bpf_map__fd(map), size = bpf_map__value_size(map);
  int is_array = type == BPF_MAP_TYPE_ARRAY || type == BPF_MAP_TYPE_PERCPU_ARRAY;
  int is_keyed = type == BPF_MAP_TYPE_HASH || type == BPF_MAP_TYPE_PERCPU_HASH ||
                 type == BPF_MAP_TYPE_LRU_HASH || type == BPF_MAP_TYPE_LPM_TRIE;
  if (bpf_map__is_internal(map) || !(is_array || is_keyed)) return;
  for (void *last = NULL; !bpf_map_get_next_key(fd, last, key); last = key) {
    need(!bpf_map_lookup_elem(fd, key, value), "lookup");
    if (is_array && !memcmp(own_value(map), zeros, size)) continue;
    printf("%s:", bpf_map__name(map));
    show(key, bpf_map__key_size(map));
    printf("=");
    show(own_value(map), size);
    printf("\n");
  }
}

static void run(struct bpf_program *program, const char *from, const char *to) {
  FILE *packets = fopen(from, "r"), *results = fopen(to, "w");
  unsigned header[6], record[4];
  need(packets && results && fread(header, sizeof header, 1, packets), "open");
  fwrite(header, sizeof header, 1, results);
  while (fread(record, sizeof record, 1, packets) && fread(in, record[2], 1, packets)) {
    LIBBPF_OPTS(bpf_test_run_opts, test, .data_in = in, .data_size_in = record[2], .data_out = out,
                .data_size_out = sizeof out);
    need(!bpf_prog_test_run_opts(bpf_program__fd(program), &test), "run");
    printf("result %d\n", test.retval);
    record[2] = record[3] = test.data_size_out;
    fwrite(record, sizeof record, 1, results);
    fwrite(out, record[2], 1, results);
  }
  need(!fclose(results), "close");
}

int main(int count, char **arguments) {
  cpu_set_t one = {};
  CPU_SET(sched_getcpu(), &one);
  need(count >= 3 && !sched_setaffinity(0, sizeof one, &one), "start");
  struct bpf_object *object = bpf_object__open(arguments[1]);
  struct bpf_program *program, *chosen;
  struct bpf_map *map;
  need(object && (chosen = bpf_object__find_program_by_name(object, arguments[2])), "open");
  // A table of programs needs all of them.
  if (!bpf_object__find_map_by_name(object, "stages"))
    bpf_object__for_each_program(program, object) bpf_program__set_autoload(program, program == chosen);
  bpf_object__for_each_map(map, object) bpf_map__set_pin_path(map, NULL);
  int error = bpf_object__load(object);
  if (error) return error == -EPERM || error == -ENOSYS ? 77 : 1;
  if (count < 5) return 0;
  for (int index = 5; index < count; index++) fill(object, arguments[index]);
  run(chosen, arguments[3], arguments[4]);
  bpf_object__for_each_map(map, object) dump(map);
}
