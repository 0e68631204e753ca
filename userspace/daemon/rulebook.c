#include "daemon/rulebook.h"

#include "ipc/policy_message.h"

struct rulebook *rulebook_share(struct rulebook *book)
{
    book->users++;
    return book;
}

void rulebook_drop(struct rulebook **book)
{
    if (*book)
        take_ptr(*book)->users--;
}

struct rulebook *rulebook_of(struct collector *collector, struct policy *policy)
{
    struct rulebook *book = xcalloc(1, sizeof(*book));

    message_begin(&book->sources, MESSAGE_SAVED_POLICY);
    message_put_policy(&book->sources, policy);
    for (struct rulebook *known = collector->rulebooks; known; known = known->next) {
        if (text_equal(message_view(&known->sources).body, message_view(&book->sources).body)) {
            policy_free(policy);
            buf_free(&book->sources);
            free(book);
            return rulebook_share(known);
        }
    }
    book->policy = policy;
    book->next = collector->rulebooks;
    collector->rulebooks = book;
    return rulebook_share(book);
}

static struct rulebook *known_profile(const struct collector *collector, const char *name)
{
    for (struct rulebook *book = collector->rulebooks; book && name; book = book->next) {
        if (!book->policy->sources.count && strcmp(book->policy->name, name) == 0)
            return rulebook_share(book);
    }
    return NULL;
}

int rulebook_from_message(struct collector *collector, const struct message *message,
                          struct rulebook **out, struct error *error)
{
    struct policy *policy = NULL;
    int r;

    *out = known_profile(collector, message_string(message, TAG_PROFILE));
    if (*out)
        return 0;
    r = message_load_policy(message, &policy, error);
    if (r == 0)
        *out = rulebook_of(collector, policy);
    return r;
}

struct rulebook *rulebook_from_profile(struct collector *collector, const char *name)
{
    struct rulebook *book = known_profile(collector, name);
    struct policy *policy = NULL;
    struct error ignored;

    if (!book && name && policy_load_profile(name, &policy, &ignored) == 0)
        book = rulebook_of(collector, policy);
    return book;
}

int rulebook_check(const struct collector *collector, const struct rulebook *book,
                   struct error *error)
{
    if (sensor_info(collector->sensor)->engine != ENGINE_COMPAT)
        return 0;
    return policy_check_compat(book->policy, error);
}

void rulebooks_sweep(struct collector *collector, bool all)
{
    for (struct rulebook **at = &collector->rulebooks, *book; (book = *at);) {
        /* The shipped profiles are few, and stay. */
        if (!all && (book->users || !book->policy->sources.count)) {
            at = &book->next;
            continue;
        }
        *at = book->next;
        policy_free(book->policy);
        buf_free(&book->sources);
        free(book);
    }
}
