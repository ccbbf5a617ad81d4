#include "tools/cli/show_qps.h"

#include <errno.h>
#include <stdlib.h>

#include "lib/net/address.h"
#include "tools/cli/client.h"
#include "tools/cli/handlers.h"
#include "tools/common/json.h"

struct sortable {
    struct ip_address source, destination;
    uint64_t rest;
    json_t *row;
};

static int compare_rows(const void *a, const void *b)
{
    const struct sortable *x = a, *y = b;
    int order = ip_compare(&x->source, &y->source);

    if (!order)
        order = ip_compare(&x->destination, &y->destination);
    return order ? order : compare_u64(x->rest, y->rest);
}

int qps_sort(json_t *result)
{
    static const char *const numbers[] = {"qp", "vlan", "priority"};
    json_t *rows = json_object_get(result, "qps"), *row;
    struct sortable *each = calloc(json_array_size(rows) + 1, sizeof(*each));
    struct error ignored;
    size_t index;

    if (!each)
        return -ENOMEM;
    json_array_foreach (rows, index, row) {
        ip_parse(json_get_text(row, "source"), &each[index].source, &ignored);
        ip_parse(json_get_text(row, "destination"), &each[index].destination, &ignored);
        for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
            each[index].rest = each[index].rest << 16 |
                               (uint64_t)json_integer_value(json_object_get(row, numbers[i]));
        each[index].row = json_incref(row);
    }
    qsort(each, index, sizeof(*each), compare_rows);
    while (index--)
        json_array_set_new(rows, index, each[index].row);
    free(each);
    return 0;
}

static int show_qps_run(const struct invocation *invocation, const struct command_call *call,
                        struct error *error)
{
    json_t *result;
    int status = client_forward(invocation, &result, error);

    if (!status && qps_sort(result))
        status = error_no_memory(error);
    if (!status)
        status = client_print(&invocation->options, call->id, result, error);
    json_decref(result);
    return status;
}

CLI_HANDLER_REGISTER(COMMAND_SHOW_QPS, show_qps_run);
