// Faults under both memcheck and racecheck. So it marks where a case ends in their logs, and shows that they work.
template <int NUMBER>
__global__ void end_of_case(int* word) {
  __shared__ volatile int contested;
  if (threadIdx.x % 32 == 0) contested = threadIdx.x;
  __syncthreads();
  if (threadIdx.x == 0) word[0] = contested + word[1];
}
