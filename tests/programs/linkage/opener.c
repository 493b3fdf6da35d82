// Opens a library, launches its kernel and closes it, twice over.
#include <dlfcn.h>

int main(int count, char **arguments) {
  for (int round = 0; round < 2; round++) {
    void *library = dlopen(arguments[count - 1], RTLD_NOW);
    if (!library || ((int (*)(int))dlsym(library, "launch"))(32 + round)) return 2;
    dlclose(library);
  }
}
