// A program that takes the steps which its arguments name, in order. The file that includes this
// gives `launch`, for those on the device.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define IS(name) (!strcmp(step, name))

// `good` and `bad` run those kernels, `endless` one that never ends, and `start` does not wait for that.
static void launch(const char *step);
static void release(void);

int main(int argc, char **argv) {
  for (int i = 1; i < argc; i++) {
    const char *step = argv[i];
    if (IS("good") || IS("bad") || IS("unknown") || IS("endless") || IS("start")) launch(step);
    if (IS("free")) release();
    if (IS("close"))
      for (int descriptor = 3; descriptor < 1024; descriptor++) close(descriptor);
    if (IS("echo"))
      for (int c; (c = getchar()) != EOF;) putchar(c);
    // The child takes the steps up to `join`, and the parent the rest. It waits unless it is `daemon`.
    if ((IS("fork") || IS("daemon")) && fork()) {
      if (IS("fork")) wait(NULL);
      while (strcmp(argv[i], "join")) i++;
    }
    if (IS("join")) exit(0);
    if (IS("setsid")) setsid();
    if (IS("stubborn")) signal(SIGTERM, SIG_IGN);
    if (IS("pid")) printf("%d\n", getpid()), fflush(stdout);
    if (IS("exec")) argv[i] = argv[0], execv(argv[0], argv + i);
    if (IS("_exit")) _exit(0);
    if (IS("crash")) raise(SIGSEGV);
    if (IS("kill")) raise(SIGKILL);
    if (IS("wait")) pause();
    if (IS("seven")) return 7;
  }
  release();
}
