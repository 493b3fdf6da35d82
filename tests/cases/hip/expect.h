// For cases that make many calls.
#include <cstdio>
#include <hip/hip_runtime.h>

inline int failures = 0;

#define EXPECT(...) \
  if (!(__VA_ARGS__)) failures++, printf("line %d: not %s\n", __LINE__, #__VA_ARGS__)
#define OK(...) EXPECT((__VA_ARGS__) == hipSuccess)

inline int finish() {
  puts(failures ? "wrong" : "ok");
  return failures != 0;
}
