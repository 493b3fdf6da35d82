// Assertions for host code, which name the condition that failed.
#include <cstdio>
#include <cstdlib>

#define EXPECT(condition) ((condition) ? (void)0 : (printf("line %d: expected %s\n", __LINE__, #condition), exit(2)))
#define EXPECT_SUCCESS(call) EXPECT((call) == cudaSuccess)
