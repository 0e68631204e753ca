#pragma once

#include "policy/compile/zones.h"
#include "policy/policy.h"
