// This name also marks the directory as a toolkit's, whose lines reports pass over.
#include <cuda_runtime.h>
