#include "lib/forecast/forecast.h"

#include <errno.h>

#include "lib/net/wire.h"

static int check_job(const char *job, struct error *error)
{
    size_t length = strnlen(job, FORECAST_JOB_BYTES);
    bool good = length && length < FORECAST_JOB_BYTES;

    for (size_t i = 0; i < length; i++)
        good = good && job[i] > ' ' && job[i] <= '~';
    return good ? 0
                : error_set(error, EINVAL,
                            "a job's name has 1 to %d printable ASCII characters, and no blank",
                            FORECAST_JOB_BYTES - 1);
}

int forecast_name_job(struct forecast *forecast, const char *job, struct error *error)
{
    if (check_job(job, error))
        return -EINVAL;
    memset(forecast->job, 0, sizeof(forecast->job));
    memcpy(forecast->job, job, strlen(job));
    return 0;
}

static int check_ends(const struct ip_address *from, const struct ip_address *to, uint32_t qp,
                      struct error *error)
{
    if (from->version != to->version)
        return error_set(error, EINVAL, "%s and %s are not of one IP version", ip_text(from).text,
                         ip_text(to).text);
    return qp > BTH_24_BITS ? error_set(error, EINVAL, "a QP number is at most 0xffffff") : 0;
}

int forecast_check(const struct forecast *forecast, struct error *error)
{
    if (check_job(forecast->job, error))
        return -EINVAL;
    if (forecast->kind == FORECAST_RANK && !forecast->id)
        return error_set(error, EINVAL, "a rank's id is not 0");
    if (forecast->kind != FORECAST_TRANSFER)
        return 0;
    if (!forecast->bytes || forecast->bytes > FORECAST_MAX_BYTES)
        return error_set(error, EINVAL, "a transfer has from 1 to 2^48 bytes");
    if (forecast->start > (int64_t)FORECAST_MAX_TIME ||
        forecast->start < -(int64_t)FORECAST_MAX_TIME || forecast->duration > FORECAST_MAX_TIME)
        return error_set(error, EINVAL, "a start or a duration is at most a day");
    if (forecast->priority >= PRIORITIES && forecast->priority != FORECAST_ANY_PRIORITY)
        return error_set(error, EINVAL, "a priority is from 0 to %d", PRIORITIES - 1);
    if (forecast->confidence > 100)
        return error_set(error, EINVAL, "confidence is at most 100%%");
    return check_ends(&forecast->source,
                      forecast->destination_rank ? &forecast->source : &forecast->destination,
                      forecast->qp, error);
}

int forecast_qp_check(const struct forecast_qp *qp, struct error *error)
{
    if (qp->dscp >= DSCP_VALUES && qp->dscp != FORECAST_ANY_DSCP)
        return error_set(error, EINVAL, "a DSCP is from 0 to %d", DSCP_VALUES - 1);
    return check_ends(&qp->local, &qp->peer, qp->local_qp | qp->peer_qp, error);
}
