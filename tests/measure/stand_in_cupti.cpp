// The parts of CUPTI that need a GPU. It is built on NVIDIA's headers, so it holds our structs to theirs.
#include <cupti.h>
#include <cupti_pcsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>

#include <cstring>
#include <map>
#include <set>
#include <utility>
#include <vector>

namespace {

constexpr int kPasses = 3;
std::set<std::string> names;
std::set<int> traced_kinds;
std::vector<CUpti_ActivityKernel9> records;
CUpti_BuffersCallbackRequestFunc lend;
CUpti_BuffersCallbackCompleteFunc give_back;
uint64_t now = 1000;
uint32_t calls;
bool has_subscriber;

CUptiResult refusal;
std::map<std::string, double> metrics;
CUpti_ProfilerRange range_mode;
bool is_counting, is_in_range, is_sampling;
int passes;
std::vector<double> ranges;  // the kernels that each one saw in the latest pass
std::vector<const char*> sampled;

}  // namespace

extern "C" {

void refuse(int status) { refusal = CUptiResult(status); }
void set_metric(const char* name, double of_one_kernel) { metrics[name] = of_one_kernel; }

void run(int kind, const char* name, uint64_t duration, uint64_t gap, bool is_in_graph) {
  name = names.insert(name).first->c_str();
  const uint64_t start = now + gap, end = now = start + duration;
  CUpti_ActivityKernel9 record = {};
  if (kind == CUPTI_ACTIVITY_KIND_MEMSET) {
    auto& fill = reinterpret_cast<CUpti_ActivityMemset4&>(record);
    fill.kind = CUpti_ActivityKind(kind), fill.start = start, fill.end = end, fill.correlationId = ++calls;
  } else {
    record.kind = CUpti_ActivityKind(kind), record.start = start, record.end = end, record.correlationId = ++calls;
    record.name = name, record.graphNodeId = is_in_graph;
    if (is_counting && range_mode == CUPTI_AutoRange && !is_in_graph) ranges.push_back(1);
    if (is_in_range) ++ranges.back();
    if (is_sampling) sampled.push_back(name);
  }
  if (traced_kinds.count(kind)) records.insert(records.begin(), record);  // CUPTI promises no order
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle*, CUpti_CallbackFunc, void*) {
  return std::exchange(has_subscriber, true) ? CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED : CUPTI_SUCCESS;
}
CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle) { return has_subscriber = false, CUPTI_SUCCESS; }
CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc a, CUpti_BuffersCallbackCompleteFunc b) {
  return lend = a, give_back = b, CUPTI_SUCCESS;
}
CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) { return traced_kinds.insert(kind), CUPTI_SUCCESS; }
CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) { return traced_kinds.erase(kind), CUPTI_SUCCESS; }

CUptiResult cuptiActivityFlushAll(uint32_t) {
  uint8_t* buffer;
  size_t size, most, used = records.size() * sizeof records[0];
  lend(&buffer, &size, &most);
  memcpy(buffer, records.data(), used);
  give_back(nullptr, 0, buffer, size, used);
  return records.clear(), CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t used, CUpti_Activity** record) {
  uint8_t* next = *record ? reinterpret_cast<uint8_t*>(*record) + sizeof records[0] : buffer;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return next < buffer + used ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

#define CHECKED(function, Params, size, expected, ...)           \
  CUptiResult cupti##function(Params* p) {                       \
    if (p->size != expected) return CUPTI_ERROR_INVALID_PARAMETER; \
    __VA_ARGS__;                                                 \
    return refusal;                                              \
  }
#define PROFILER(function, stem, ...) \
  CHECKED(function, CUpti_##stem##_Params, structSize, CUpti_##stem##_Params_STRUCT_SIZE, __VA_ARGS__)
#define RANGE(step, ...) PROFILER(RangeProfiler##step, RangeProfiler_##step, __VA_ARGS__)
#define SAMPLING(step, ...) \
  CHECKED(PCSampling##step, CUpti_PCSampling##step##Params, size, CUpti_PCSampling##step##ParamsSize, __VA_ARGS__)

PROFILER(ProfilerInitialize, Profiler_Initialize)
PROFILER(ProfilerDeInitialize, Profiler_DeInitialize)
PROFILER(DeviceGetChipName, Device_GetChipName, p->pChipName = "GH100")
PROFILER(ProfilerGetCounterAvailability, Profiler_GetCounterAvailability, p->counterAvailabilityImageSize = 8)
PROFILER(RangeProfilerCounterDataImageInitialize, RangeProfiler_CounterDataImage_Initialize)
PROFILER(ProfilerHostEvaluateToGpuValues, Profiler_Host_EvaluateToGpuValues, {
  for (size_t i = 0; i < p->numMetrics; ++i) p->pMetricValues[i] = metrics[p->ppMetricNames[i]] * ranges[p->rangeIndex];
})
RANGE(Enable)
RANGE(Disable)
RANGE(GetCounterDataSize, p->counterDataSize = 64)
RANGE(SetConfig, range_mode = p->range, passes = p->replayMode == CUPTI_UserReplay ? 0 : kPasses)
RANGE(Start, is_counting = true, ranges.clear())
RANGE(PushRange, is_in_range = range_mode == CUPTI_UserRange, ranges.push_back(0))
RANGE(PopRange, is_in_range = false)
RANGE(Stop, is_counting = false, p->isAllPassSubmitted = ++passes >= kPasses)
RANGE(DecodeData)
RANGE(GetCounterDataInfo, p->numTotalRanges = ranges.size())

SAMPLING(Enable)
SAMPLING(Disable)
SAMPLING(Start, is_sampling = true)
SAMPLING(Stop, is_sampling = false)
SAMPLING(GetNumStallReasons, *p->numStallReasons = 2)
SAMPLING(GetStallReasons, {
  p->stallReasonIndex[0] = 7, strcpy(p->stallReasons[0], "smsp__pcsamp_warps_issue_stalled_long_scoreboard");
  p->stallReasonIndex[1] = 8, strcpy(p->stallReasons[1], "smsp__pcsamp_warps_issue_stalled_long_scoreboard_not_issued");
})
CHECKED(PCSamplingSetConfigurationAttribute, CUpti_PCSamplingConfigurationInfoParams, size,
        CUpti_PCSamplingConfigurationInfoParamsSize, {
  const auto& reasons = p->pPCSamplingConfigurationInfo[1].attributeData.stallReasonData;
  if (reasons.stallReasonCount != 1 || reasons.pStallReasonIndex[0] != 7) return CUPTI_ERROR_INVALID_OPERATION;
})
// One launch a call, all of whose samples are at its first instruction.
SAMPLING(GetData, {
  auto* data = static_cast<CUpti_PCSamplingData*>(p->pcSamplingData);
  CUpti_PCSamplingPCData& place = data->pPcData[0];
  if (data->size != sizeof *data || place.size != sizeof place) return CUPTI_ERROR_INVALID_PARAMETER;
  place.functionName = const_cast<char*>(sampled.back()), place.pcOffset = 0, place.stallReasonCount = 1;
  place.stallReason[0] = {7, 10};
  sampled.pop_back();
  data->totalNumPcs = 1, data->remainingNumPcs = sampled.size();
})
}
