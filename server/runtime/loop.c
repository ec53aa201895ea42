#include "server/runtime/loop.h"

#include "common/fatal.h"

#include <math.h>
#include <uv.h>

struct callback {
    union {
        uv_timer_t timer;
        uv_signal_t signal;
    } handle;
    void (*fire)(void *arg);
    void *arg;
};

struct watch {
    uv_poll_t poll;
    void (*ready)(void *arg, unsigned readiness);
    void *arg;
};

static uv_loop_t *the_loop(void)
{
    return must_have(uv_default_loop());
}

void loop_run(bool may_sleep)
{
    uv_run(the_loop(), may_sleep ? UV_RUN_ONCE : UV_RUN_NOWAIT);
}

/* A handle is the first field of its struct. */
static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

static struct callback *callback_make(void (*fire)(void *arg), void *arg)
{
    return must_copy(&(struct callback){.fire = fire, .arg = arg}, sizeof(struct callback));
}

static void on_timer(uv_timer_t *timer)
{
    const struct callback *callback = (struct callback *)timer;

    callback->fire(callback->arg);
    uv_close((uv_handle_t *)timer, free_handle);
    /* libuv runs timers before it polls, and would go to sleep with a task ready. */
    uv_stop(the_loop());
}

void loop_after(double seconds, void (*fire)(void *arg), void *arg)
{
    uv_timer_t *timer = &callback_make(fire, arg)->handle.timer;

    uv_update_time(the_loop());
    must(uv_timer_init(the_loop(), timer));
    must(uv_timer_start(timer, on_timer, (uint64_t)ceil(fmax(seconds, 0) * 1000), 0));
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    const struct watch *watch = (struct watch *)poll;

    watch->ready(watch->arg, status < 0 ? READY_BROKEN
                                        : (events & UV_READABLE ? READY_TO_READ : 0) |
                                              (events & UV_WRITABLE ? READY_TO_WRITE : 0));
}

struct watch *loop_watch(int fd, void (*ready)(void *arg, unsigned readiness), void *arg)
{
    struct watch *watch = NEW(struct watch);

    *watch = (struct watch){.ready = ready, .arg = arg};
    must(uv_poll_init(the_loop(), &watch->poll, fd));
    loop_watch_writing(watch, false);
    return watch;
}

void loop_watch_writing(struct watch *watch, bool wanted)
{
    must(uv_poll_start(&watch->poll, UV_READABLE | (wanted ? UV_WRITABLE : 0), on_poll));
}

void loop_unwatch(struct watch *watch)
{
    uv_close((uv_handle_t *)&watch->poll, free_handle);
}

static void on_signal(uv_signal_t *signal, int number)
{
    const struct callback *callback = (struct callback *)signal;

    (void)number;
    callback->fire(callback->arg);
}

void loop_on_signal(int number, void (*fire)(void *arg), void *arg)
{
    uv_signal_t *signal = &callback_make(fire, arg)->handle.signal;

    must(uv_signal_init(the_loop(), signal));
    must(uv_signal_start(signal, on_signal, number));
}
