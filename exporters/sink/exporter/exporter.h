/*
 * The exporter: the process that encodes events and sends them on. It runs as `nobody`, can create
 * or change no file by name, and gets the journal and each sink's files from the collector as
 * descriptors.
 */
#pragma once

/* The main() of a program whose first argument is EXPORTER_COMMAND. It returns only on failure. */
int exporter_main(void);
