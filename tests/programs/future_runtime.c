// With -DRUNTIME, stands for a CUDA runtime that is newer than wavescope. With -DPROGRAM, calls it.
// With both, the runtime is static.
#include <dlfcn.h>
#include <stdio.h>

int cudaInventedCall(void);

#ifdef PROGRAM
int cudaProgramHelper(void) { return puts("helper"); }
int main(void) { return cudaProgramHelper(), cudaInventedCall(), fflush(stdout); }
#endif

#ifdef RUNTIME
int __cudaRegisterFatBinary(void) { return !dlopen("libcuda.so.1", RTLD_NOW); }
int cudaInventedCall(void) { return puts("not redirected"); }
int cudaGetLastError(void) { return puts("not redirected"); }
#endif
