#include "convoy/pt2/archive.h"
