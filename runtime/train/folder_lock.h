/* folder_lock.h: keeps a folder to one process. */
#pragma once

#include "support/error.h"

struct folder_lock {
    char *path; /* of the lock's file; null while nothing is held */
    int file, folder;
};

/* Makes the folder if need be. `activity` is what another holder would be doing. */
bool lock_folder(struct folder_lock *lock, const char *folder, const char *activity,
                 struct error *error);
/* Leaves no file behind. */
void unlock_folder(struct folder_lock *lock);
