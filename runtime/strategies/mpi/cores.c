/* How many threads a rank should start. */
#include "strategies/mpi/mpi_cluster.h"
#include "support/machine.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Unless told otherwise, mpirun binds each of one or two ranks to a single core, which suits a
 * program without threads. Such a rank takes back the cores of its launcher. */
static void undo_default_binding(void) {
    static const char *const requests[] = {"OMPI_MCA_hwloc_base_binding_policy",
                                           "OMPI_MCA_rmaps_base_mapping_policy",
                                           "OMPI_MCA_hwloc_base_cpu_list",
                                           "OMPI_MCA_hwloc_base_cpu_set",
                                           "OMPI_MCA_rmaps_base_cpus_per_rank",
                                           "OMPI_MCA_orte_rankfile",
                                           NULL};
    bool is_default = getenv("OMPI_MCA_orte_bound_at_launch");
    for (const char *const *request = requests; *request; request++)
        is_default &= !getenv(*request);
    cpu_set_t mask;
    if (is_default && machine_cores() == 1 && sched_getaffinity(getppid(), sizeof mask, &mask) == 0)
        sched_setaffinity(0, sizeof mask, &mask);
}

size_t share_of_cores(void) {
    undo_default_binding();
    MPI_Comm host;
    int count;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &count);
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
    return sharers && cores > sharers ? cores / sharers : 1;
}
