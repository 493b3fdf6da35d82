// Values that the compiler's back end is bad at passing or loading.
#include "host.h"

int main(void) {
  set_up();
  cl_mem buffer = zeros(4);
  cl_kernel kernel = kernel_on(buffer,
    "typedef struct { char tag; char2 pair[2]; } Inner; typedef struct { Inner inner; short last; } Outer;"
    "typedef char16 __attribute__((aligned(1))) Loose;"
    "Outer raised(Outer it) { it.inner.pair[1].y++; return it; }"
    "kernel void k(global int *p, char2 pair, Outer outer) {"
    "  char bytes[20]; for (int i = 0; i < 20; i++) bytes[i] = i;"
    "  Loose loose = *(Loose *)(bytes + pair.x);"
    "  vstore4((int4)(pair.y, raised(outer).inner.pair[1].y + outer.last, loose.sf, vload16(0, bytes + 1).s2), 0, p);"
    "}");
  OK(clSetKernelArg(kernel, 1, 2, (char[]){3, -4}));
  OK(clSetKernelArg(kernel, 2, 8, (char[]){0, 0, 0, 0, 0, 5, 100, 0}));
  OK(RUN(queue, kernel, 1));
  EXPECT(int_at(buffer, 0) == -4 && int_at(buffer, 1) == 106 && int_at(buffer, 2) == 18 && int_at(buffer, 3) == 3);
  puts("ok");
}
