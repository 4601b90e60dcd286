// A libcuda.so.1 of the given VERSION, with a card for each of the CAPABILITIES. It runs no kernel.
#include <cstdio>
#include <cstring>

constexpr int kCapabilities[] = {CAPABILITIES};
constexpr int kCards = sizeof(kCapabilities) / sizeof(int);
constexpr int kIntegrated = 18, kMajor = 75, kMinor = 76;

extern "C" int cuInit(unsigned) { return 0; }
extern "C" int cuDriverGetVersion(int* version) { return *version = VERSION, 0; }

#if VERSION >= 12000
static int succeed() { return 0; }
static int count(int* cards) { return *cards = kCards, 0; }
static int get(int* device, int ordinal) { return *device = ordinal, 0; }
static int name(char* text, int size, int device) { return snprintf(text, size, "Card%d", kCapabilities[device]), 0; }
static int memory(size_t* free, size_t* total) { return *free = 1000, *total = 2000, 0; }
static int uuid_of_card(char* bytes, int) { return memset(bytes, 0x11, 16), 0; }
static int uuid_of_mig_part(char* bytes, int) { return memset(bytes, 0x22, 16), 0; }

static int attribute(int* value, int which, int device) {
  const int capability = kCapabilities[device];
  const bool is_gb10 = capability == 121;
  *value = which == kMajor ? capability / 10 : which == kMinor ? capability % 10 : which == kIntegrated ? is_gb10 : 1024;
  return 0;
}

extern "C" int cuGetProcAddress_v2(const char* symbol, void** function, int version, unsigned long, int*) {
  const struct {
    const char* symbol;
    void* function;
  } calls[] = {
      {"cuDriverGetVersion", (void*)cuDriverGetVersion},
      {"cuDeviceGetCount", (void*)count},
      {"cuDeviceGet", (void*)get},
      {"cuDeviceGetName", (void*)name},
      {"cuDeviceGetAttribute", (void*)attribute},
      {"cuMemGetInfo", (void*)memory},
      {"cuDeviceGetUuid", version >= 11040 ? (void*)uuid_of_mig_part : (void*)uuid_of_card},
  };
  *function = nullptr;
  if (version > VERSION) return 1;
  *function = (void*)succeed;
  for (const auto& call : calls)
    if (!strcmp(symbol, call.symbol)) *function = call.function;
  return 0;
}
#endif
