#include "journal/reader.h"
