/* The example of docs/forecast-wire.md, with <stdio.h> and a main() around it. */
#include <stdio.h>
#include <rocesw-forecast.h>     /* cc $(pkg-config --cflags --libs rocesw-forecast) */

int main(void)
{
    struct rocesw_transfer transfer = ROCESW_TRANSFER_INIT;
    struct rocesw_client *client;
    char why[200];

    if (rocesw_client_open(&client, "10.0.1.1, 10.0.2.1", "forecast.key", why, sizeof(why)))
        fprintf(stderr, "%s\n", why);
    transfer.id = 1;
    transfer.source = "10.0.1.2";
    transfer.destination = "10.0.2.2";
    transfer.bytes = 25000000;
    transfer.start_ns = 150000000;
    rocesw_announce(client, "shuffle", &transfer, 1);
    rocesw_client_close(client);
    return 0;
}
