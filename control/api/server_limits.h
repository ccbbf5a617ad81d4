/* What clients can hold of the switch. Past a limit, the one that has been quiet longest goes. */
#pragma once

#define SERVER_MAX_CLIENTS 64
#define SERVER_MAX_UNREAD_BYTES (256 << 20) /* of all replies but the one just made */
