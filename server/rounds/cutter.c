#include "server/rounds/cutter.h"

#include "common/clock.h"
#include "common/fatal.h"
#include "common/file_key.h"
#include "flush/rests.h"
#include "server/rounds/keeping.h"
#include "server/runtime/calls.h"
#include "server/runtime/task.h"

#define SLICE_SECONDS 0.05   /* A cutter that sleeps notices this soon that it was stirred. */
#define MOST_PAUSE 1.0       /* The longest pause between looks at a program that does not rest. */
#define RESTLESS_SECONDS 30  /* After this long, writes to an open file no longer put a cut off. */
#define OVERDUE_SECONDS 0.1  /* A cut is overdue after the length of four rests and this. */
#define FORGETS_PROGRESS 3.0 /* Surveys further apart than this say nothing of a stall. */

struct cutter {
    struct server *server;
    uint64_t system;
    struct cutter *next;

    struct rests rests;
    double stirred_at;
    double look_at; /* When to try for a cut next; 0 if there is no reason to. */
    double pause;   /* The pause before the next look, if this one finds the program busy. */
    bool is_attending;

    struct mutex cutting;
    uint64_t cut; /* Rounds are numbered from 1. */
    bool is_running;
    bool takes_last_cut;     /* It is set at the stop, once all files have arrived. */
    double due_since;        /* When a cut was first wanted and possible, but for the program; or 0. */
    double long_open_before; /* A rewrite that began before this has outlived a step, and holds no cut up. */
    struct waiters idle;

    struct mutex surveying;
    struct survey survey;
    double surveyed_at;
    double progressed_at;
};

static int cutter_of(const struct server *server, uint64_t system)
{
    return file_key_home(&(struct file_key){.system = system}, server->count);
}

static struct cutter *find(struct server *server, uint64_t system)
{
    struct cutter *cutter;

    LL_SEARCH_SCALAR(server->cutters, cutter, system, system);
    if (cutter)
        return cutter;
    cutter = NEW(struct cutter);
    *cutter = (struct cutter){.server = server, .system = system, .surveyed_at = -INFINITY};
    LL_PREPEND(server->cutters, cutter);
    return cutter;
}

static struct survey ask_homes(const struct cutter *cutter, bool holds, double hurry_from)
{
    struct server *server = cutter->server;
    struct packet **replies = peer_call_all(server, TO_PEER(survey, cutter->system, hurry_from, holds));
    struct survey all = *(const struct survey *)replies[0]->body;

    for (int rank = 1; rank < server->count; rank++)
        all = survey_merge(all, (const struct survey *)replies[rank]->body);
    replies_free(server, replies);
    return all;
}

/* Returns the flags of all the homes' answers together. */
static uint64_t step_round(const struct cutter *cutter, enum round_step step)
{
    struct server *server = cutter->server;
    struct packet **replies = peer_call_all(server, TO_PEER(round, cutter->system, cutter->cut, step));
    uint64_t any = 0;

    for (int rank = 0; rank < server->count; rank++)
        any |= *(const uint64_t *)replies[rank]->body;
    replies_free(server, replies);
    return any;
}

static void attend(void *arg);

static void look_after(struct cutter *cutter, double seconds)
{
    cutter->look_at = seconds_now() + seconds;
    task_start_once(&cutter->is_attending, attend, cutter);
}

/* Recovery must know that the round has landed before the last one's files go. */
static void conduct_round(void *arg)
{
    struct cutter *cutter = arg;

    if (step_round(cutter, ROUND_CUT)) {
        step_round(cutter, ROUND_FAILED);
    } else {
        step_round(cutter, ROUND_LANDED);
        if (step_round(cutter, ROUND_ASKED))
            keeping_note_landed(cutter->server, cutter->system, cutter->cut);
        step_round(cutter, ROUND_NOTED);
    }
    cutter->is_running = false;
    look_after(cutter, 0);
}

/* A checkpoint of manual files counts only once the user has flushed it. */
static bool allows_cut(const struct cutter *cutter, const struct survey *survey)
{
    return survey->is_changed && survey->since_kill >= survey->since_close &&
           seconds_now() - survey->since_rewrite <= cutter->long_open_before &&
           (survey->has_successor || !survey->has_manual);
}

/* How much longer the program has to keep still. After an open, it does so only if it does not write. */
static double rest_left(const struct cutter *cutter, const struct survey *survey)
{
    const double now = seconds_now();
    const double threshold = rests_threshold(&cutter->rests, now);
    const bool counts_writes =
        survey->since_begin < survey->since_end && now - cutter->due_since < RESTLESS_SECONDS;
    const double quiet = fmin(survey->since_begin, counts_writes ? survey->since_write : survey->since_end);

    if (survey->is_busy && !cutter->server->is_stopping)
        return threshold;
    return survey->has_applications ? threshold - fmin(quiet, survey->since_end) : 0;
}

/* The survey holds retirements back until the cut. Otherwise one home could cut before a checkpoint is
 * closed, and another after its predecessor is deleted. */
