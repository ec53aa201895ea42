#include "bridge/connections.h"

#include "bridge/requests.h"
#include "client/proxy.h"
#include "common/clock.h"
#include "common/fatal.h"
#include "protocol/sealed.h"

#include <poll.h>
#include <sys/mman.h>

/* The connections are checked at this interval while there are any. When strangers fill their quota, it is
 * also the time that each has to prove the secret. */
#define ROUND_SECONDS 0.25
#define CROWD_PAUSE 0.002
#define STACK_BYTES MIB

struct connection {
    int socket;
    const struct settings *settings;
    const unsigned char *secret;
    double accepted_at;

    /* These fields are protected by the table's lock. */
    bool is_stranger;
    bool is_awaited; /* The guest waits for a reply. */
    bool is_stranded;
    struct guest *guest;
    struct connection *prev, *next;

    /* These fields belong to the connection's thread. The buffers cost memory only as far as they are
     * used. */
    struct held_error deferred; /* The error of a write that asked for no reply. */
    struct sealed stream;
    struct remote_request request;
    _Alignas(8) char body[MAX_REQUEST_BYTES + 1];
    char room[REMOTE_READ_BYTES];
};

static struct {
    pthread_mutex_t lock;
    struct connection *all; /* Oldest first. */
    unsigned strangers;
    unsigned known;
} table = {.lock = PTHREAD_MUTEX_INITIALIZER};

static int send_reply(struct connection *connection, const struct wire_header *asked, int status,
                      struct response response)
{
    if (status < 0) {
        response.tail = explanation(status);
        response.tail_length = strlen(response.tail);
        response.size = 0;
    }
    struct wire_header header =
        wire_header_make(asked->type, asked->tag, response.size + response.tail_length);
    header.is_reply = true;
    header.status = status;
    int error = sealed_put(&connection->stream, &header, sizeof header);
    error = error ? error : sealed_put(&connection->stream, &response.fields, response.size);
    error = error ? error : sealed_put(&connection->stream, response.tail, response.tail_length);
    return error ? error : sealed_flush(&connection->stream);
}

static void set_awaited(struct connection *connection, bool is_awaited)
{
    pthread_mutex_lock(&table.lock);
    connection->is_awaited = is_awaited;
    pthread_mutex_unlock(&table.lock);
}

/* A request that is malformed or too large gets an error as its answer, and then the connection ends. */
static int receive_request(struct connection *connection, struct wire_header *header)
{
    int error = sealed_read(&connection->stream, header, sizeof *header);

    if (error == -EBADMSG)
        *header = wire_header_make(MESSAGE_hello, 1, 0);
    error = error ? error : wire_check_request(header, FROM_REMOTE);
    error = error ? error : sealed_read(&connection->stream, connection->body, header->length);
    if (!error) {
        connection->body[header->length] = '\0';
        error = remote_request_parse(header, connection->body, connection->room, &connection->request);
    }
    if (!error && (header->type == MESSAGE_hello) != !connection->guest)
        error = -EBADMSG;
    if (error == -EBADMSG || error == -EPROTO || error == -EMSGSIZE)
        send_reply(connection, header,
                   explain(error, error == -EMSGSIZE ? "a request to a bridge may have 1 MiB at most"
                                                     : "the cache's bridge has had a message that was "
                                                       "altered, or that it does not understand"),
                   (struct response){0});
    return error;
}

static int admit(struct connection *connection, const struct wire_header *header)
{
    struct guest *guest = NULL;

    pthread_mutex_lock(&table.lock);
    table.strangers--;
    connection->is_stranger = false;
    const bool has_room = ++table.known <= MOST_CONNECTIONS;
    pthread_mutex_unlock(&table.lock);
    const int error = has_room ? guest_enter(connection->settings, connection->request.fields, &guest)
                               : explain(-EUSERS,
                                         "the cache's bridge takes %d connections at most. Use fewer remote "
                                         "processes, or more servers",
                                         MOST_CONNECTIONS);
    if (error) {
        send_reply(connection, header, error, (struct response){0});
        return error;
    }
    pthread_mutex_lock(&table.lock);
    connection->guest = guest;
    pthread_mutex_unlock(&table.lock);
    struct link *link = proxy_link(guest_client(guest));
    char *end = mempcpy(connection->room, &link->server, sizeof link->server);
    end = mempcpy(end, connection->settings, sizeof(struct settings));
    return send_reply(
        connection, header, 0,
        (struct response){.tail = connection->room, .tail_length = (size_t)(end - connection->room)});
}

static bool is_about_open_file(const struct wire_header *header)
{
    return header->type == MESSAGE_remote_write || header->type == MESSAGE_remote_read ||
           header->type == MESSAGE_remote_file;
}

