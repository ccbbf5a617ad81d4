/* The installed client library. */
#include "lib/forecast/rocesw-forecast.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <sodium.h>

#include "lib/forecast/datagram.h"
#include "lib/forecast/endpoint.h"
#include "lib/util.h"

#define MAX_SWITCHES 256
#define SEPARATORS ", \t\r\n"

struct rocesw_client {
    struct datagram_key key;
    _Atomic pid_t process; /* that `sender` was drawn for */
    _Atomic uint64_t sender;
    _Atomic uint64_t sequence;
    size_t count;
    /* A socket each, so that datagrams waiting for an absent switch's MAC hold up no other's. */
    struct target {
        int fd;
        union endpoint endpoint;
    } targets[MAX_SWITCHES];
};

static int add_switch(struct rocesw_client *client, const char *text, size_t length,
                      struct error *error)
{
    if (client->count == MAX_SWITCHES)
        return error_set(error, EINVAL, "there are more than %d switches", MAX_SWITCHES);

    struct target *target = &client->targets[client->count];
    if (endpoint_parse(text, length, &target->endpoint, error))
        return -EINVAL;
    target->fd =
        socket(target->endpoint.any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (target->fd < 0)
        return error_set(error, errno, "cannot make a socket: %s", strerror(errno));
    client->count++;
    return 0;
}

static int set_up(struct rocesw_client *client, const char *switches, const char *key_file,
                  struct error *error)
{
    for (const char *at = switches ? switches : ""; *(at += strspn(at, SEPARATORS));) {
        size_t length = strcspn(at, SEPARATORS);
        int result = add_switch(client, at, length, error);

        if (result)
            return result;
        at += length;
    }
    if (!client->count)
        return error_set(error, EINVAL, "no switch is named, here or in $ROCESW_SWITCHES");
    if (!key_file || !*key_file)
        return error_set(error, EINVAL, "no key file is named, here or in $ROCESW_KEY_FILE");
    return datagram_key_load(key_file, &client->key, error);
}

int rocesw_client_open(struct rocesw_client **client, const char *switches, const char *key_file,
                       char *why, size_t why_size)
{
    struct error error;

    *client = calloc(1, sizeof(**client));

    int result = *client ? set_up(*client, switches ? switches : secure_getenv("ROCESW_SWITCHES"),
                                  key_file ? key_file : secure_getenv("ROCESW_KEY_FILE"), &error)
                         : error_no_memory(&error);
    if (result) {
        snprintf(why, why_size, "%s", error.text);
        rocesw_client_close(*client);
        *client = NULL;
    }
    return result;
}

void rocesw_client_close(struct rocesw_client *client)
{
    if (!client)
        return;
    for (size_t i = 0; i < client->count; i++)
        close(client->targets[i].fd);
    sodium_memzero(&client->key, sizeof(client->key));
    free(client);
}

/* Datagrams being filled and sent, and the first failure among them. */
struct client_batch {
    struct rocesw_client *client;
    struct datagram datagram;
    int result;
};

static int flush(struct client_batch *batch)
{
    struct rocesw_client *client = batch->client;
    pid_t process = getpid();

    /* A forked child needs its own sender id, or it would repeat its parent's sequence numbers. */
    if (client->process != process) {
        uint64_t sender;

        randombytes_buf(&sender, sizeof(sender));
        client->sender = sender;
        client->process = process;
    }

    const struct datagram_header header = {client->sender, ++client->sequence, datagram_clock_ns()};
    size_t length = datagram_seal(&batch->datagram, &header, &client->key);
    for (const struct target *to = client->targets; to < client->targets + client->count; to++) {
        if (sendto(to->fd, batch->datagram.bytes, length, 0, &to->endpoint.any,
                   sizeof(to->endpoint)) < 0 &&
            !batch->result)
            batch->result = -errno;
    }
    batch->datagram = (struct datagram){0};
    return batch->result;
}

/* Copies an element of the caller's array, whose structs may be of an earlier or a later release.
 */
static bool copy_element(void *to, size_t size, size_t least, const void *array, size_t index)
{
    uint32_t stride;

    memcpy(&stride, array, sizeof(stride));
    if (stride >= least)
        memcpy(to, (const char *)array + index * stride, min_u64(size, stride));
    return stride >= least;
}

static bool read_address(const char *text, struct ip_address *address)
{
    struct error error;

    if (!text || ip_parse(text, address, &error))
        return false;
    if (address->version == 6) /* it may be IPv4 in the form of a GID */
        *address = datagram_address(address->bytes);
    return true;
}

static bool read_transfer(const struct rocesw_transfer *transfers, size_t index,
                          struct forecast *forecast)
{
    struct rocesw_transfer given = {0};
    struct error error;

