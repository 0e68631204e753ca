#pragma once

#include "exporters/sink/exporter/kafka_config.h"
