/* http.h: one request, with no redirect followed, so that the caller decides who gets a token. */
#pragma once

#include "support/map.h"

#include <stdbool.h>
#include <stdio.h>

struct http_request {
    const char *url;
    const char *token; /* may be null */
    FILE *body;        /* null for a HEAD request; only a 200's or a 206's body is written */
    size_t from;       /* how many bytes `body` has already; a 200 replaces them */
    const char *title; /* for the progress line */
};

struct http_reply {
    long status;         /* 0 if the transfer failed */
    const char *failure; /* why */
    bool is_unreachable; /* as opposed to broken off */
    const char *redirect;
    struct map headers; /* by lower-case name */
};

struct http_reply http_send(struct arena *arena, struct http_request request);
/* Whether the scheme, host and port are the same. */
bool is_same_origin(const char *a, const char *b);
