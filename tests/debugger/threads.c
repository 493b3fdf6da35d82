// A host program with threads, a signal, a child and an `exec`.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

long total, last;
volatile int handled;

void note(int amount) {
  __sync_fetch_and_add(&total, amount);  // note
}

void *work(void *unused) {
  for (int round = 0; round < 5; round++) note(1);
  return unused;
}

void handle(int number) { handled = number; }

int main(int argc, char **argv) {
  if (argc > 1) return printf("again: %s\n", argv[1]) < 0;
  pthread_t threads[4];
  for (int n = 0; n < 4; n++) pthread_create(&threads[n], 0, work, 0);
  for (int n = 0; n < 4; n++) pthread_join(threads[n], 0);
  int status;
  if (fork() == 0) note(1), _exit(3);
  wait(&status);
  last = WEXITSTATUS(status);
  signal(SIGUSR1, handle);
  raise(SIGUSR1);
  printf("total %ld, child %ld, signal %d\n", total, last, handled);
  fflush(stdout);
  execl(argv[0], argv[0], "executed", (char *)0);
}
