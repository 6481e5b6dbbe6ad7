#include "train/ranks.h"

#include "strategies/strategy.h"
#include "support/hashes.h"
#include "support/machine.h"
#include "support/signals.h"
#include "train/manifest.h"

#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct order {
    enum { STEP, FORWARD, SEND_WEIGHTS, COMPLETE_WEIGHTS, GATHER_STATE, SEND_STATE, LEAVE } kind;
    size_t number; /* of the step, the evaluation set or the tensor */
    size_t first, count;
};

bool is_follower(const struct session *session) {
    return session->cluster && session->cluster->rank > 0;
}

/* Frees `text`. */
static bool check_same_as_rank_0(struct session *session, char *text, const char *complaint) {
    struct digest own = sha256_of_bytes(text, strlen(text)), first = own;
    free(text);
    session->cluster->ops->broadcast(&first, sizeof first, 0);
    return ranks_agree(session->cluster,
                       !strcmp(own.text, first.text) || fail(&session->error, "%s", complaint),
                       &session->error);
}

/* What all ranks must have in common. The --march level is left out, since it changes no result. */
static char *describe_program(const struct session *session) {
    const struct ginc_program *program = session->program;
    const struct ginc_entry *gradient = find_entry_points(program).gradient;
    return format_string("%s %s %d %zu %zu %s %s %s", session->options.command,
                         program->ginc_version, program->settings.check_every_result,
                         gradient ? gradient->call_count : 0, program->gradient_bytes,
                         program->config, program->model_config, program->tokenizer.json);
}

static size_t launched_count(const char *variable) {
    const char *value = getenv(variable);
    return value ? strtoul(value, NULL, 10) : 0;
}

/* Ranks exchange each output of a whole batch in one message. */
static bool check_output_sizes(struct session *session) {
    const struct ginc_program *program = session->program;
    for (size_t e = 0; e < program->entry_count; e++) {
        const struct ginc_entry *entry = &program->entries[e];
        for (size_t i = 0; i < entry->write_count; i++) {
            const struct ginc_port *port = &program->outputs[entry->writes[i].output];
            size_t rows = program->settings.num_microbatches * entry->regions[port->dim].max_rows;
            if (rows * port->cols > INT_MAX)
                return fail(&session->error, "'%s' is past MPI's limit of 2^31 elements",
                            port->name);
        }
    }
    return true;
}

static bool check_launch(struct session *session, size_t launched, bool is_shared) {
    size_t ranks = session->cluster->size, parts = session->program->settings.num_microbatches;
    if (ranks < launched)
        return fail(&session->error,
                    "%zu processes were started, but MPI joins only %zu; use Open MPI's mpirun, or "
                    "srun --mpi=pmix",
                    launched, ranks);
    if (!is_shared)
        return fail(&session->error, "only train, verify and eval, without --watch, use several "
                                     "ranks; run this in one process");
    size_t gpus = session->program->settings.num_gpus;
    if (gpus > 1 && parts % (ranks * gpus))
        return fail(&session->error,
                    "%zu ranks of %zu GPUs do not divide train.num_microbatches, which is %zu",
                    ranks, gpus, parts);
    if (parts % ranks)
        return fail(&session->error, "%zu ranks do not divide train.num_microbatches, which is %zu",
                    ranks, parts);
    return check_output_sizes(session);
}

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

bool join_ranks(struct session *session, bool is_shared) {
    const struct ginc_program *program = session->program;
    size_t by_mpirun =
        launched_count(getenv("OMPI_COMM_WORLD_SIZE") ? "OMPI_COMM_WORLD_SIZE" : "PMI_SIZE");
    size_t launched = by_mpirun ? by_mpirun : launched_count("SLURM_STEP_NUM_TASKS");
    undo_default_binding();
    if (by_mpirun == 1 && !session->options.has_threads)
        session->options.threads = machine_cores();
    if (launched <= 1)
        return true;
    if (!program->strategy->join) {
        fail(&session->error,
             "this is one of %zu processes, but the program has no cluster strategy; compile it "
             "with train.strategy = @MultiWorker()",
             launched);
        if (!by_mpirun) /* srun may be starting a different experiment in each task */
            say("warning: %s", session->error.text);
        return !by_mpirun;
    }
    struct cluster *cluster = session->cluster = program->strategy->join(program);
    session->options.threads =
        session->options.has_threads ? session->options.threads : cluster->cores;
    if (!check_same_as_rank_0(session, describe_program(session),
                              "its program or command is not that of rank 0") ||
        !ranks_agree(cluster, check_launch(session, launched, is_shared), &session->error))
        return false;
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    size_t gpus = program->settings.num_gpus;
    say("rank %zu of %zu: %zu %s on %s", cluster->rank, cluster->size,
        gpus ? gpus : session->options.threads, gpus ? "of the GPUs" : "threads of the CPU", host);
    if (is_follower(session))
        silence_messages();
    return true;
}

