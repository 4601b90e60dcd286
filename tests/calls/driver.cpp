// A libcuda whose every function is looked up in stand_in_gpu.py.
extern "C" {
void* (*look_up)(const char*);

int cuGetProcAddress_v2(const char* name, void** function, int, unsigned long long, int* status) {
  *function = look_up(name);
  if (status) *status = !*function;
  return 0;
}
}
