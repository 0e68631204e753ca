#pragma once

#define DEFAULT_STATE "/var/lib/picket"
