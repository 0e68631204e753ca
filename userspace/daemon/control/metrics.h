/* Prometheus metrics, in the text format, over just enough HTTP. */
#pragma once

/* Opens the port unless it is open. A failure is announced, and never stops the guarding. */
void metrics_keep_open(void);
/* Returns why the port cannot be opened, or an empty string. */
const char *metrics_trouble(void);
void metrics_close(void);
