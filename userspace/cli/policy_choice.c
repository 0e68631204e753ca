#include "cli/policy_choice.h"

#include "ipc/policy_message.h"

int policy_choice_put(struct buf *request, const struct policy_choice *choice, struct error *error)
{
    CLEANUP(policy_free_p) struct policy *policy = NULL;
    int r;

    if (choice->policy && choice->profile)
        return error_set(error, EINVAL, "give --policy or --profile, not both");
    r = choice->policy ? policy_load_file(choice->policy, &policy, error)
                       : policy_load_profile(choice->profile ?: "default", &policy, error);
    if (r < 0)
        return r;
    message_put_policy(request, policy);
    message_put_number(request, TAG_IMPLIED, !choice->policy && !choice->profile);
    message_put_number(request, TAG_MODE, mode_from_name(choice->mode));
    message_put_string(request, TAG_RECORD, choice->record);
    return 0;
}