static int answer(struct connection *connection, const struct wire_header *header)
{
    const bool is_write = header->type == MESSAGE_remote_write;
    struct response response = {0};

    set_awaited(connection, header->tag != 0 || is_write);
    const int status =
        is_write && connection->deferred.error
            ? error_restore(&connection->deferred)
            : request_carry_out(connection->guest, &connection->request, header->tag != 0, &response);
    /* The guest takes the end of the connection for the end of the stop, and then goes on with the disk. */
    if (status < 0 && is_about_open_file(header) && !client_is_live(guest_client(connection->guest))) {
        set_awaited(connection, false);
        link_await_end(proxy_link(guest_client(connection->guest)));
        free(response.owned);
        return status;
    }
    if (is_write && status && !header->tag)
        error_hold(&connection->deferred, status);
    else if (is_write)
        connection->deferred.error = 0;
    const int error = header->tag ? send_reply(connection, header, status, response) : 0;
    set_awaited(connection, false);
    free(response.owned);
    return error;
}

static void end_connection(struct connection *connection)
{
    pthread_mutex_lock(&table.lock);
    DL_DELETE(table.all, connection);
    *(connection->is_stranger ? &table.strangers : &table.known) -= 1;
    pthread_mutex_unlock(&table.lock);
    if (connection->is_stranded)
        guest_unstrand(connection->guest);
    if (connection->guest)
        guest_leave(connection->guest);
    close(connection->socket);
    munmap(connection, sizeof *connection);
}

static void *converse(void *arg)
{
    struct connection *connection = arg;
    struct wire_header header;
    int error = sealed_begin(&connection->stream, connection->socket, connection->secret, true);

    sealed_watch(&connection->stream, connection->settings->peer_timeout);
    while (!error && receive_request(connection, &header) == 0)
        error = connection->guest ? answer(connection, &header) : admit(connection, &header);
    end_connection(connection);
    return NULL;
}

static void welcome(int socket, const struct settings *settings, const unsigned char *secret)
{
    struct connection *connection =
        mmap(NULL, sizeof *connection, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_attr_t attributes;
    pthread_t thread;

    if (connection == MAP_FAILED) {
        close(socket);
        return;
    }
    connection->socket = socket;
    connection->settings = settings;
    connection->secret = secret;
    connection->accepted_at = seconds_now();
    connection->is_stranger = true;
    pthread_mutex_lock(&table.lock);
    DL_APPEND(table.all, connection);
    table.strangers++;
    pthread_mutex_unlock(&table.lock);
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    if (pthread_create(&thread, &attributes, converse, connection) != 0)
        end_connection(connection);
    pthread_attr_destroy(&attributes);
}

static bool has_hung_up(int socket)
{
    return poll(&(struct pollfd){.fd = socket, .events = POLLRDHUP}, 1, 0) > 0;
}

/* Sends slow strangers away, and notices guests that have gone while they waited. The caller holds the
 * table's lock. */
static void make_round(bool is_crowded)
{
    const double too_old = seconds_now() - (is_crowded ? ROUND_SECONDS : STRANGER_SECONDS);

    for (struct connection *connection = table.all; connection; connection = connection->next) {
        if (connection->is_stranger && connection->accepted_at < too_old)
            shutdown(connection->socket, SHUT_RDWR);
        if (connection->is_awaited && !connection->is_stranded && has_hung_up(connection->socket)) {
            connection->is_stranded = true;
            guest_strand(connection->guest);
        }
    }
}

void connections_serve(int listener, const struct settings *settings,
                       const unsigned char secret[SECRET_BYTES])
{
    for (double round_at = 0;;) {
        pthread_mutex_lock(&table.lock);
        const bool is_crowded = table.strangers >= MOST_STRANGERS;
        const bool is_idle = !table.all;
        if (is_crowded || seconds_now() > round_at + ROUND_SECONDS) {
            make_round(is_crowded);
            round_at = seconds_now();
        }
        pthread_mutex_unlock(&table.lock);
        if (!is_crowded && poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1,
                                is_idle ? -1 : (int)(ROUND_SECONDS * 1000)) <= 0)
            continue;
        const int socket = is_crowded ? -1 : accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        if (socket >= 0)
            welcome(socket, settings, secret);
        else
            sleep_seconds(CROWD_PAUSE);
    }
}

void connections_await_replies(void)
{
    const double deadline = seconds_now() + 1;

    for (bool is_awaited = true; is_awaited && seconds_now() < deadline; sleep_seconds(CROWD_PAUSE)) {
        is_awaited = false;
        pthread_mutex_lock(&table.lock);
        for (const struct connection *connection = table.all; connection; connection = connection->next)
            is_awaited |= connection->is_awaited;
        pthread_mutex_unlock(&table.lock);
    }
}