static void try_cut(struct cutter *cutter, bool needs_rest)
{
    if (cutter->due_since == 0)
        cutter->due_since = seconds_now();
    const struct survey survey = ask_homes(cutter, true, INFINITY);
    const double left = needs_rest || survey.is_busy ? rest_left(cutter, &survey) : 0;

    if (allows_cut(cutter, &survey) && left <= 0) {
        cutter->cut++;
        cutter->is_running = true;
        cutter->due_since = 0;
        task_start(conduct_round, cutter);
        return;
    }
    step_round(cutter, ROUND_NO_CUT);
    if (!survey.is_changed)
        cutter->due_since = 0;
    if (allows_cut(cutter, &survey) && cutter->look_at == 0) {
        look_after(cutter, fmax(left, cutter->pause));
        cutter->pause = fmin(1.5 * cutter->pause + 0.001, MOST_PAUSE);
    }
}

/* A program that has ended with nothing in the place of the files that it deleted does not want them. */
static void end_needless_round(const struct cutter *cutter)
{
    const struct survey survey = ask_homes(cutter, false, INFINITY);

    if (cutter->is_running && !survey.has_applications && !survey.has_successor)
        step_round(cutter, ROUND_FORGIVEN);
}

static void attend(void *arg)
{
    struct cutter *cutter = arg;

    while (cutter->look_at > 0) {
        const double left = cutter->server->is_stopping ? 0 : cutter->look_at - seconds_now();

        if (left > 1e-3) {
            task_sleep(fmin(left, SLICE_SECONDS));
            continue;
        }
        cutter->look_at = 0;
        mutex_lock(&cutter->cutting);
        if (cutter->is_running)
            end_needless_round(cutter);
        else if (!cutter->server->is_stopping || cutter->takes_last_cut)
            try_cut(cutter, true);
        mutex_unlock(&cutter->cutting);
    }
    cutter->is_attending = false;
    task_wake_all(&cutter->idle);
}

void cutter_stir(struct server *server, uint64_t system, enum stir stir)
{
    if (!server->is_stopping)
        peer_post(server, cutter_of(server, system), TO_PEER(stir, system, stir));
}

int on_stir(struct request *request, const struct stir_message *message)
{
    struct cutter *cutter = find(request->server, message->system);
    const double now = seconds_now();

    if (request->server->is_stopping)
        return 0;
    if (message->stir == STIR_QUIET) {
        look_after(cutter, 0);
        return 0;
    }
    if (message->stir == STIR_BEGIN && cutter->stirred_at > 0)
        rests_note_pause(&cutter->rests, now - cutter->stirred_at, now);
    if (cutter->due_since == 0 && !cutter->is_running && message->stir == STIR_END)
        cutter->due_since = now;
    cutter->stirred_at = now;
    cutter->pause = 0;
    look_after(cutter, rests_threshold(&cutter->rests, now));
    return 0;
}

void cutter_warn(struct server *server, uint64_t system, double age)
{
    peer_call(server, cutter_of(server, system), TO_PEER(retiring, system, age), NULL);
}

int on_retiring(struct request *request, const struct retiring_message *message)
{
    struct cutter *cutter = find(request->server, message->system);

    mutex_lock(&cutter->cutting);
    const double now = seconds_now();
    if (!cutter->is_running && !request->server->is_stopping && cutter->due_since > 0 &&
        now - cutter->due_since > 4 * rests_threshold(&cutter->rests, now) + OVERDUE_SECONDS) {
        cutter->long_open_before = fmax(cutter->long_open_before, now - message->age);
        try_cut(cutter, false);
    }
    mutex_unlock(&cutter->cutting);
    return 0;
}

struct survey cutter_survey(struct server *server, uint64_t system, double staleness, double hurry_from)
{
    struct survey survey;

    must(peer_ask(server, cutter_of(server, system), TO_PEER(ask_survey, system, staleness, hurry_from),
                  &survey, sizeof survey));
    return survey;
}

/* Those who ask while a survey is under way share the next one. */
int on_ask_survey(struct request *request, const struct ask_survey_message *message)
{
    struct cutter *cutter = find(request->server, message->system);
    const double oldest = seconds_now() - message->staleness;

    mutex_lock(&cutter->surveying);
    if (cutter->surveyed_at <= oldest) {
        const double began = seconds_now();
        const struct survey survey = ask_homes(cutter, false, message->hurry_from);

        if (survey.progress != cutter->survey.progress || !survey.is_flushing ||
            began - cutter->surveyed_at > FORGETS_PROGRESS)
            cutter->progressed_at = began;
        cutter->survey = survey;
        cutter->survey.stalled_for = began - cutter->progressed_at;
        cutter->surveyed_at = began;
    }
    reply_with(request, &cutter->survey, sizeof cutter->survey);
    mutex_unlock(&cutter->surveying);
    return 0;
}

int on_end_rounds(struct request *request, const struct end_rounds_message *message)
{
    for (struct cutter *cutter = request->server->cutters; cutter; cutter = cutter->next) {
        cutter->takes_last_cut = message->cuts && request->server->settings.keep_previous;
        look_after(cutter, 0);
        while (cutter->is_attending || cutter->is_running)
            task_wait(&cutter->idle);
    }
    return 0;
}
