#include "daemon/core/account.h"

#include "base/cleanup.h"
#include "base/deadline.h"
#include "base/mem.h"
#include "base/table.h"
#include "base/thread.h"

struct account *account_of(uid_t uid, bool member)
{
    static struct table accounts;
    static struct account pool;
    uint64_t key = (uint64_t)member << 32 | uid;
    struct account *account = table_get(&accounts, key);

    if (!account) {
        account = xcalloc(1, sizeof(*account));
        account->pool = key ? &pool : NULL;
        table_put(&accounts, key, account);
    }
    return account;
}

void account_add_pending(struct account *account, int change)
{
    for (; account; account = account->pool)
        __atomic_add_fetch(&account->pending, (unsigned)change, __ATOMIC_ACQ_REL);
}

unsigned account_pending(const struct account *account)
{
    return __atomic_load_n(&account->pending, __ATOMIC_ACQUIRE);
}

bool account_take_request(struct account *account)
{
    const uint64_t cost_ms = 1000 / ACCOUNT_REQUESTS_PER_SECOND;
    uint64_t now = clock_ms();

    account->paid_until = MAX_OF(account->paid_until, now);
    if (account->pool && account->paid_until - now >= ACCOUNT_REQUEST_BURST * cost_ms)
        return false;
    account->paid_until += cost_ms;
    return true;
}

struct disposal {
    struct account *account;
    int fd;
};

static void *close_slowly(void *argument)
{
    AUTO_FREE struct disposal *disposal = argument;

    close(disposal->fd);
    account_add_pending(disposal->account, -1);
    return NULL;
}

/*
 * close() can block on a FUSE file, on a lingering socket, and on a connection that has one of
 * those in its queue. So a thread closes it, and counts as one of the user's connections
 * meanwhile.
 */
void account_dispose(struct account *account, int *fd)
{
    struct disposal *disposal;
    pthread_t thread;

    if (*fd < 0)
        return;
    disposal = xmemdup(&(struct disposal){account, take_fd(fd)}, sizeof(*disposal));
    account_add_pending(account, 1);
    if (thread_start(&thread, close_slowly, disposal) == 0)
        pthread_detach(thread);
    else
        close_slowly(disposal);
}
