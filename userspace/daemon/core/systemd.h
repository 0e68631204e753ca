/* sd_notify(3). Outside a service it does nothing. */
#pragma once

void systemd_open(void);
void systemd_notify(const char *state);
