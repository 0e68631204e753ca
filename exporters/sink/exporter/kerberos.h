/*
 * librdkafka would log in to Kerberos by running kinit, which the exporter may not do. The Kerberos
 * library can instead get and renew tickets itself, from a keytab that the environment names.
 */
#pragma once

#include "base/error.h"

/* Sets the environment up. Call it before any thread starts. */
int kerberos_prepare(struct error *error);
/* Asks the collector for the sink's keytab, and makes that the one of the whole process. */
int kerberos_load_keytab(int channel, struct error *error);
