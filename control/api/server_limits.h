/* Limits on the control socket's clients. Past either, the longest idle client is disconnected. */
#pragma once

#define SERVER_MAX_CLIENTS 64
#define SERVER_MAX_UNREAD_BYTES (256 << 20) /* of all replies but the one just made */
