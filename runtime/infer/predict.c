#include "infer/predict.h"

struct predictor predictor_create(struct session *session, size_t top_k) {
    session->maker.purpose = FOR_PREDICTION;
    struct predictor predictor = {.session = session, .evaluator = begin_evaluation(session)};
    predictor.evaluator.top_k = top_k;
    return predictor;
}

void predictor_destroy(struct predictor *predictor) {
    predictor->evaluator.task->kind->end(&predictor->evaluator, NULL);
    examples_free(&predictor->pending);
}

bool predictor_add(struct predictor *predictor, const struct row *row) {
    struct session *session = predictor->session;
    return add_row(&session->maker, row, &predictor->pending, &session->error);
}

json_t *predictor_run(struct predictor *predictor) {
    struct examples *pending = &predictor->pending;
    size_t total = pending->starts.count,
           size = predictor->session->program->settings.eval_batch_size;
    json_t *predictions = predictor->evaluator.predictions = json_array();
    bool ok = true;
    for (size_t first = 0; ok && first < total; first += size)
        ok = evaluate_batch(predictor->session, pending, first,
                            total - first < size ? total - first : size, &predictor->evaluator);
    predictor->evaluator.predictions = NULL;
    examples_clear(pending);
    if (ok)
        return predictions;
    json_decref(predictions);
    return NULL;
}
