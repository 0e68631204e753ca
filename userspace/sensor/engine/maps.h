/* An engine's maps: their sizes, their pins, and those that the collector maps into its memory. */
#pragma once

#include "sensor/sensor.h"

struct bpf_object;

/* A ring of this size holds the longest record. */
#define SMALLEST_RING_BYTES (32U << 10)

/* Before an object is loaded: sets the sizes, and has it use the maps pinned under `folder`. */
void maps_size(const struct sensor *sensor, struct bpf_object *object);
int maps_reuse(struct bpf_object *object, const char *folder, struct error *error);
int maps_pin(struct bpf_object *object, const char *folder, struct error *error);

/*
 * Gives the sensor the maps of a loaded object, or if that is null the ones pinned under `folder`.
 * In new maps it also stores the first settings.
 */
int maps_open(struct sensor *sensor, const struct bpf_object *object, const char *folder,
              struct error *error);
void maps_close(struct sensor *sensor);
