/* T5's relative position bias. Short distances have a bucket each, and longer ones share buckets
 * that widen geometrically up to max_distance. Unless attention is causal, keys after the query
 * have the second half of the buckets. */
#include "nn/layer.h"
#include "support/portable_log.h"

#include <math.h>

/* Among the `count` of one direction. It rounds to float32 wherever transformers does, since that
 * decides some borders. */
static size_t bucket_of(size_t distance, size_t count, size_t max_distance) {
    size_t exact = count / 2;
    if (distance < exact)
        return distance;
    float ratio = (float)distance / (float)exact;
    float share = (float)-portable_log(1 / (double)ratio) /
                  (float)-portable_log((double)exact / (double)max_distance);
    size_t bucket = exact + (size_t)(share * (float)(count - exact));
    return bucket < count ? bucket : count - 1;
}

/* Row r is for a key that stands r - reach after its query. The reach is where the last bucket
 * starts, or else the longest distance that a row can have. */
static struct node *bucket_by_distance(struct context context, const struct attention_spec *spec) {
    struct graph *g = context.g;
    size_t count = spec->relative.buckets / (spec->is_causal ? 1 : 2),
           most = spec->relative.max_distance;
    size_t reach = 1;
    while (reach + 1 < context.max_length && bucket_of(reach, count, most) + 1 < count)
        reach++;
    struct node *rows = count_up(g, 2 * reach + 1, 1), *zero = constant(g, 0);
    struct node *back = subtract(g, constant(g, (double)reach), rows);
    struct node *distance = maximum(g, back, spec->is_causal ? zero : scale(g, back, -1));
    struct node *bucket = distance;
    for (size_t start = count / 2; start <= reach; start++) {
        size_t own = bucket_of(start, count, most);
        if (own == bucket_of(start - 1, count, most))
            continue;
        struct node *border = constant(g, (double)start);
        bucket = where_less(g, distance, border, bucket, constant(g, (double)own));
    }
    if (!spec->is_causal)
        bucket = where_less(g, back, zero, add(g, bucket, constant(g, (double)count)), bucket);
    return named(g, "buckets", to_index(g, bucket));
}

struct node *relative_bias(struct context context, const struct attention_spec *spec,
                           double factor) {
    struct graph *g = context.g;
    const struct relative_bias_spec *relative = &spec->relative;
    const char *name = arena_printf(g->arena, "%s to %zu times %a, causal %d", relative->path,
                                    relative->max_distance, factor, spec->is_causal);
    struct node *known = map_get(&g->tables, name);
    if (known)
        return known;
    context.path = relative->path;
    if (context.follows_t5x) {
        context.distribution = UNIFORM;
        context.init_stddev = sqrt(2 / (double)(spec->heads + relative->buckets));
    }
    struct node *table = matrix_weight(context, relative->buckets, spec->heads);
    struct node *bias = scale(g, gather(g, table, bucket_by_distance(context, spec)), factor);
    return *map_slot(&g->tables, name) = named(g, "position_bias", bias);
}
