/* The ranks add up their errors after a step, in which only rank 1 had any. */
#include <mpi.h>
#include <stdio.h>

static int count_errors(int mine) {
    int total;
    MPI_Allreduce(&mine, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return total;
}

static int finish_step(int errors) {
    if (errors)
        errors = count_errors(errors);
    MPI_Barrier(MPI_COMM_WORLD);
    return errors;
}

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Barrier(MPI_COMM_WORLD);
    puts("all ranks are here");
    fflush(stdout);
    int is_right = finish_step(rank == 1) == 1;
    MPI_Finalize();
    return !is_right;
}
