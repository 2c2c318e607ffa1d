// The load program's kernels. After a change, `make ptx` writes their PTX into program.py.

// Each thread takes `rounds` steps of x -> multiplier * x + increment, from a start of its own.
// With an odd multiplier no step loses a bit, so one wrong step gives a wrong result.
extern "C" __global__ void steady(
    unsigned *results, unsigned seed, unsigned multiplier, unsigned increment, unsigned rounds) {
    unsigned value = seed + threadIdx.x;
#pragma unroll 4
    for (unsigned step = 0; step < rounds; step++) value = value * multiplier + increment;
    results[blockIdx.x * blockDim.x + threadIdx.x] = value;
}
