// Batches of copies. A source with cudaMemcpySrcAccessOrderDuringApiCall is read before the call returns.
// variants: G
// mistakes: pending stream overflow order
#include "expect.h"
#include <atomic>
#include <string>

__global__ void write_value(int *destination, int value) {
  *destination = value; // MAYBE: race
}

static std::atomic<bool> is_released;
static void wait_until_released(void *) {
  while (!is_released) {}
}

static cudaMemcpy3DOperand make_operand(void *pointer, size_t row_length = 0) {
  cudaMemcpy3DOperand operand = {cudaMemcpyOperandTypePointer};
  operand.op.ptr = {pointer, row_length};
  return operand;
}

int main(int argument_count, char **arguments) {
  std::string mistake = argument_count > 1 ? arguments[1] : "";
  int *pinned, *source, *destination, results[4];
  cudaStream_t stream, other_stream;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaStreamCreateWithFlags(&other_stream, cudaStreamNonBlocking);
  cudaMallocHost(&pinned, 4 * sizeof(int)), cudaMalloc(&source, sizeof(int)), cudaMalloc(&destination, sizeof results);
  write_value<<<1, 1, 0, stream>>>(source, 3);
  if (mistake != "pending") cudaStreamSynchronize(stream);

  // The first copy is in stream order, and the other two are read during the call.
  cudaMemcpyAttributes attributes[] = {{cudaMemcpySrcAccessOrderStream}, {cudaMemcpySrcAccessOrderDuringApiCall}};
  if (mistake == "stream") attributes[1] = attributes[0];
  if (mistake == "order") attributes[0] = {};
  void *destinations[] = {destination, destination + 1, destination + 2};
  const void *sources[] = {pinned, pinned + 1, source};
  size_t sizes[] = {4, 4, mistake == "overflow" ? 8u : 4u}, first_indices[] = {0, 1};
  pinned[0] = pinned[1] = pinned[2] = 1;
  // A host function that has started counts as a wait for the kernel before it.
  if (mistake != "pending") cudaLaunchHostFunc(stream, wait_until_released, nullptr);
  if (mistake == "order") cudaMemcpyBatchAsync(destinations, sources, sizes, 3, attributes, first_indices, 2, stream); // BUG order: api
  else if (mistake == "overflow") cudaMemcpyBatchAsync(destinations, sources, sizes, 3, attributes, first_indices, 2, stream); // BUG overflow: out-of-bounds
  else cudaMemcpyBatchAsync(destinations, sources, sizes, 3, attributes, first_indices, 2, stream); // BUG pending stream: race
  cudaMemcpy3DBatchOp operation = {make_operand(pinned + 2), make_operand(destination + 3), {4, 1, 1}, cudaMemcpySrcAccessOrderDuringApiCall};
  cudaMemcpy3DBatchAsync(1, &operation, 0, stream);
  pinned[0] = pinned[1] = pinned[2] = 2;
  is_released = true;
  write_value<<<1, 1, 0, other_stream>>>(source, 4);
  cudaDeviceSynchronize();
  cudaMemcpy(results, destination, sizeof results, cudaMemcpyDeviceToHost);
  if (!mistake.empty()) return 0;
  EXPECT(results[0] == 2 && results[1] == 1 && results[2] == 3 && results[3] == 1);

  // Extents, offsets and row lengths count the elements of the array.
  cudaArray_t array;
  cudaChannelFormatDesc format = cudaCreateChannelDesc<int>();
  cudaMallocArray(&array, &format, 3, 2);
  int rows[] = {1, 2, 0, 3, 4, 0};
  cudaMemcpy3DOperand window = {cudaMemcpyOperandTypeArray};
  window.op.array = {array, {1, 0, 0}};
  operation = {make_operand(rows, 3), window, {2, 2, 1}, cudaMemcpySrcAccessOrderAny};
  EXPECT_SUCCESS(cudaMemcpy3DBatchAsync(1, &operation, 0, stream));
  operation = {window, make_operand(results), {2, 2, 1}, cudaMemcpySrcAccessOrderStream};
  EXPECT_SUCCESS(cudaMemcpy3DBatchAsync(1, &operation, 0, stream));
  cudaStreamSynchronize(stream);
  EXPECT(results[0] == 1 && results[1] == 2 && results[2] == 3 && results[3] == 4);
  puts("ok");
}
