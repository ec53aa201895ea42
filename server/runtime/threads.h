/* Worker threads, for calls that block. disk.h is what the rest of the server uses. */
#pragma once

/* Calls `work` on a thread that has nothing else to do, made if need be, and then `done` from `loop_run`.
 * libuv's own pool will not serve: it has a fixed size, and a file system that hangs would fill it. */
void thread_run(void (*work)(void *arg), void (*done)(void *arg), void *arg);
