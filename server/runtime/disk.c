#include "server/runtime/disk.h"

#include "common/fatal.h"
#include "server/runtime/task.h"
#include "server/runtime/threads.h"

#define WORKERS_PER_LANE 24

/* The jobs of one lane. The struct exists only while there are any. */
struct lane_jobs {
    uint64_t lane;
    unsigned running;
    bool is_shut; /* The running job has the lane to itself. */
    struct disk_job *waiting;
    struct lane_jobs *next;
};

struct disks {
    struct lane_jobs *lanes;
};

struct disk_job {
    struct disks *disks;
    struct lane_jobs *lane;
    int (*work)(void *arg);
    void *arg;
    int fd;           /* The descriptor that `disk_close_later` closes. */
    bool is_detached; /* Nobody will wait for it. */
    bool is_alone;
    int result;
    char *why;
    struct event done;
    struct disk_job *prev, *next;
};

void disks_start(struct server *server)
{
    server->disks = NEW(struct disks);
}

static void do_work(void *arg)
{
    struct disk_job *job = arg;

    job->result = job->work(job->arg);
    if (job->result < 0)
        job->why = strdup(explanation(job->result));
}

static void after_work(void *arg);

static void start_jobs(struct lane_jobs *lane)
{
    for (struct disk_job *next; (next = lane->waiting) && !lane->is_shut &&
                                lane->running < (next->is_alone ? 1 : WORKERS_PER_LANE);) {
        DL_DELETE(lane->waiting, next);
        lane->running++;
        lane->is_shut = next->is_alone;
        thread_run(do_work, after_work, next);
    }
}

static void after_work(void *arg)
{
    struct disk_job *job = arg;
    struct lane_jobs *lane = job->lane;

    lane->running--;
    lane->is_shut = false;
    start_jobs(lane);
    if (lane->running == 0) {
        LL_DELETE(job->disks->lanes, lane);
        free(lane);
    }
    if (job->is_detached)
        free(job);
    else
        event_set(&job->done);
}

static struct disk_job *submit(struct server *server, uint64_t lane, struct disk_job *job)
{
    job->disks = server->disks;
    LL_SEARCH_SCALAR(job->disks->lanes, job->lane, lane, lane);
    if (!job->lane) {
        job->lane = NEW(struct lane_jobs);
        job->lane->lane = lane;
        LL_PREPEND(job->disks->lanes, job->lane);
    }
    DL_APPEND(job->lane->waiting, job);
    start_jobs(job->lane);
    return job;
}

struct disk_job *disk_begin(struct server *server, uint64_t lane, int (*work)(void *arg), void *arg)
{
    return submit(server, lane,
                  must_copy(&(struct disk_job){.work = work, .arg = arg}, sizeof(struct disk_job)));
}

int disk_end(struct disk_job *job)
{
    event_wait(&job->done);

    const int result = job->result;
    if (job->why)
        explain(result, "%s", job->why);
    free(job->why);
    free(job);
    return result;
}

int disk_run(struct server *server, uint64_t lane, int (*work)(void *arg), void *arg)
{
    return disk_end(disk_begin(server, lane, work, arg));
}

int disk_run_alone(struct server *server, uint64_t lane, int (*work)(void *arg), void *arg)
{
    const struct disk_job job = {.work = work, .arg = arg, .is_alone = true};

    return disk_end(submit(server, lane, must_copy(&job, sizeof job)));
}

static int close_file(void *fd)
{
    close(*(int *)fd);
    return 0;
}

void disk_close(struct server *server, uint64_t lane, int fd)
{
    disk_run(server, lane, close_file, &fd);
}

void disk_close_later(struct server *server, uint64_t lane, int fd)
{
    struct disk_job *job = NEW(struct disk_job);

    *job = (struct disk_job){.work = close_file, .arg = &job->fd, .fd = fd, .is_detached = true};
    submit(server, lane, job);
}
