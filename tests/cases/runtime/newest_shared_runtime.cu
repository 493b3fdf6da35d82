// A function that came after CUDA 13.0 links to the shared runtime, and is named if it is unsupported.
// needs: the newest CUDA
// variants: O3
// nvcc: -cudart=shared
// devices: cpu
// fails: unsupported call `cudaExecutionCtxSynchronize`
int main() { cudaExecutionCtxSynchronize(nullptr); }
