/* What --profile shows: tables of time, a trace for Perfetto, and the graph of calls. */
#include "devices/hazards.h"
#include "kernels/kernel.h"
#include "train/commands.h"

#include <stdlib.h>
#include <string.h>

enum { ROWS_ON_SCREEN = 12 };

typedef ARRAY(struct timed_op) op_list;

static int slowest_first(const void *left, const void *right) {
    const struct timed_op *a = left, *b = right;
    return (a->seconds < b->seconds) - (a->seconds > b->seconds);
}

static op_list sum_up(const struct profile *profile, bool by_kernel) {
    op_list rows = {0};
    for (size_t i = 0; i < profile->ops.count; i++) {
        struct timed_op op = profile->ops.items[i];
        size_t j = by_kernel ? 0 : rows.count;
        while (j < rows.count && (strcmp(rows.items[j].kernel, op.kernel) != 0 ||
                                  strcmp(rows.items[j].phase, op.phase) != 0))
            j++;
        if (j == rows.count)
            APPEND(rows, (struct timed_op){.phase = op.phase,
                                           .kernel = op.kernel,
                                           .name = by_kernel ? "(all)" : op.name});
        rows.items[j].runs += op.runs;
        rows.items[j].seconds += op.seconds;
        rows.items[j].flops += op.flops;
    }
    if (rows.count)
        qsort(rows.items, rows.count, sizeof(struct timed_op), slowest_first);
    return rows;
}

static void print_table(FILE *out, const struct profile *profile, bool by_kernel, size_t most) {
    op_list rows = sum_up(profile, by_kernel);
    double total = 0;
    for (size_t i = 0; i < rows.count; i++)
        total += rows.items[i].seconds;
    fprintf(out, "%6s %10s %9s %8s  %-9s %-22s %s\n", "share", "ms", "runs", "GFLOP/s", "phase",
            "kernel", "result");
    for (size_t i = 0; i < rows.count && i < most; i++) {
        const struct timed_op *row = &rows.items[i];
        char speed[32] = "-";
        if (row->flops > 0)
            snprintf(speed, sizeof speed, "%.1f", row->flops / row->seconds / 1e9);
        fprintf(out, "%5.1f%% %10.2f %9zu %8s  %-9s %-22s %s\n", 100 * row->seconds / total,
                1e3 * row->seconds, row->runs, speed, row->phase, row->kernel, row->name);
    }
    fputc('\n', out);
    free(rows.items);
}

static void print_waits(FILE *out, const struct device *device, const struct ginc_entry *entry) {
    uint32_t *hazards = find_hazards(device->program, entry, changes_weights(device, entry));
    size_t waits = 0;
    for (size_t i = 0; i < entry->call_count; i++)
        waits += hazards[i] & 1;
    fprintf(out, "The %s has %zu calls, of which %zu must wait for the one before.\n", entry->name,
            entry->call_count, waits);
    free(hazards);
}

static void write_tables(FILE *out, const struct session *session) {
    print_table(out, &session->profile, true, SIZE_MAX);
    print_table(out, &session->profile, false, SIZE_MAX);
    print_waits(out, session->device, session->device->entries.gradient);
    print_waits(out, session->device, session->device->entries.update);
}

/* Chrome's trace format, in whole nanoseconds so that no two events overlap. */
static void write_trace(FILE *out, const struct session *session) {
    const struct profile *profile = &session->profile;
    fputs("{\"traceEvents\": [", out);
    for (size_t i = 0; i < profile->events.count; i++) {
        const struct trace_event *event = &profile->events.items[i];
        const struct timed_op *op = &profile->ops.items[event->op];
        long long begin = (long long)(1e9 * (event->began - profile->events.items[0].began));
        json_t *json =
            json_pack("{ss ss ss si si sf sf s{ss sf}}", "name", *op->name ? op->name : op->kernel,
                      "cat", op->phase, "ph", "X", "pid", 1, "tid", 1, "ts", (double)begin / 1e3,
                      "dur", (double)(long long)(1e9 * event->seconds) / 1e3, "args", "kernel",
                      op->kernel, "flops", event->flops);
        fputs(i ? ",\n" : "\n", out);
        json_dumpf(json, out, JSON_REAL_PRECISION(15));
        json_decref(json);
    }
    fputs("\n]}\n", out);
}

static void add_edge(FILE *out, size_t *writers, ginc_id id, size_t call) {
    if (id && writers[id] && writers[id] != call)
        fprintf(out, "  call%zu -> call%zu;\n", writers[id], call);
    else if (id && !writers[id])
        writers[id] = call;
}

/* A tensor's first call is the one that writes it. Tensors' names are ginc's own, and plain. */
static void write_graph(FILE *out, const struct session *session) {
    const struct ginc_program *program = session->program;
    const struct ginc_entry *gradient = session->device->entries.gradient;
    size_t *writers = allocate(program->tensor_count, sizeof *writers);
    fputs("digraph gradient {\n  node [shape=box];\n", out);
    for (size_t number = 1; number <= gradient->call_count; number++) {
        const struct ginc_call *call = &gradient->calls[number - 1];
        fprintf(out, "  call%zu [label=\"%s\\n%s\"];\n", number,
                program->tensors[call_result(call)].name, call->kernel->name);
        for (size_t i = 0; i < CALL_ARGUMENTS; i++) {
            ginc_id id = call_argument(call, i);
            if (program->tensors[id].place == GINC_SCRATCH)
                add_edge(out, writers, id, number);
        }
    }
    fputs("}\n", out);
    free(writers);
}

static bool write_file(struct session *session, const char *folder, const char *name,
                       void (*write)(FILE *, const struct session *)) {
    struct new_file file;
    if (!new_file_open(&file, folder, name, &session->error))
        return false;
    write(file.stream, session);
    return new_file_commit(&file, &session->error);
}

bool report_profile(struct session *session, const char *run) {
    if (!session->options.profiles)
        return true;
    print_table(stderr, &session->profile, true, ROWS_ON_SCREEN);
    print_table(stderr, &session->profile, false, ROWS_ON_SCREEN);
    if (!run)
        return true;
    char *folder = join_path(run, "profile");
    bool ok = make_folders(folder, &session->error) &&
              write_file(session, folder, "ops.txt", write_tables) &&
              write_file(session, folder, "trace.json", write_trace) &&
              write_file(session, folder, "graph.dot", write_graph);
    if (ok)
        say("the whole table, the trace and the graph are in %s", folder);
    free(folder);
    return ok;
}
