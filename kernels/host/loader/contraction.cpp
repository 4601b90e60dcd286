// ptxas fuses a multiplication into the additions that use it, unless one of them names its rounding.
#include "builder.h"

namespace ptx {

void fuse_multiplications(FunctionBuilder&) {}

}  // namespace ptx
