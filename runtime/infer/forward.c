#include "infer/session.h"
#include "strategies/strategy.h"

bool run_forward(struct session *session, const struct examples *examples, size_t first,
                 size_t count) {
    struct batch *batch = session->eval_batch;
    struct device *device = session->device;
    struct cluster *cluster = session->cluster;
    if (cluster)
        cluster->ops->gather_weights(cluster);
    for (size_t i = 0; i < count; i++)
        batch->chosen[i] = first + i;
    batch_fill(batch, examples, count, 0);
    size_t share = batch->microbatch_count / (cluster ? cluster->size : 1);
    const struct feed *own = batch->microbatches + (cluster ? cluster->rank * share : 0);
    for (size_t i = 0; i < share; i++)
        if (own[i].examples)
            run_entry(device, batch->entry, &own[i]);
    if (!ranks_agree(cluster, device->ops->finish(device, &session->error), &session->error))
        return false;
    if (cluster)
        cluster->ops->share_outputs(cluster, batch->entry, batch->microbatches);
    return batch_outputs_are_finite(batch) ||
           fail(&session->error, "the model's output is not finite");
}

struct task_evaluator begin_evaluation(const struct session *session) {
    const struct ginc_task *task = program_task(session->program);
    return (struct task_evaluator){
        .task = task, .tokenizer = session->maker.tokenizer, .state = task->kind->begin(task)};
}

bool evaluate_batch(struct session *session, const struct examples *examples, size_t first,
                    size_t count, struct task_evaluator *evaluator) {
    if (!run_forward(session, examples, first, count))
        return false;
    for (size_t i = 0; i < count; i++)
        evaluator->task->kind->observe(evaluator, example_at(examples, first + i),
                                       session->eval_batch, i);
    return true;
}