bool check_ranks_ready(struct session *session, bool ok, const struct examples *examples,
                       const struct eval_sets *sets) {
    struct cluster *cluster = session->cluster;
    if (!cluster)
        return ok;
    char *hashes = ok ? list_data_hashes(session, examples, sets) : NULL;
    ok = hashes && (!examples || cluster->ops->attach(cluster, session->device, &session->error));
    if (!ranks_agree(cluster, ok, &session->error) || !ok) {
        free(hashes);
        return false;
    }
    ok = check_same_as_rank_0(session, hashes, "its data files are not those of rank 0");
    session->shared_sets = ok ? sets : NULL;
    return ok;
}

static void announce(struct session *session, struct order order) {
    if (session->shared_sets && !is_follower(session))
        session->cluster->ops->broadcast(&order, sizeof order, 0);
}

void announce_step(struct session *session, size_t updates_done) {
    announce(session, (struct order){STEP, updates_done});
}

void announce_forward(struct session *session, const struct examples *examples, size_t first,
                      size_t count) {
    if (session->cluster)
        announce(session,
                 (struct order){.kind = FORWARD,
                                .number = (size_t)(examples - session->shared_sets->examples),
                                .first = first,
                                .count = count});
}

void send_weights(struct session *session) {
    announce(session, (struct order){SEND_WEIGHTS});
    for (size_t i = 0; session->cluster && i < session->program->weight_count; i++)
        broadcast_tensor(session->cluster, session->device, session->program->weights[i].value);
}

void complete_weights(struct session *session) {
    announce(session, (struct order){COMPLETE_WEIGHTS});
    if (session->cluster)
        session->cluster->ops->gather_weights(session->cluster);
}

bool gather_state(struct session *session, ginc_id id, float *whole) {
    announce(session, (struct order){GATHER_STATE, id});
    return session->cluster->ops->gather_state(session->cluster, id, whole, &session->error);
}

void send_state(struct session *session, ginc_id id, const float *whole) {
    announce(session, (struct order){SEND_STATE, id});
    session->cluster->ops->scatter_state(session->cluster, id, whole);
}

/* Errors are ignored here: rank 0 gets the same ones, and reports them. */
static void run_order(struct session *session, struct trainer *trainer, struct order order) {
    switch (order.kind) {
    case STEP:
        take_step(trainer, order.number, &session->error);
        break;
    case FORWARD:
        run_forward(session, &session->shared_sets->examples[order.number], order.first,
                    order.count);
        break;
    case SEND_WEIGHTS:
        send_weights(session);
        break;
    case COMPLETE_WEIGHTS:
        complete_weights(session);
        break;
    case GATHER_STATE:
        gather_state(session, (ginc_id)order.number, NULL);
        break;
    case SEND_STATE:
        send_state(session, (ginc_id)order.number, NULL);
        break;
    case LEAVE:
        break;
    }
}

bool follow_rank_0(struct session *session, struct trainer *trainer) {
    if (trainer)
        catch_stop_signals();
    session->options.profiles = false;
    session->device->profile = NULL;
    struct order order;
    do {
        session->cluster->ops->broadcast(&order, sizeof order, 0);
        run_order(session, trainer, order);
    } while (order.kind != LEAVE);
    return true;
}

int leave_ranks(struct session *session, int status) {
    if (!session->cluster)
        return status;
    announce(session, (struct order){LEAVE});
    session->cluster->ops->broadcast(&status, sizeof status, 0);
    session->cluster->ops->leave(session->cluster);
    return status;
}
