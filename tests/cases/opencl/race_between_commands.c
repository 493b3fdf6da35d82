// Commands that nothing orders: in two queues, in an out-of-order queue, and through a sub-buffer.
#include "host.h"

int main(void) {
  set_up();
  cl_command_queue other = clCreateCommandQueue(context, device, 0, NULL);
  cl_command_queue unordered = clCreateCommandQueue(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
  cl_mem whole = zeros(64), second = zeros(64);
  cl_mem half = clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){128, 128}, NULL);
  int values[64] = {0};
  cl_event written;

  OK(RUN(other, kernel_on(half, "kernel void k(global int *p) { p[get_global_id(0)] = 1; }"), 32));
  OK(clEnqueueReadBuffer(queue, whole, CL_TRUE, 0, 128, values, 0, NULL, NULL));
#ifdef FIXED
  OK(clFinish(other));
#endif
  OK(clEnqueueReadBuffer(queue, whole, CL_TRUE, 128, 128, values, 0, NULL, NULL)); // BUG: race

  OK(clEnqueueFillBuffer(unordered, second, values, 4, 0, 256, 0, NULL, &written)); // BUG: race
#ifdef FIXED
  OK(clEnqueueReadBuffer(unordered, second, CL_TRUE, 0, 256, values, 1, &written, NULL));
#else
  OK(clEnqueueReadBuffer(unordered, second, CL_TRUE, 0, 256, values, 0, NULL, NULL)); // BUG: race
#endif
  puts("ok");
}
