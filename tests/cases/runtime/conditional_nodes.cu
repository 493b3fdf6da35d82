// A loop in a graph runs for as long as its kernel says. -DFIXED stops it in time.
// variants: O3
// devices: cpu
#include <cstdio>

__global__ void step(cudaGraphConditionalHandle go_on, int *state, int steps) {
  state[1 + *state] = 1; // BUG: out-of-bounds
  cudaGraphSetConditional(go_on, ++*state < steps);
}

int main() {
#ifdef FIXED
  int steps = 3;
#else
  int steps = 4;
#endif
  int *state, is_destroyed = 0, total = 0;
  cudaMallocManaged(&state, 16);
  cudaGraph_t graph;
  cudaGraphCreate(&graph, 0);
  cudaGraphNodeParams loop = {cudaGraphNodeTypeConditional}, body = {cudaGraphNodeTypeKernel};
  cudaGraphConditionalHandleCreate(&loop.conditional.handle, graph, 1, cudaGraphCondAssignDefault);
  loop.conditional.type = cudaGraphCondTypeWhile;
  loop.conditional.size = 1;
  cudaGraphNode_t node;
  cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &loop);
  void *arguments[] = {&loop.conditional.handle, &state, &steps};
  body.kernel = {(void *)step, dim3(1), dim3(1), 0, arguments};
  cudaGraphAddNode(&node, loop.conditional.phGraph_out[0], nullptr, nullptr, 0, &body);
  cudaUserObject_t object;
  cudaUserObjectCreate(&object, &is_destroyed, [](void *flag) { *(int *)flag = 1; }, 1, cudaUserObjectNoDestructorSync);
  cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove);
  cudaGraphExec_t executable;
  cudaGraphInstantiate(&executable, graph);
  cudaGraphDestroy(graph);
  for (int launch = 0; launch < 2; launch++) {
    *state = 0;
    cudaGraphLaunch(executable, 0);
    cudaDeviceSynchronize();
    total += *state + is_destroyed;
  }
  cudaGraphExecDestroy(executable);
  cudaDeviceSynchronize();
  puts(total == 6 && is_destroyed ? "ok" : "wrong");
}
