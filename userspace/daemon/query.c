/* A user's request to read the record of their own sessions. */
#include "daemon/request.h"

int request_query(struct request *request)
{
    return error_set(request->error, EPERM, "only root can read the journal");
}
