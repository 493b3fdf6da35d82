// A wavefront's lanes reconverge where its `exec` mask says, whatever the shape of its branches.
#include "expect.h"

#if __AMDGCN_WAVEFRONT_SIZE == 64
#define MASK_OP(name) "s_" name "_b64 "
#define EXEC "exec"
#define VCC "vcc"
typedef uint64_t Mask;
#else
#define MASK_OP(name) "s_" name "_b32 "
#define EXEC "exec_lo"
#define VCC "vcc_lo"
typedef uint32_t Mask;
#endif

// The even lanes skip the rest of an iteration, by a branch to the loop's header. All lanes vote in each iteration.
__global__ void skip_to_header(uint64_t *out) {
  Mask saved, votes;
  unsigned iteration;
  asm volatile(MASK_OP("mov") "%0, " EXEC "\n s_mov_b32 %2, 0\n"
               "1: " MASK_OP("mov") EXEC ", %0\n"
               "v_cmp_gt_u32_e64 %1, 2, %3\n"
               "s_add_u32 %2, %2, 1\n s_cmp_eq_u32 %2, 3\n s_cbranch_scc1 2f\n"
               "v_cmp_eq_u32_e64 " VCC ", 1, %3\n"
               MASK_OP("and") EXEC ", " EXEC ", " VCC "\n"
               "s_cbranch_execz 1b\n"
               "global_store_dword %4, %3, off\n"
               "s_branch 1b\n 2:"
               : "=&s"(saved), "=&s"(votes), "=&s"(iteration)
               : "v"(threadIdx.x % 2), "v"(out + 64 + threadIdx.x)
               : "vcc", "scc", "memory");
  out[threadIdx.x] = votes;
}

// The odd lanes vote. The mask is a scalar, so the even lanes see it too.
__global__ void read_mask_of_others(uint64_t *out) {
  Mask saved, votes;
  asm volatile(MASK_OP("mov") "%1, 0\n v_cmp_eq_u32_e64 " VCC ", 1, %2\n"
               MASK_OP("and_saveexec") "%0, " VCC "\n"
               "s_cbranch_execz 1f\n"
               "v_cmp_gt_u32_e64 %1, 2, %2\n"
               "1: " MASK_OP("or") EXEC ", " EXEC ", %0"
               : "=&s"(saved), "=&s"(votes)
               : "v"(threadIdx.x % 2)
               : "vcc", "scc");
  out[threadIdx.x] = votes;
}

// Inverting `exec` twice restores it, so the store that follows is no spill of a whole register.
__global__ void store_after_inversions(uint64_t *out) {
  volatile unsigned words[4];
  words[0] = words[1] = words[2] = 0;
  asm volatile(MASK_OP("not") EXEC ", " EXEC "\n" MASK_OP("not") EXEC ", " EXEC : : : "scc", "memory");
  words[3] = 5;
  out[threadIdx.x] = words[3 - blockIdx.x];
}

// Lanes leave nested loops at different times, some by `continue` and `break`.
__global__ void leave_loops(uint64_t *out, unsigned iteration_count) {
  uint64_t votes = ~0ull;
  unsigned state = threadIdx.x;
  for (unsigned iteration = 0; iteration < iteration_count; iteration++) {
    votes &= __ballot(state != ~0u);
    if ((state + iteration) % 3 == 0) continue;
    while (state % 5 != 0) {
      out[64 + threadIdx.x] = state += 1 + iteration % 2;
      if (state % 7 == 0) break;
    }
  }
  out[threadIdx.x] = votes;
}

int main() {
  int wave_size;
  uint64_t *out;
  OK(hipDeviceGetAttribute(&wave_size, hipDeviceAttributeWarpSize, 0));
  OK(hipMallocManaged(&out, 128 * sizeof *out));
  uint64_t all_lanes = ~0ull >> (64 - wave_size);
  auto count_matches = [&](uint64_t expected) {
    OK(hipDeviceSynchronize());
    return std::count(out, out + wave_size, expected);
  };
  skip_to_header<<<1, wave_size>>>(out);
  EXPECT(count_matches(all_lanes) == wave_size);
  read_mask_of_others<<<1, wave_size>>>(out);
  EXPECT(count_matches(all_lanes / 3 * 2) == wave_size);
  store_after_inversions<<<1, wave_size>>>(out);
  EXPECT(count_matches(5) == wave_size);
  leave_loops<<<1, wave_size>>>(out, 6);
  EXPECT(count_matches(all_lanes) == wave_size);
  return finish();
}
