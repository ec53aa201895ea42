#include "preload/interpose.h"

/* The linker defines these. */
extern struct next_slot __start_univistor_next[] __attribute__((visibility("hidden")));
extern struct next_slot __stop_univistor_next[] __attribute__((visibility("hidden")));

bool next_slots_are_filled;

void next_look_up(struct next_slot *slot)
{
    const int saved = errno;

    slot->definition = dlsym(RTLD_NEXT, slot->function);
    if (!slot->definition)
        dlerror();
    slot->is_known = true;
    errno = saved;
}

/* `dlsym` may allocate, so the first call of a function must not be left to a signal handler. */
__attribute__((constructor)) static void fill_slots(void)
{
    for (struct next_slot *slot = __start_univistor_next; slot < __stop_univistor_next; slot++)
        next_definition(slot);
    next_slots_are_filled = true;
}
