#include "client/proxy.h"

#include "client/state.h"

struct link *proxy_link(struct client *client)
{
    return &client->link;
}

void proxy_adopt_settings(struct client *client, const struct remote_settings_message *settings)
{
    client->settings.max_lag = settings->max_lag;
    client->settings.flush_interval = settings->flush_interval;
    client->settings.wait_at_exit = settings->waits_at_exit;
}

char *proxy_take_words(struct client *client)
{
    return atomic_exchange(&client->words, NULL);
}

uint32_t proxy_flags(const struct client_file *file)
{
    return slot_flags(file);
}
