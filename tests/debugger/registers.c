// Gives each register that the processor has a value of its own, and stops. Then it prints those
// that the debugger has not set to the complement.
#include <cpuid.h>
#include <stdio.h>
#include <string.h>

unsigned char before[32][64], after[32][64];
unsigned long masks[8], masks_after[8];
unsigned keys = 0x55555550, keys_after;
int vectors, width, has_keys;

#define EACH(NUMBERS, CODE) ".irp n," NUMBERS "\n" CODE "\n.endr\n"
#define LOW "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"
#define ALL LOW ",16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31"
#define STOP(LOAD, STORE) __asm__ volatile(LOAD "int3\n" STORE ::: "memory")
#define VECTORS(NUMBERS, MOVE, NAME) \
  STOP(EACH(NUMBERS, MOVE " before+64*\\n(%%rip), %%" NAME "\\n"), \
       EACH(NUMBERS, MOVE " %%" NAME "\\n, after+64*\\n(%%rip)"))

int main(void) {
  unsigned a, b, c, d;
  has_keys = __get_cpuid_count(7, 0, &a, &b, &c, &d) && c >> 4 & 1;
  width = __builtin_cpu_supports("avx512bw") ? 64 : __builtin_cpu_supports("avx") ? 32 : 16;
  vectors = width == 64 ? 32 : 16;
  for (int n = 0; n < 32; n++)
    for (int byte = 0; byte < 64; byte++) before[n][byte] = 7 * n + 3 * byte + 1;
  for (int n = 0; n < 8; n++) masks[n] = 0x0123456789abcdef * (n + 1);

  if (width == 64) VECTORS(ALL, "vmovdqu64", "zmm");
  if (width == 32) VECTORS(LOW, "vmovdqu", "ymm");
  if (width == 16) VECTORS(LOW, "movdqu", "xmm");
  if (width == 64)
    STOP(EACH("0,1,2,3,4,5,6,7", "kmovq masks+8*\\n(%%rip), %%k\\n"),
         EACH("0,1,2,3,4,5,6,7", "kmovq %%k\\n, masks_after+8*\\n(%%rip)"));
  if (has_keys)
    __asm__ volatile("wrpkru\nint3\nrdpkru" : "=a"(keys_after) : "a"(keys), "c"(0), "d"(0));
  long double third = 1.0L / 3;
  __asm__ volatile("int3" : "+t"(third));

  for (int n = 0; n < vectors; n++)
    for (int byte = 0; byte < width; byte++)
      if ((after[n][byte] ^ before[n][byte]) != 0xff) printf("wrong: vector %d byte %d\n", n, byte);
  for (int n = 0; n < 8 && width == 64; n++)
    if (masks_after[n] != ~masks[n]) printf("wrong: k%d\n", n);
  // The first key guards all ordinary memory, so it keeps its rights.
  if (has_keys && keys_after != (~keys & ~3u)) printf("wrong: pkru\n");
  printf("checked %Lg\n", third);
}
