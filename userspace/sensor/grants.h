#pragma once

#include "sensor/engine/sessions.h"
