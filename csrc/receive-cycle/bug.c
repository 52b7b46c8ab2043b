/* Each rank of a ring passes a value to its neighbour. */
#include <mpi.h>
#include <stdio.h>

static int pass_on(int mine, int left, int right) {
    int theirs;
    MPI_Recv(&theirs, 1, MPI_INT, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Send(&mine, 1, MPI_INT, right, 0, MPI_COMM_WORLD);
    return theirs;
}

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Barrier(MPI_COMM_WORLD);
    puts("all ranks are here");
    fflush(stdout);
    int left = (rank + size - 1) % size, right = (rank + 1) % size;
    int is_right = pass_on(rank, left, right) == left;
    MPI_Finalize();
    return !is_right;
}
