#include "tools/lab/traffic/cdf.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tools/lab/traffic/array.h"
#include "tools/lab/traffic/tokens.h"
#include "tools/lab/traffic/traffic.h"

/* The last cumulative value may be a little off, from a script's rounding. */
#define END_TOLERANCE 1e-6

static int read_point(const struct tokens *tokens, const struct cdf_point *before,
                      struct cdf_point *point, struct error *error)
{
    if (tokens_expect(tokens, 2, "BYTES CUMULATIVE", error) ||
        tokens_real(tokens, 0, "the size", &point->bytes, error) ||
        tokens_real(tokens, 1, "the cumulative value", &point->share, error))
        return -EINVAL;
    if (point->bytes > (double)TRAFFIC_MAX_BYTES)
        return tokens_refuse(tokens, error, "the size '%s' is more than 1TiB", tokens->words[0]);
    if (point->bytes < before->bytes)
        return tokens_refuse(tokens, error, "the size falls from %.15g to %s", before->bytes,
                             tokens->words[0]);
    if (point->share < before->share)
        return tokens_refuse(tokens, error, "the cumulative value falls from %.15g to %s",
                             before->share, tokens->words[1]);
    return 0;
}

static bool is_heading(const struct tokens *tokens)
{
    for (size_t i = 0; i < tokens->count; i++) {
        if (strchr("0123456789.+-", tokens->words[i][0]))
            return false;
    }
    return true;
}

static int check_heading(const struct tokens *tokens, struct error *error)
{
    static const char *const units[] = {"kb",   "mb",   "gb",  "kib",    "mib", "gib",
                                        "kilo", "mega", "bit", "packet", "pkt"};

    for (size_t i = 0; i < tokens->count * ARRAY_SIZE(units); i++) {
        const char *word = tokens->words[i / ARRAY_SIZE(units)];
        const char *unit = strcasestr(word, units[i % ARRAY_SIZE(units)]);

        /* Not the mb of "number", but that of "size_mb" and "sizeMB". */
        if (unit && (unit == word || !isalpha((unsigned char)unit[-1]) ||
                     (islower((unsigned char)unit[-1]) && isupper((unsigned char)*unit))))
            return tokens_refuse(tokens, error, "the heading says '%.60s': give sizes in bytes",
                                 word);
    }
    return 0;
}

/* As tokens_next, past any title and the columns' headings. */
static int find_first_point(struct tokens *tokens, struct error *error)
{
    int result;

    while ((result = tokens_next(tokens, error)) > 0 && is_heading(tokens)) {
        if (check_heading(tokens, error))
            return -EINVAL;
    }
    return result;
}

static int read_points(struct cdf *cdf, struct tokens *tokens, struct error *error)
{
    struct cdf_point last = {0};
    const char *largest = "";
    int result = find_first_point(tokens, error);

    for (; result > 0; result = tokens_next(tokens, error)) {
        struct cdf_point point = {0};

        if (cdf->count == CDF_MAX_POINTS)
            return tokens_refuse(tokens, error, "there are more than %d points", CDF_MAX_POINTS);
        if (read_point(tokens, &last, &point, error))
            return -EINVAL;
        if (!array_make_room(&cdf->points, cdf->count, sizeof(point)))
            return error_no_memory(error);
        cdf->points[cdf->count++] = last = point;
        largest = tokens->words[0];
    }
    return result ? result : tokens_check_size(tokens, largest, error);
}

static int scale_to_one(struct cdf *cdf, const struct tokens *tokens, struct error *error)
{
    if (!cdf->count)
        return tokens_refuse(tokens, error, "the file has no point: expected BYTES CUMULATIVE");

    double end = cdf->points[cdf->count - 1].share;
    if (fabs(end - 1) > END_TOLERANCE && fabs(end / 100 - 1) > END_TOLERANCE)
        return tokens_refuse(tokens, error, "the last cumulative value is %.15g, not 1 or 100",
                             end);
    for (size_t i = 0; i < cdf->count; i++)
        cdf->points[i].share /= end;
    if (cdf_mean_bytes(cdf) < 1)
        return tokens_refuse(tokens, error, "the mean size is less than a byte");
    return 0;
}

int cdf_load(struct cdf *cdf, const char *path, struct error *error)
{
    struct tokens tokens;
    int result = tokens_open(&tokens, path, error);

    *cdf = (struct cdf){0};
    tokens.form = TOKENS_BLANKS_OR_CSV;
    if (!result)
        result = read_points(cdf, &tokens, error);
    if (!result)
        result = scale_to_one(cdf, &tokens, error);
    tokens_close(&tokens);
    return result;
}

void cdf_free(struct cdf *cdf)
{
    free(cdf->points);
    *cdf = (struct cdf){0};
}

/*
 * The start of the segment that ends at a point. The first point's share all has that point's size.
 */
static struct cdf_point point_before(const struct cdf *cdf, size_t index)
{
    return index ? cdf->points[index - 1] : (struct cdf_point){cdf->points[0].bytes, 0};
}

double cdf_mean_bytes(const struct cdf *cdf)
{
    double mean = 0;

    for (size_t i = 0; i < cdf->count; i++) {
        struct cdf_point from = point_before(cdf, i);

        mean += (cdf->points[i].share - from.share) * (cdf->points[i].bytes + from.bytes) / 2;
    }
    return mean;
}

uint64_t cdf_bytes_at(const struct cdf *cdf, double share)
{
    size_t low = 0;

    for (size_t high = cdf->count - 1; low < high;) {
        size_t middle = (low + high) / 2;

        if (cdf->points[middle].share > share)
            high = middle;
        else
            low = middle + 1;
    }

    struct cdf_point from = point_before(cdf, low);
    struct cdf_point to = cdf->points[low];
    double along = (share - from.share) / (to.share - from.share);
    return max_u64(1, (uint64_t)llround(from.bytes + along * (to.bytes - from.bytes)));
}
