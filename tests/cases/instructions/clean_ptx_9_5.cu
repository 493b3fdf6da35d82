// Instructions that the tests' nvcc does not know yet, so they are loaded as text.
// variants: O3
// devices: cpu
#include <cmath>
#include <cstdio>

static const char PTX[] = R"(
.version 9.5
.target sm_120
.address_size 64
.entry run(.param .u64 source_pointer, .param .u64 copy_pointer, .param .u64 results_pointer) {
  .reg .b64 source, copy, results, graph;
  .reg .b32 word, total;
  .reg .b128 response;
  .reg .b8 report;
  .reg .f32 value;
  .reg .pred done, reported, is_v0, is_v1;
  .shared .align 16 .b8 tile[48];
  .shared .align 16 .b8 answer[16];
  .shared .align 8 .b64 barrier;
  ld.param.u64 source, [source_pointer];
  ld.param.u64 copy, [copy_pointer];
  ld.param.u64 results, [results_pointer];

  mbarrier.init.layout::v1.shared.b64 [barrier], 1;
  mbarrier.arrive.expect_tx.shared.b64 _, [barrier], 64;
  cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes.ignore_oob [tile], [source], 48, 3, 7, [barrier];
  clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128 [answer], [barrier];
WAIT:
  mbarrier.try_wait.parity.phase_type::primary.shared::cta.b64 done|reported, report, [barrier], 0, 1000;
  @!done bra WAIT;
  // The next phase needs one arrival again.
  mbarrier.arrive.shared.b64 _, [barrier];
  mbarrier.test_wait.parity.phase_type::conditional.shared::cta.b64 done, [barrier], 1;
  mbarrier.check_layout.layout::v0.shared::cta.b64 is_v0, [barrier];
  mbarrier.check_layout.layout::v1.shared::cta.b64 is_v1, [barrier];
  and.pred done, done, is_v1;
  or.pred reported, reported, is_v0;
  ld.shared.b128 response, [answer];
  clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 is_v0, response;
  or.pred reported, reported, is_v0;
  and.pred done, done, !reported;
  selp.f32 value, 1.0, 0.0, done;
  st.global.f32 [results], value;

  fence.alias.sync_restrict::read.release.sys;
  cp.async.bulk.global.shared::cta.bulk_group.cp_mask [copy], [tile], 48, 0x01f8;
  cp.async.bulk.commit_group;
  cp.async.bulk.wait_group.sync_restrict::proxy::async 0;

  sin.approx.2pi.ftz.f32 value, 1000.25;
  st.global.f32 [results+4], value;
  cos.approx.2pi.ftz.f32 value, -0.5;
  st.global.f32 [results+8], value;
  mov.u64 graph, %current_graph_exec;
  cvt.rn.f32.u64 value, graph;
  st.global.f32 [results+12], value;
  mov.u32 word, %aggr_smem_size;
  mov.u32 total, %total_smem_size;
  sub.u32 word, word, total;
  cvt.rn.f32.u32 value, word;
  st.global.f32 [results+16], value;
}
)";

int main() {
  unsigned char *source, *copy;
  float *results;
  // The copy of 48 bytes ignores the seven after the source's end, and the mask spares as many of `copy`.
  cudaMallocManaged(&source, 41), cudaMallocManaged(&copy, 41), cudaMallocManaged(&results, 5 * sizeof(float));
  for (int index = 0; index < 41; index++) source[index] = index + 1, copy[index] = 0;
  cudaLibrary_t library;
  cudaKernel_t kernel;
  cudaLibraryLoadData(&library, PTX, nullptr, nullptr, 0, nullptr, nullptr, 0);
  cudaLibraryGetKernel(&kernel, library, "run");
  void *arguments[] = {&source, &copy, &results};
  cudaLaunchKernel((const void *)kernel, 1, 1, arguments, 0, 0);
  bool is_correct = cudaDeviceSynchronize() == cudaSuccess;
  for (int index = 0; index < 41; index++) is_correct &= copy[index] == (0x01f8 >> index % 16 & 1 ? index + 1 : 0);
  const float expected[] = {1, 1, -1, 0, 1024};
  for (int index = 0; index < 5; index++) is_correct &= std::fabs(results[index] - expected[index]) < 1e-6f;
  puts(is_correct ? "ok" : "wrong");
}
