/* Plug-ins that watch a GPU program through `wavescope --plugin`, the same on every device.
 *
 * A plug-in is a shared library that links against nothing of wavescope's:
 *
 *     static void begin(void *state, const wavescope_launch *launch) { puts(launch->name); }
 *
 *     static bool start(const wavescope_host *host, const char *argument, wavescope_callbacks *out) {
 *       out->subscription.events = WAVESCOPE_LAUNCHES;
 *       out->launch_begin = begin;
 *       return true;
 *     }
 *
 *     WAVESCOPE_PLUGIN(start);
 *
 * It is started once in each process that uses a GPU. Its callbacks are called one at a time, on
 * any thread, and must not call the GPU's API. An event is valid during its callback. Strings,
 * functions, instructions and frames are valid for as long as the process lives.
 *
 * Each instruction has one address: its module's base plus its offset in the module's code.
 * Instrumenting changes none, and none is ever used for anything else.
 *
 * A lane is a thread, a wave a warp of up to 64 lanes, and a group a block. Times are nanoseconds
 * of CLOCK_MONOTONIC unless they say otherwise. */

#ifndef WAVESCOPE_H
#define WAVESCOPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* wavescope refuses a plug-in that was built for another version. */
#define WAVESCOPE_VERSION 1

#define WAVESCOPE_LIST(type) struct { const type *items; size_t count; }

/* Code */

typedef struct {
  uint64_t base;    /* also names it; loading the same code again gives another */
  const char *path; /* the file that holds or loaded it; empty if built from a string */
} wavescope_module;

typedef struct {
  const char *function; /* as the source names it */
  const char *file;
  uint32_t line;
  uint32_t column; /* zero if unknown */
  bool is_system;  /* the file is a toolkit's or the system's */
} wavescope_frame;

typedef struct {
  uint64_t address;
  const char *text;
  WAVESCOPE_LIST(wavescope_frame) frames; /* its line, then the calls that it was inlined at */
  uint32_t size;
  uint32_t ways; /* for a conditional branch, how many ways lanes can go; else zero */
  bool has_effect; /* it accesses memory, calls, synchronises or branches on a condition */
} wavescope_instruction;

typedef struct {
  uint64_t entry;  /* the address of its first instruction */
  uint64_t size;   /* bytes from there to the end of its last */
  uint64_t module; /* its module's base */
  const char *symbol;
  const char *name; /* as the source has it */
  WAVESCOPE_LIST(wavescope_instruction) instructions;
  bool is_kernel;
} wavescope_function;

typedef WAVESCOPE_LIST(wavescope_function) wavescope_functions;

typedef struct {
  const wavescope_function *function;
  const wavescope_instruction *instruction; /* at the address, or else the last before it */
  uint64_t offset;                          /* from the function's entry */
} wavescope_place;

/* Questions about code, for any time and any thread. */
typedef struct {
  /* Empty if wavescope cannot read the code, or it went before it was launched or asked about. */
  wavescope_functions (*functions)(uint64_t module);
  /* False if no function holds the address. */
  bool (*resolve)(uint64_t address, wavescope_place *place);
  /* The SASS of the instruction's source line in its function, or "". It takes a cubin with line
   * tables, nvdisasm, and a module that is still loaded. */
  const char *(*machine_code)(uint64_t address);
  /* The text of a file that the program compiled from memory, or "". */
  const char *(*source)(const char *file);
  /* Makes wavescope show the message and exit with 125. The program goes on. */
  void (*fail)(const char *message);
} wavescope_host;

/* Events on the host */

typedef enum {
  WAVESCOPE_HOST,
  WAVESCOPE_DEVICE,
  WAVESCOPE_PINNED,
  WAVESCOPE_MANAGED,
  WAVESCOPE_NOWHERE /* the source of a fill */
} wavescope_residence;

typedef struct {
  uint64_t address;
  uint64_t size;
  uint64_t time;
  wavescope_residence residence;
} wavescope_allocation;

/* A copy or a fill. */
typedef struct {
  uint64_t id; /* no other copy or launch of the process has it */
  uint64_t stream;
  uint64_t to;
  uint64_t from;
  uint64_t bytes; /* without the gaps between rows */
  wavescope_residence to_residence;
  wavescope_residence from_residence;
} wavescope_transfer;

typedef struct {
  uint64_t id; /* no other copy or launch of the process has it */
  uint64_t stream;
  uint64_t entry; /* the kernel's; zero if wavescope cannot read its code */
  uint64_t size;
  const char *name;
  uint32_t grid[3];
  uint32_t group[3];
  uint32_t dynamic_shared;
  uint32_t wave_lanes; /* 1, 32 or 64 */
} wavescope_launch;

typedef struct {
  uint64_t start; /* when the device started on it */
  uint64_t end;
  bool succeeded; /* false if it was refused, or did not run to its end */
} wavescope_completion;

/* It arrives on the thread that made it. */
typedef struct {
  const char *name;
  uint64_t start;
  uint64_t end;
} wavescope_api_call;

/* A fault in a kernel. The same one comes again as its count grows. */
typedef struct {
  const char *kind; /* as in reports: "out-of-bounds", "race" and so on */
  uint64_t address;
  uint64_t other_address; /* the other side of a race or the like, or zero */
  uint64_t count;         /* how many more times it happened */
} wavescope_finding;

/* Events on the device */

enum {
  WAVESCOPE_GROUP_ENTER, /* at the kernel's entry */
  WAVESCOPE_GROUP_EXIT,  /* at the instruction that ends the lanes */
  WAVESCOPE_CALL,        /* values: the entry of each lane's callee */
  WAVESCOPE_RETURN,
  WAVESCOPE_READ, /* values: each lane's address, as for the next two */
  WAVESCOPE_WRITE,
  WAVESCOPE_ATOMIC,
  WAVESCOPE_BARRIER
};

