/* ranks.h: a job of several processes. Rank 0 runs a command as a lone process would, so it alone
 * touches the run's folder, reads the clock and decides. Wherever it needs the others, it tells
 * them what to do next. In a lone process, all of this does nothing. */
#pragma once

#include "train/evaluate.h"
#include "train/step.h"

/* Before any command. `is_shared` says whether that one can use several ranks. */
bool join_ranks(struct session *session, bool is_shared);
/* After it. Returns rank 0's status. */
int leave_ranks(struct session *session, int status);
bool is_follower(const struct session *session);

/* All ranks call it once they have their device and data, or have failed to. `examples` is null
 * unless they are to train. False if any has failed, or if their data differ. */
bool check_ranks_ready(struct session *session, bool ok, const struct examples *examples,
                       const struct eval_sets *sets);
/* What the other ranks do then, until rank 0 leaves. `trainer` is null unless they are to train. */
bool follow_rank_0(struct session *session, struct trainer *trainer);

/* Rank 0 calls these two just before it takes a step or runs a batch itself. */
void announce_step(struct session *session, size_t updates_done);
void announce_forward(struct session *session, const struct examples *examples, size_t first,
                      size_t count);
/* Gives the others rank 0's weights. */
void send_weights(struct session *session);
/* Brings the weights up to date, wherever they are owned. */
void complete_weights(struct session *session);
/* These move one tensor of the optimizer's state into, or out of, `whole`. Only with a cluster. */
bool gather_state(struct session *session, ginc_id id, float *whole);
void send_state(struct session *session, ginc_id id, const float *whole);
