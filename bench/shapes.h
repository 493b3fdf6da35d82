// What the kernels and their host must agree on.

#define GROUP 256
#define TILE 16
#define ITEMS 16
#define SORT_STRIDE 64
#define SOFTENING 0.01f
