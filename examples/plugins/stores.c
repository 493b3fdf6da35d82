// Shows the first few stores to global memory, each with its instruction and its inline chain.
// The argument says how many.

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <wavescope.h>

static const wavescope_host *host;
static long left = 3;

static void launch_begin(void *state, const wavescope_launch *launch) {
  fprintf(stderr, "launch of %s at %#" PRIx64 "\n", launch->name, launch->entry);
}

static void show(const wavescope_wave *wave, const uint64_t *addresses) {
  wavescope_place place;
  if (!host->resolve(wave->address, &place)) return;
  int lane = __builtin_ctzll(wave->lanes);
  fprintf(stderr, "%s+%#" PRIx64 ": %s  lane %d writes %" PRIu32 " bytes at %#" PRIx64 "\n",
          place.function->name, place.offset, place.instruction->text, lane, wave->bytes, addresses[lane]);
  for (size_t i = 0; i < place.instruction->frames.count; i++) {
    const wavescope_frame *frame = &place.instruction->frames.items[i];
    fprintf(stderr, "  in %s at %s:%" PRIu32 "\n", frame->function, frame->file, frame->line);
  }
  fputs(host->machine_code(wave->address), stderr);
}

static void waves(void *state, const wavescope_launch *launch, const wavescope_batch *batch) {
  for (size_t i = 0; i < batch->waves.count && left > 0; i++) {
    const wavescope_wave *wave = &batch->waves.items[i];
    if (wave->action != WAVESCOPE_WRITE || wave->space != WAVESCOPE_GLOBAL) continue;
    show(wave, batch->values.items + wave->values);
    left--;
  }
}

static bool start(const wavescope_host *given, const char *argument, wavescope_callbacks *out) {
  host = given;
  if (*argument && (left = atol(argument)) <= 0) {
    host->fail("the argument must be a number of stores");
    return false;
  }
  out->subscription.events = WAVESCOPE_LAUNCHES | WAVESCOPE_ACCESSES;
  out->launch_begin = launch_begin;
  out->waves = waves;
  return true;
}

WAVESCOPE_PLUGIN(start);
