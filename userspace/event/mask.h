#include "event/redact.h"
