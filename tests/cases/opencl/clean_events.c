// Commands that only user events, callbacks, polling, markers and barriers order.
#include "host.h"

static void CL_CALLBACK release(cl_event event, cl_int status, void *gate) { OK(clSetUserEventStatus(gate, status)); }
static void CL_CALLBACK count(cl_mem memory, void *calls) { ++*(int *)calls; }

int main(void) {
  set_up();
  cl_command_queue other = clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, NULL);
  cl_mem buffer = zeros(64);
  cl_kernel add = kernel_on(buffer, "kernel void k(global int *p) { p[get_global_id(0)]++; }");
  size_t items = 64;
  cl_int status;

  // The host waits for the later command before it lets the earlier one go.
  cl_event gate = clCreateUserEvent(context, NULL), done;
  OK(clEnqueueNDRangeKernel(queue, add, 1, NULL, &items, NULL, 1, &gate, NULL));
  OK(RUN(other, add, items));
  OK(clFinish(other));
  OK(clSetUserEventStatus(gate, CL_COMPLETE));
  EXPECT(int_at(buffer, 5) == 2);

  gate = clCreateUserEvent(context, NULL);
  OK(clEnqueueNDRangeKernel(queue, add, 1, NULL, &items, NULL, 1, &gate, NULL));
  OK(clEnqueueNDRangeKernel(other, add, 1, NULL, &items, NULL, 0, NULL, &done));
  OK(clSetEventCallback(done, CL_COMPLETE, release, gate));
  EXPECT(int_at(buffer, 5) == 4);

  OK(clEnqueueNDRangeKernel(other, add, 1, NULL, &items, NULL, 0, NULL, &done));
  do OK(clGetEventInfo(done, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
  while (status > CL_COMPLETE);
  EXPECT(int_at(buffer, 5) == 5);
  cl_ulong start, end;
  OK(clGetEventProfilingInfo(done, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL));
  OK(clGetEventProfilingInfo(done, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL));
  EXPECT(start < end);

  cl_command_queue unordered = clCreateCommandQueue(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
  for (int i = 0; i < 1000; i++) {
    OK(RUN(unordered, add, items));
    OK(clEnqueueBarrierWithWaitList(unordered, 0, NULL, NULL));
  }
  for (size_t i = 0; i < 1000; i++) OK(clEnqueueReadBuffer(unordered, buffer, CL_FALSE, 0, 4, malloc(4), 0, NULL, NULL));
  OK(clEnqueueMarkerWithWaitList(unordered, 0, NULL, &done));
  OK(clEnqueueNDRangeKernel(queue, add, 1, NULL, &items, NULL, 1, &done, NULL));
  EXPECT(int_at(buffer, 5) == 1006);

  // An error cancels what waits for it.
  gate = clCreateUserEvent(context, NULL);
  OK(clEnqueueNDRangeKernel(queue, add, 1, NULL, &items, NULL, 1, &gate, &done));
  OK(clSetUserEventStatus(gate, -1));
  EXPECT(clWaitForEvents(1, &done) == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
  EXPECT(int_at(buffer, 5) == 1006);

  // A buffer outlives its release while a command needs it.
  int calls = 0;
  gate = clCreateUserEvent(context, NULL);
  OK(clSetMemObjectDestructorCallback(buffer, count, &calls));
  OK(clEnqueueNDRangeKernel(queue, add, 1, NULL, &items, NULL, 1, &gate, NULL));
  OK(clReleaseMemObject(buffer));
  EXPECT(calls == 0);
  OK(clSetUserEventStatus(gate, CL_COMPLETE));
  OK(clFinish(queue));
  EXPECT(calls == 1);
  puts("ok");
}
