#include "lib/forecast/agent_socket.h"

#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define NAME "\0rocesw-agent"
#define NAME_LENGTH (offsetof(struct sockaddr_un, sun_path) + sizeof(NAME) - 1)
#define MOST_ANSWERS 256 /* in one call, so that questions do not hold up the agent */

static const struct sockaddr_un agent = {AF_UNIX, NAME};

/* With only the family in its name, the kernel chooses the rest. */
static int open_socket(socklen_t name_length)
{
    const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), on = 1;

    if (fd < 0 || (!setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &on, sizeof(on)) &&
                   !bind(fd, (const struct sockaddr *)&agent, name_length)))
        return fd;
    close(fd);
    return -1;
}

int agent_socket_listen(void)
{
    return open_socket(NAME_LENGTH);
}

int agent_socket_open(void)
{
    return open_socket(sizeof(sa_family_t));
}

void agent_socket_serve(int fd, const struct ip_address *(*find)(void *context, pid_t process),
                        void *context)
{
    for (unsigned n = 0; n < MOST_ANSWERS; n++) {
        _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred))];
        struct sockaddr_un asker;
        struct msghdr question = {&asker, sizeof(asker), .msg_control = control,
                                  .msg_controllen = sizeof(control)};
        struct ucred credentials;

        if (recvmsg(fd, &question, 0) < 0 || !CMSG_FIRSTHDR(&question))
            return;
        memcpy(&credentials, CMSG_DATA((struct cmsghdr *)control), sizeof(credentials));

        const struct ip_address *address = find(context, credentials.pid);
        if (address) {
            const struct address_text answer = ip_text(address);

            sendto(fd, answer.text, strlen(answer.text), 0, (struct sockaddr *)&asker,
                   question.msg_namelen);
        }
    }
}

void agent_socket_ask(int fd, struct ip_address *address)
{
    struct address_text answer = {0};
    struct ip_address parsed;
    struct error ignored;

    if (recv(fd, answer.text, sizeof(answer.text) - 1, 0) > 0 &&
        !ip_parse(answer.text, &parsed, &ignored))
        *address = parsed;
    sendto(fd, "", 0, MSG_NOSIGNAL, (const struct sockaddr *)&agent, NAME_LENGTH);
}