/* Shared addresses mean something only within the group, and differ between devices. */
enum { WAVESCOPE_NO_SPACE, WAVESCOPE_GLOBAL, WAVESCOPE_SHARED, WAVESCOPE_CONSTANT };

/* One instruction, run together by some lanes of one wave. */
typedef struct {
  uint64_t address;
  uint64_t lanes;  /* a bit for each lane that takes part */
  uint64_t group;  /* x + grid.x * (y + grid.y * z) */
  uint64_t time;   /* on the device's own clock, which starts anywhere; zero for an access */
  uint32_t values; /* lane n's value is batch->values.items[values + n] */
  uint32_t wave;   /* its number in the group */
  uint32_t bytes;  /* that each lane accesses */
  uint8_t action;
  uint8_t space;
} wavescope_wave;

typedef struct {
  WAVESCOPE_LIST(wavescope_wave) waves;
  WAVESCOPE_LIST(uint64_t) values;
} wavescope_batch;

/* With WAVESCOPE_COUNTS alone, only `lanes` is sure to be set. */
typedef struct {
  uint64_t address;
  uint64_t caller; /* for code with no line in the user's files, the user's call if known, or zero */
  uint64_t lanes;  /* that reached it, whatever their predicate */
  uint64_t waves;  /* times that a wave, or part of one, reached it */
  uint64_t divergences; /* times that its lanes then went different ways */
  uint64_t global_requests;
  uint64_t global_bytes;
  uint64_t sectors; /* the distinct 32-byte sectors of each request, added up */
  uint64_t shared_requests;
  uint64_t bank_conflicts; /* further passes that those needed */
} wavescope_count;

typedef struct {
  uint64_t address;
  uint64_t lanes;
  uint32_t way; /* 0 goes on to the next instruction, if the branch can; its targets follow */
} wavescope_way;

/* What some launches of one kernel ran, its callees included, by address. Zeros are left out. */
typedef struct {
  const wavescope_function *kernel;
  uint64_t launches;
  WAVESCOPE_LIST(wavescope_count) instructions;
  WAVESCOPE_LIST(wavescope_way) ways;
  uint32_t wave_lanes;
} wavescope_counts;

/* Subscribing. Kernels get code only for the events that some plug-in asks for. */

enum {
  WAVESCOPE_MODULES = 1 << 0,     /* module_load, module_unload */
  WAVESCOPE_ALLOCATIONS = 1 << 1, /* allocate, free */
  WAVESCOPE_COPIES = 1 << 2,      /* copy_begin, copy_end */
  WAVESCOPE_LAUNCHES = 1 << 3,    /* launch_begin, launch_end */
  WAVESCOPE_API_CALLS = 1 << 4,   /* api_call */
  WAVESCOPE_FINDINGS = 1 << 5,    /* finding */
  WAVESCOPE_GROUPS = 1 << 6,      /* waves: enter and exit */
  WAVESCOPE_CALLS = 1 << 7,       /* waves: calls that were not inlined, and returns */
  WAVESCOPE_ACCESSES = 1 << 8,    /* waves: global, shared and constant memory */
  WAVESCOPE_BARRIERS = 1 << 9,    /* waves */
  WAVESCOPE_COUNTS = 1 << 10,     /* counts: lanes and ways, which the device adds up */
  WAVESCOPE_COSTS = 1 << 11       /* counts: also waves, divergence, sectors and bank conflicts */
};

typedef struct {
  uint32_t events;
  uint64_t first_group; /* waves come only from these groups; all, unless changed */
  uint64_t last_group;
} wavescope_subscription;

/* Any callback may stay null. */
typedef struct {
  wavescope_subscription subscription;
  void *state;
  /* Whether it wants this kernel's waves and counts. Asked once, before its first launch. */
  bool (*wants_kernel)(void *state, const wavescope_function *kernel);
  void (*module_load)(void *state, const wavescope_module *module);
  /* Those that the program leaves loaded go before `finish`. */
  void (*module_unload)(void *state, const wavescope_module *module);
  void (*allocate)(void *state, const wavescope_allocation *allocation);
  void (*free)(void *state, const wavescope_allocation *allocation);
  /* Each `begin` comes when the program submits the work, and each `end` after the device did it. */
  void (*copy_begin)(void *state, const wavescope_transfer *copy);
  void (*copy_end)(void *state, const wavescope_transfer *copy, const wavescope_completion *how);
  void (*launch_begin)(void *state, const wavescope_launch *launch);
  void (*launch_end)(void *state, const wavescope_launch *launch, const wavescope_completion *how);
  /* Each wave's events come in order, and none is dropped: the device waits for a slow plug-in. */
  void (*waves)(void *state, const wavescope_launch *launch, const wavescope_batch *batch);
  /* At the latest before the kernel's module is unloaded. If a kernel comes again, they add up. */
  void (*counts)(void *state, const wavescope_counts *counts);
  void (*api_call)(void *state, const wavescope_api_call *call);
  void (*finding)(void *state, const wavescope_finding *finding);
  /* The process is exiting. */
  void (*finish)(void *state);
} wavescope_callbacks;

typedef struct {
  uint32_t version;
  /* `argument` is what follows `=` in `--plugin PATH=ARGUMENT`. False fails the run. */
  bool (*start)(const wavescope_host *host, const char *argument, wavescope_callbacks *out);
} wavescope_export;

extern __attribute__((visibility("default"))) const wavescope_export wavescope_plugin;

#define WAVESCOPE_PLUGIN(start) const wavescope_export wavescope_plugin = {WAVESCOPE_VERSION, start}

#ifdef __cplusplus
}
#endif

#endif
