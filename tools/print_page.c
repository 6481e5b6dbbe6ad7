/* Prints one of the manual's generated pages: `print_page reference` or `print_page migrating`. */
#include "driver/migrating/migrating.h"
#include "library/describe.h"

int main(int argc, char **argv) {
    if (argc != 2 || !(equal(argv[1], "reference") || equal(argv[1], "migrating")))
        return 2;
    struct text page = {.arena = arena_create()};
    (equal(argv[1], "reference") ? print_reference_page : print_migration_page)(&page);
    int status = fputs(page.data, stdout) == EOF;
    arena_destroy(page.arena);
    return status;
}