    if (!copy_element(&given, sizeof(given), offsetof(struct rocesw_transfer, destination_rank),
                      transfers, index))
        return false;
    forecast->id = given.id;
    forecast->revision = given.revision;
    forecast->bytes = given.bytes;
    forecast->start = datagram_ticks(given.start_ns);
    forecast->duration = (tick_t)datagram_ticks((int64_t)given.duration_ns);
    forecast->qp = given.qp;
    forecast->destination_rank = given.destination ? 0 : given.destination_rank;
    forecast->priority = (uint8_t)given.priority;
    forecast->confidence = (uint8_t)given.confidence;
    return given.priority <= UINT8_MAX && given.confidence <= UINT8_MAX &&
           read_address(given.source, &forecast->source) &&
           (forecast->destination_rank ||
            read_address(given.destination, &forecast->destination)) &&
           !forecast_check(forecast, &error);
}

int rocesw_announce(struct rocesw_client *client, const char *job,
                    const struct rocesw_transfer *transfers, size_t count)
{
    struct forecast forecast = {.kind = FORECAST_TRANSFER};
    struct client_batch batch = {.client = client};
    struct error error;

    if (!client || !count)
        return 0;
    if (!job || !transfers || forecast_name_job(&forecast, job, &error))
        return -EINVAL;
    for (size_t i = 0; i < count; i++)
        if (!read_transfer(transfers, i, &forecast))
            return -EINVAL;
    for (size_t i = 0; i < count; i++) {
        read_transfer(transfers, i, &forecast);
        while (!datagram_add(&batch.datagram, &forecast))
            flush(&batch);
    }
    return flush(&batch);
}

static int send_one(struct rocesw_client *client, const char *job, struct forecast *forecast)
{
    struct client_batch batch = {.client = client};
    struct error error;

    if (!client)
        return 0;
    if (!job || forecast_name_job(forecast, job, &error))
        return -EINVAL;
    datagram_add(&batch.datagram, forecast);
    return flush(&batch);
}

int rocesw_withdraw(struct rocesw_client *client, const char *job, uint64_t id, uint32_t revision)
{
    return send_one(client, job,
                    &(struct forecast){.kind = FORECAST_WITHDRAW, .id = id, .revision = revision});
}

int rocesw_withdraw_job(struct rocesw_client *client, const char *job)
{
    return send_one(client, job, &(struct forecast){.kind = FORECAST_WITHDRAW_JOB});
}

int rocesw_announce_rank(struct rocesw_client *client, const char *job, uint64_t id,
                         const char *address)
{
    struct forecast rank = {.kind = FORECAST_RANK, .id = id};

    if (client && (!id || !read_address(address, &rank.source)))
        return -EINVAL;
    return send_one(client, job, &rank);
}

static bool read_qp(const struct rocesw_qp *qps, size_t index, struct forecast_qp *qp)
{
    struct rocesw_qp given;
    struct error error;

    if (!qps || !copy_element(&given, sizeof(given), sizeof(given), qps, index))
        return false;
    qp->local_qp = given.local_qp;
    qp->peer_qp = given.peer_qp;
    qp->dscp = (uint8_t)given.dscp;
    qp->closed = given.flags & ROCESW_QP_CLOSED;
    return given.dscp <= UINT8_MAX && read_address(given.local, &qp->local) &&
           read_address(given.peer, &qp->peer) && !forecast_qp_check(qp, &error);
}

int rocesw_announce_qps(struct rocesw_client *client, const struct rocesw_qp *qps, size_t count)
{
    struct client_batch batch = {.client = client};
    struct forecast_qp qp;

    if (!client)
        return 0;
    for (size_t i = 0; i < count; i++)
        if (!read_qp(qps, i, &qp))
            return -EINVAL;
    for (size_t i = 0; i < count; i++) {
        read_qp(qps, i, &qp);
        while (!datagram_add_qp(&batch.datagram, &qp))
            flush(&batch);
    }
    return flush(&batch);
}
