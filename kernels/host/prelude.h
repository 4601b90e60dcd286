// Precompiled, and read before every file: parsing these headers would otherwise be half of the build.
#include "instructions/floats.h"
#include "loader/builder.h"
