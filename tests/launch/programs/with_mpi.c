/* Uses MPI beside GASNet: with_mpi mpi-first|gasnet-first|gasnet-starts-mpi finalize|leave */
#include "job.h"

#include <mpi.h>

int main(int argc, char **argv) {
  int is_initialized, mpi_rank, sum;
  if (!strcmp(argv[1], "mpi-first")) MPI_Init(&argc, &argv);
  join(&argc, &argv);
  MPI_Initialized(&is_initialized);
  REQUIRE(is_initialized || strcmp(argv[1], "gasnet-starts-mpi"));
  if (!is_initialized) MPI_Init(&argc, &argv);
  attach();
  pass_round(100);

  MPI_Comm_rank(MPI_COMM_WORLD, &mpi_rank);
  MPI_Allreduce(&mpi_rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  REQUIRE(mpi_rank == (int)rank && sum == (int)(size * (size - 1) / 2));
  pass_round(200);
  introduce();
  if (!strcmp(argv[2], "finalize")) MPI_Finalize();
  gasnet_exit(0);
}
