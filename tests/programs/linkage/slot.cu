// The other half of library.cu, when device code is compiled separately.
__device__ int slot(int thread) { return thread; }
