/* A rank's share of its host. */
#include "strategies/mpi/mpi_cluster.h"
#include "support/machine.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

void share_host(struct cluster *cluster) {
    MPI_Comm host;
    int count, rank;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &count);
    MPI_Comm_rank(host, &rank);
    cpu_set_t own, *masks = allocate((size_t)count, sizeof own);
    if (sched_getaffinity(0, sizeof own, &own) != 0)
        memset(&own, 0xFF, sizeof own);
    MPI_Allgather(&own, sizeof own, MPI_BYTE, masks, sizeof own, MPI_BYTE, host);
    MPI_Comm_free(&host);
    size_t sharers = 0;
    for (int i = 0; i < count; i++) {
        CPU_AND(&masks[i], &masks[i], &own);
        sharers += CPU_COUNT(&masks[i]) > 0;
    }
    free(masks);
    size_t cores = machine_cores();
    cluster->host_rank = (size_t)rank;
    cluster->cores = sharers && cores > sharers ? cores / sharers : 1;
}
