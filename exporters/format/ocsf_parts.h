/* Until exporters/sink includes ocsf.h alone. */
#include "exporters/format/ocsf.h"
