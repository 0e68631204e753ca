/* Who may have a new session, under which policies, and what they are told of that. */
#pragma once

#include "daemon/sessions/request.h"
#include "sensor/labels/finds.h"

int admit_caller(const struct request *request);
/* Checks the caller's quota, and chooses the draft's policies. Returns an enum pk_record_level. */
int admit_draft(struct request *request);
/* For gVisor or a virtual machine: audits where the caller may choose that, and chose no mode. */
void admit_sandbox(struct session *session, const char *runtime, struct guard_report *report);
/* Adds notes on the engine and on the policies that the caller did not ask for. */
void admit_tell(struct request *request, const struct session *session);
