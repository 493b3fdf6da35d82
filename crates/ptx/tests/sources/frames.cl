// Valid as OpenCL and as CUDA.
#ifdef __CUDACC__
#define kernel extern "C" __global__
#define GLOBAL
#else
#define GLOBAL global
#endif

typedef struct { char tag; double value; } Pair;

kernel void frames(GLOBAL int *data) {
  int numbers[5];
  char letters[3][7];
  Pair pairs[2];
  numbers[data[0]] = data[1];
  letters[data[2]][data[3]] = data[4];
  pairs[data[5]].tag = data[6];
  data[7] = numbers[data[8]] + letters[data[9]][data[10]] + pairs[data[11]].tag;
}
