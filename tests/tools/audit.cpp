// A plug-in that fails the run unless all addresses agree. It writes what it heard to the file that
// its argument names, in a form that is the same on every device.

#include <algorithm>
#include <cstdio>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>
#include <wavescope.h>

using std::string;
using std::to_string;

#define EXPECT(condition) \
  if (!(condition)) return host->fail(("audit, line " + to_string(__LINE__) + ": not " #condition).c_str())

struct Running {
  wavescope_launch launch;
  // For each thread that has entered and not left, the functions that it is in.
  std::map<std::tuple<uint64_t, uint32_t, int>, std::vector<uint64_t>> stacks;
  uint64_t entered = 0;
};

static const wavescope_host *host;
static string path;
static std::map<string, uint64_t> heard;
// Each module's kernels, as they were before any was instrumented.
static std::map<uint64_t, std::map<string, wavescope_function>> modules;
static std::set<uint64_t> bases, copies;
static std::map<uint64_t, string> texts;
static std::map<uint64_t, uint64_t> allocations;
static std::map<uint64_t, Running> running;

static string name_of(const wavescope_place &place) {
  string name = string(place.function->name) + "+" + to_string(place.offset);
  for (size_t i = 0; i < place.instruction->frames.count; i++)
    if (const wavescope_frame &frame = place.instruction->frames.items[i]; !frame.is_system)
      name += string(" ") + frame.function + ":" + to_string(frame.line);
  return name;
}

static bool is_any(string text, std::initializer_list<const char *> starts) {
  if (text[0] == '@') text = text.substr(text.find(' ') + 1);
  return std::any_of(starts.begin(), starts.end(), [&](const char *start) { return text.rfind(start, 0) == 0; });
}

static void module_load(void *, const wavescope_module *module) {
  EXPECT(bases.insert(module->base).second);
  wavescope_functions functions = host->functions(module->base);
  auto &kernels = modules[module->base];
  for (size_t i = 0; i < functions.count; i++)
    if (functions.items[i].is_kernel) kernels[functions.items[i].symbol] = functions.items[i];
  if (!kernels.empty()) heard["module of " + to_string(kernels.size()) + " kernels"]++;
}

static void module_unload(void *, const wavescope_module *module) {
  wavescope_functions functions = host->functions(module->base);
  for (size_t i = 0; i < functions.count; i++) {
    const wavescope_function &now = functions.items[i];
    EXPECT(!now.is_kernel || modules[module->base][now.symbol].entry == now.entry);
  }
  for (auto &launch : running) EXPECT(launch.second.launch.entry >> 32 != module->base >> 32);
  EXPECT(modules.erase(module->base));
}

static void launch_begin(void *, const wavescope_launch *launch) {
  wavescope_place place;
  EXPECT(host->resolve(launch->entry, &place) && place.offset == 0 && modules.count(place.function->module));
  const wavescope_function &before = modules[place.function->module][place.function->symbol];
  EXPECT(before.entry == launch->entry && before.size == launch->size && before.name == string(launch->name));
  EXPECT(!host->resolve(launch->entry + launch->size, &place));
  running[launch->id].launch = *launch;
}

static void launch_end(void *, const wavescope_launch *launch, const wavescope_completion *how) {
  Running ended = running.at(launch->id);
  running.erase(launch->id);
  uint64_t threads = 1;
  for (int axis = 0; axis < 3; axis++) threads *= launch->grid[axis] * launch->group[axis];
  EXPECT(how->succeeded && how->start <= how->end && ended.stacks.empty() && ended.entered == threads);
  heard[string("launch ") + launch->name + " in stream " + to_string(launch->stream)]++;
}

static void lane(Running &run, const wavescope_wave &wave, const wavescope_place &place, int lane, uint64_t value) {
  auto &stack = run.stacks[{wave.group, wave.wave, lane}];
  const char *text = place.instruction->text;
  if (wave.action == WAVESCOPE_GROUP_ENTER) {
    EXPECT(stack.empty() && wave.address == run.launch.entry);
    stack.push_back(wave.address), run.entered++;
    return;
  }
  EXPECT(!stack.empty() && stack.back() == place.function->entry);
  switch (wave.action) {
  case WAVESCOPE_GROUP_EXIT:
    EXPECT(is_any(text, {"exit"}) || (is_any(text, {"ret"}) && stack.size() == 1));
    run.stacks.erase({wave.group, wave.wave, lane});
    break;
  case WAVESCOPE_CALL: EXPECT(is_any(text, {"call"})); stack.push_back(value); break;
  case WAVESCOPE_RETURN: EXPECT(is_any(text, {"ret"})); stack.pop_back(); break;
  case WAVESCOPE_READ: EXPECT(is_any(text, {"ld.", "ldu.", "cp.", "ldmatrix", "wmma"})); break;
  case WAVESCOPE_WRITE: EXPECT(is_any(text, {"st.", "cp.", "stmatrix", "wmma"})); break;
  case WAVESCOPE_ATOMIC: EXPECT(is_any(text, {"atom.", "red.", "mbarrier"})); break;
  case WAVESCOPE_BARRIER: EXPECT(is_any(text, {"bar", "call"})); break;
  }
}

static void waves(void *, const wavescope_launch *launch, const wavescope_batch *batch) {
  static const char *actions[] = {"enter", "exit", "call", "return", "read", "write", "atomic", "barrier"};
  static const char *spaces[] = {"", " global", " shared", " constant"};
  EXPECT(running.count(launch->id));
  for (size_t i = 0; i < batch->waves.count; i++) {
    const wavescope_wave &wave = batch->waves.items[i];
    wavescope_place place;
    EXPECT(host->resolve(wave.address, &place) && place.instruction->address == wave.address);
    EXPECT(wave.lanes && place.offset < place.function->size);
    texts[wave.address] = place.instruction->text;
    string event = actions[wave.action] + string(spaces[wave.space]) + " at " + name_of(place);
    heard[event] += __builtin_popcountll(wave.lanes);
    for (int number = 0; number < 64; number++) {
      if (!(wave.lanes >> number & 1)) continue;
      bool has_value = wave.action == WAVESCOPE_CALL || wave.space != WAVESCOPE_NO_SPACE;
      lane(running[launch->id], wave, place, number, has_value ? batch->values.items[wave.values + number] : 0);
    }
  }
}

static void counts(void *, const wavescope_counts *counts) {
  wavescope_place place;
  EXPECT(modules.count(counts->kernel->module));
  for (size_t i = 0; i < counts->instructions.count; i++) {
    EXPECT(host->resolve(counts->instructions.items[i].address, &place));
    heard["count at " + name_of(place)] += counts->instructions.items[i].lanes;
  }
  for (size_t i = 0; i < counts->ways.count; i++) {
    const wavescope_way &way = counts->ways.items[i];
    EXPECT(host->resolve(way.address, &place) && way.way < place.instruction->ways);
    heard["way " + to_string(way.way) + " at " + name_of(place)] += way.lanes;
  }
}

static void finding(void *, const wavescope_finding *finding) {
  wavescope_place place;
  EXPECT(host->resolve(finding->address, &place) && place.instruction->address == finding->address);
  string text = place.instruction->text;
  heard[finding->kind + (" by " + text.substr(0, text.find('.'))) + " at " + name_of(place)] += finding->count;
}

static void finish(void *) {
  wavescope_place place;
  EXPECT(modules.empty() && running.empty() && copies.empty());
  for (auto &[address, text] : texts) EXPECT(host->resolve(address, &place) && place.instruction->text == text);
  FILE *file = fopen(path.c_str(), "a");
  EXPECT(file);
  for (auto &[event, count] : heard) fprintf(file, "%s = %llu\n", event.c_str(), (unsigned long long)count);
  fclose(file);
}

static bool start(const wavescope_host *given, const char *argument, wavescope_callbacks *out) {
  host = given, path = argument;
  out->subscription.events = ~WAVESCOPE_COSTS;
  out->module_load = module_load, out->module_unload = module_unload;
  out->launch_begin = launch_begin, out->launch_end = launch_end;
  out->waves = waves, out->counts = counts, out->finding = finding, out->finish = finish;
  out->allocate = [](void *, const wavescope_allocation *it) {
    allocations[it->address] = it->size, heard["allocate " + to_string(it->size)]++;
  };
  out->free = [](void *, const wavescope_allocation *it) {
    EXPECT(allocations[it->address] == it->size && allocations.erase(it->address));
    heard["free " + to_string(it->size)]++;
  };
  out->copy_begin = [](void *, const wavescope_transfer *it) { copies.insert(it->id); };
  out->copy_end = [](void *, const wavescope_transfer *it, const wavescope_completion *how) {
    static const char *places[] = {"host", "device", "pinned", "managed", "nowhere"};
    EXPECT(copies.erase(it->id) && how->succeeded);
    heard[string("copy from ") + places[it->from_residence] + " to " + places[it->to_residence]] += it->bytes;
  };
  return true;
}

WAVESCOPE_PLUGIN(start);
