/* Prints docs/reference.md. */
#include "library/describe.h"

int main(void) {
    struct text page = {.arena = arena_create()};
    print_reference_page(&page);
    int status = fputs(page.data, stdout) == EOF;
    arena_destroy(page.arena);
    return status;
}
