// The scan that stops Omega_h on CUDA 11.4 to 12.1.
#include <thrust/device_vector.h>
#include <thrust/execution_policy.h>
#include <thrust/sequence.h>
#include <thrust/transform_scan.h>

#include <cstdio>

int main() {
  const int count = 1000;
  thrust::device_vector<int> values(count), sums(count);
  thrust::sequence(values.begin(), values.end(), 1);
  const int* first = thrust::raw_pointer_cast(values.data());
  thrust::transform_inclusive_scan(thrust::device, first, first + count, sums.begin(), thrust::identity<int>(), thrust::plus<int>());
  for (int n = 1; n <= count; n++)
    if (sums[n - 1] != n * (n + 1) / 2) return printf("wrong at %d\n", n), 1;
  printf("all %d sums are right\n", count);
}
