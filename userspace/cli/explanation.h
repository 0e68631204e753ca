/* One question to `policy explain`, and its answer. */
#pragma once

#include "cli/policy_setting.h"
#include "policy/eval/evaluator.h"

struct explanation {
    const char *kind;   /* file, socket, connect, dns or operation */
    const char *access; /* as a verb */
    char *target;
    char *real; /* of a path that goes through a link */
    char *program;
    struct pk_question question;
    struct eval_result eval_result;
    struct strings notes;
};

void explanation_print(const struct explanation *explanation, const struct policy_setting *setting,
                       bool json);
