#include "daemon/core/collector.h"

struct collector collector = {.lock = -1};
