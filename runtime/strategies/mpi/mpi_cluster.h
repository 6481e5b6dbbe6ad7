/* mpi_cluster.h: the cluster strategies' own state, shared by their files. A failed MPI call ends
 * the whole job, as MPI has it by default, so no status is checked here. */
#pragma once

#include "strategies/strategy.h"
#include "support/memory.h"

#include <mpi.h>

/* Microbatches that are a whole branch of the tree of sums, and that one rank has. A rank has one
 * such branch if it has one microbatch, or if the ranks are a power of two. */
struct branch {
    size_t first, count;
    size_t rank, slot;
};

/* Gradients that lie side by side, and travel together. Each rank adds up one stretch of them. */
struct pack {
    ginc_id tensor;                   /* it is `skipped` floats past the start of this gradient */
    size_t skipped, size;             /* in floats; a row list's size is its largest */
    const struct ginc_weight *weight; /* if it is all of one gradient, and is cut at whole rows */
    size_t ready;                     /* the gradient's calls that must have run */

    /* While it travels. */
    int *starts, *counts; /* by rank: the stretches */
    int *exchanges;       /* the arguments of each round of sending */
    float *received;      /* this rank's stretch of each branch */
    MPI_Request *requests;
};

struct mpi_cluster {
    struct cluster cluster;
    const struct ginc_program *program;
    struct device *device;
    void (*exchange)(struct mpi_cluster *mpi, const struct feed *own);
    MPI_Comm results; /* a second communicator, since sums are not sent in order with the packs */

    ARRAY(struct branch) branches; /* of all ranks, in order */
    size_t rounds;                 /* the most that one rank has */
    ARRAY(struct pack) packs;      /* in the order in which they get ready */
    bool *is_pause;                /* by count of calls: a gradient has just been finished */

    struct feed without_outputs; /* the last microbatch's, for all but its last calls */
    struct feed *reweighted;     /* for sums_rank_means: this rank's microbatches, */
    float **loss_weights;        /* and their weights, by loss; null for one that is not trained */
    bool is_whole;               /* no update has come since `gather_weights` */
};

static inline struct mpi_cluster *as_mpi(struct cluster *cluster) {
    return (struct mpi_cluster *)cluster;
}

/* cores.c */
/* Sets the cluster's `cores` and `host_rank`. */
void share_host(struct cluster *cluster);

/* packs.c */
void plan_branches(struct mpi_cluster *mpi);
bool plan_packs(struct mpi_cluster *mpi, struct error *error);
void free_packs(struct mpi_cluster *mpi);
/* Sets where each rank's rows of a weight start, and their counts, in floats. With a feed, they are
 * places in its list of rows. */
void cut_at_owners(const struct mpi_cluster *mpi, const struct ginc_tensor *tensor,
                   const struct feed *feed, int *starts, int *counts);

/* exchange.c */
void exchange_gradient(struct mpi_cluster *mpi, const struct feed *own);

/* shards.c */
/* Fetches from their owners the weights that a step on this feed reads. */
void fetch_weights(struct mpi_cluster *mpi, const struct feed *feed);
void mpi_gather_weights(struct cluster *cluster);
bool mpi_gather_state(struct cluster *cluster, ginc_id id, float *whole, struct error *error);
void mpi_scatter_state(struct cluster *cluster, ginc_id id, const float *whole);
