/* NFS shares a lock between hosts only on a regular file that is open for writing. The folder
 * itself is locked too, since programs of release 0.1 lock that, and it works where nothing can be
 * written. */
#include "train/folder_lock.h"

#include "support/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* Some file systems have no locks, which is no reason not to train. */
static bool is_held_by_another(int descriptor) {
    return descriptor >= 0 && flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

static bool is_still_named(int file, const char *path) {
    struct stat own, named;
    return fstat(file, &own) == 0 && stat(path, &named) == 0 && own.st_ino == named.st_ino;
}

bool lock_folder(struct folder_lock *lock, const char *folder, const char *activity,
                 struct error *error) {
    if (!make_folders(folder, error))
        return false;
    int whole = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC), file = -1;
    if (whole < 0)
        return fail_errno(error, "open the folder", folder);
    char *path = join_path(folder, ".ginc.lock");
    bool is_busy = is_held_by_another(whole);
    /* The last holder may remove the file between the opening and the locking. */
    for (int tries = 0; !is_busy && tries < 3 && (file < 0 || !is_still_named(file, path));
         tries++) {
        if (file >= 0)
            close(file);
        file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
        is_busy = is_held_by_another(file);
    }
    if (!is_busy) {
        *lock = (struct folder_lock){.path = path, .file = file, .folder = whole};
        return true;
    }
    if (file >= 0)
        close(file);
    close(whole);
    free(path);
    return fail(error, "another process is %s in '%s'", activity, folder);
}

void unlock_folder(struct folder_lock *lock) {
    if (!lock->path)
        return;
    if (lock->file >= 0) {
        unlink(lock->path);
        close(lock->file);
    }
    close(lock->folder);
    free(lock->path);
    lock->path = NULL;
}
