#include "support/control_groups.h"
#include "support/files.h"
#include "unit.h"

#include <ftw.h>
#include <math.h>
#include <stdlib.h>

enum { MOST_FILES = 6 };

struct host {
    const char *name, *groups;
    double cores, bytes;
    struct {
        const char *folder, *name, *text;
    } files[MOST_FILES];
};

static const struct host hosts[] = {
    {"no control groups", NULL, INFINITY, INFINITY},
    {"version 2, unlimited",
     "0::/user\n",
     INFINITY,
     INFINITY,
     {{"user", "cpu.max", "max 100000\n"}, {"user", "memory.max", "max\n"}}},
    {"version 2, in a container",
     "0::/\n",
     1.5,
     4096,
     {{".", "cpu.max", "150000 100000\n"}, {".", "memory.max", "4096\n"}}},
    {"version 2, under a tighter parent",
     "1:name=systemd:/other\n0::/jobs/mine\n",
     2,
     100,
     {{"jobs", "cpu.max", "100000 50000\n"},
      {"jobs/mine", "cpu.max", "800000 100000\n"},
      {"jobs/mine", "memory.max", "100\n"},
      {"other", "cpu.max", "1000 100000\n"}}},
    {"version 1, in a container",
     "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n",
     3,
     8192,
     {{"cpu", "cpu.cfs_quota_us", "300000\n"},
      {"cpu", "cpu.cfs_period_us", "100000\n"},
      {"memory", "memory.limit_in_bytes", "8192\n"}}},
    {"version 1, in a scheduler's job",
     "5:cpuset:/\n4:memory:/slurm/job_7/step_0\n3:cpuacct,cpu:/slurm/job_7\n0::/\n",
     4,
     512,
     {{"cpu", "cpu.cfs_quota_us", "-1\n"},
      {"cpu", "cpu.cfs_period_us", "100000\n"},
      {"cpu/slurm/job_7", "cpu.cfs_quota_us", "200000\n"},
      {"cpu/slurm/job_7", "cpu.cfs_period_us", "50000\n"},
      {"memory", "memory.limit_in_bytes", "9223372036854771712\n"},
      {"memory/slurm/job_7", "memory.limit_in_bytes", "512\n"}}},
};

static void put_file(char *folder, const char *name, const char *text) {
    struct error error;
    CHECK(make_folders(folder, &error) && write_text_file(folder, name, text, &error), "%s",
          error.text);
    free(folder);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

TEST(the_tightest_limit_on_the_way_up_holds) {
    for (const struct host *host = hosts; host < hosts + sizeof hosts / sizeof *hosts; host++) {
        char root[] = "control_groups.XXXXXX";
        assert_non_null(mkdtemp(root));
        if (host->groups)
            put_file(join_path(root, "proc/self"), "cgroup", host->groups);
        for (size_t i = 0; i < MOST_FILES && host->files[i].name; i++)
            put_file(format_string("%s/sys/fs/cgroup/%s", root, host->files[i].folder),
                     host->files[i].name, host->files[i].text);
        double cores = core_quota(root), bytes = memory_quota(root);
        nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
        CHECK(cores == host->cores && bytes == host->bytes, "%s: %g cores and %g bytes", host->name,
              cores, bytes);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_tightest_limit_on_the_way_up_holds)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
