// Each experiment here sweeps FORM over right and wrong versions of one kernel.
#pragma once

#define QUOTED(text) #text
#define TEXT_OF(macro) QUOTED(macro)

__host__ __device__ constexpr bool same_text(const char* a, const char* b) {
  return *a == *b && (!*a || same_text(a + 1, b + 1));
}

#define IS(name) same_text(TEXT_OF(FORM), #name)

constexpr unsigned kAllLanes = 0xffffffff;
