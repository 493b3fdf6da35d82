// Uses the device from unusual host states. Each argument names a step; see `run_step`.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

__global__ void fill_buffer(int *buffer) { buffer[threadIdx.x] = 1; }
__global__ void poll_flag(volatile int *flag) { while (!*flag) {} }

static char *program_path, *empty_environment[] = {nullptr};

// A test suite commonly skips a test when there is no device.
extern "C" void launch_kernel(int thread_count) {
  static int host_buffer[32];
  int *buffer;
  if (cudaMalloc(&buffer, sizeof host_buffer)) return (void)puts("skipped");
  cudaMemcpy(buffer, host_buffer, sizeof host_buffer, cudaMemcpyHostToDevice);
  fill_buffer<<<1, thread_count>>>(buffer);
  // One of wavescope's threads runs the launch meanwhile.
  usleep(20000);
  cudaMemcpy(host_buffer, buffer, sizeof host_buffer, cudaMemcpyDeviceToHost);
  cudaFree(buffer);
}

static void overflow_buffer() { launch_kernel(33); }

static void *overflow_in_thread(void *) { return overflow_buffer(), nullptr; }

static void *spawn_overflow(void *) {
  char *arguments[] = {program_path, (char *)"bad", nullptr};
  pid_t child;
  if (!posix_spawnp(&child, program_path, nullptr, nullptr, arguments, empty_environment)) waitpid(child, nullptr, 0);
  return nullptr;
}

static void *overflow_while_cancelled(void *) {
  pthread_cancel(pthread_self());
  int *buffer;
  cudaMalloc(&buffer, 128);
  fill_buffer<<<1, 33>>>(buffer);
  cudaDeviceSynchronize();
  pthread_testcancel();
  abort();
}

static void *cancel_in_system(void *) {
  pthread_cancel(pthread_self());
  if (system("true")) abort();
  return nullptr;
}

// The child shares the thread's memory, which holds its cancellation state.
static void *cancel_after_vfork(void *) {
  if (!vfork()) execle("/bin/true", "true", nullptr, empty_environment), _exit(1);
  wait(nullptr);
  return overflow_while_cancelled(nullptr);
}

static void *overflow_later(void *) { return usleep(300000), overflow_in_thread(nullptr); }

static void run_on_small_stack(void *(*function)(void *)) {
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  // The static runtime's thread-local storage takes about half of this.
  pthread_attr_setstacksize(&attributes, 24 << 10);
  if (pthread_create(&thread, &attributes, function, nullptr) || pthread_join(thread, nullptr)) abort();
}

static void overflow_in_coroutine() {
  static ucontext_t caller, coroutine;
  static char stack[24 << 10];
  getcontext(&coroutine);
  coroutine.uc_stack = {stack, 0, sizeof stack};
  coroutine.uc_link = &caller;
  makecontext(&coroutine, overflow_buffer, 0);
  swapcontext(&caller, &coroutine);
}

static void start_polling() {
  int *flag;
  cudaMallocHost(&flag, sizeof *flag);
  *flag = 0;
  poll_flag<<<1, 1>>>(flag);
}

static void *increment_unlocked(void *) {
  static volatile int counter;
  counter = counter + 1;
  return nullptr;
}

static void race_on_host() {
  pthread_t thread;
  pthread_create(&thread, nullptr, increment_unlocked, nullptr);
  usleep(50000);
  increment_unlocked(nullptr);
  pthread_join(thread, nullptr);
}

static void execute_inline(char **arguments, char **environment) {
  long number = SYS_execve;
  asm volatile("syscall" : "+a"(number) : "D"(*arguments), "S"(arguments), "d"(environment) : "rcx", "r11", "memory");
}

// The steps that execute the program again pass it the remaining arguments.
static void run_step(char **arguments) {
  const char *step = *arguments;
  auto is = [&](const char *name) { return !strcmp(step, name); };
  pthread_t thread;
  *arguments = program_path;
  if (is("good")) launch_kernel(32);
  if (is("bad")) overflow_buffer();
  if (is("sleep")) sleep(2);
  if (is("execveat")) execveat(AT_FDCWD, program_path, arguments, empty_environment, 0);
  if (is("syscall")) syscall(SYS_execve, program_path, arguments, empty_environment);
  if (is("syscall-at")) syscall(SYS_execveat, open(program_path, O_PATH), "", arguments, empty_environment, AT_EMPTY_PATH);
  if (is("inline-syscall")) execute_inline(arguments, empty_environment);
  if (is("static-child")) *arguments = getenv("STATIC"), execute_inline(arguments, environ);
  if (is("remove-run") && system("rm -r $WAVESCOPE_RUN")) abort();
  if (is("small-stack")) run_on_small_stack(overflow_in_thread);
  if (is("small-stack-spawn")) run_on_small_stack(spawn_overflow);
  if (is("coroutine")) overflow_in_coroutine();
  if (is("cancel")) run_on_small_stack(overflow_while_cancelled);
  if (is("cancel-system")) run_on_small_stack(cancel_in_system);
  if (is("cancel-vfork")) run_on_small_stack(cancel_after_vfork);
  if (is("late-thread")) pthread_create(&thread, nullptr, overflow_later, nullptr);
  if (is("pthread-exit")) pthread_exit(nullptr);
  if (is("poll")) start_polling();
  if (is("host-race")) race_on_host();
  if (is("dlmopen")) {
    void *library = dlmopen(LM_ID_NEWLM, getenv("LIBRARY"), RTLD_NOW);
    if (!library) abort();
    if (void *function = dlsym(library, "launch_kernel")) ((void (*)(int))function)(32);
  }
  if (is("free-null-plus-one")) cudaFree((int *)nullptr + 1);
  if (is("free-null-plus-two")) cudaFree((int *)nullptr + 2);
}

int main(int, char **arguments) {
  program_path = *arguments;
  while (*++arguments) run_step(arguments);
  puts("returned");
}
