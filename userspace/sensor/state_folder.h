#pragma once

#include "sensor/fanotify/marks.h"
