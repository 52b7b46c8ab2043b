// Full unrolling turns the array into a thousand live values, where a thread has 255 registers.
constexpr int SIZE = 1000;

extern "C" __global__ void relax(double *data, int steps) {
    double cells[SIZE];
#pragma unroll 1
    for (int i = 0; i < SIZE; i++) cells[i] = data[i];
    for (int step = 0; step < steps; step++) {
#pragma unroll 1
        for (int i = 0; i < SIZE; i++) cells[i] /= sqrt(cells[(i * 7 + 1) % SIZE]);
    }
#pragma unroll 1
    for (int i = 0; i < SIZE; i++) data[i] = cells[i];
}
