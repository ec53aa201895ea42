/* The network's bandwidth between ranks 0 and 1, in io-bench's format: `ping-pong ROUNDS`. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define MESSAGE_BYTES (4 << 20)
#define MESSAGES 64

int main(int argc, char **argv)
{
    static char message[MESSAGE_BYTES];
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 5;

    /* Round 0 warms up. */
    for (long round = 0; round <= rounds && rank < 2; round++) {
        double start = MPI_Wtime();
        for (int i = 0; i < MESSAGES; i++) {
            if (i % 2 == rank)
                MPI_Send(message, MESSAGE_BYTES, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD);
            else
                MPI_Recv(message, MESSAGE_BYTES, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
        if (round > 0 && rank == 0)
            printf("transfer %.6f %d\n", MPI_Wtime() - start, MESSAGES * MESSAGE_BYTES);
    }
    return MPI_Finalize();
}
