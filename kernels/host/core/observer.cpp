#include "machine.h"

namespace ptx {
namespace {

std::vector<std::pair<Name, ObserverKind::Make>>& kinds() {
  static std::vector<std::pair<Name, ObserverKind::Make>> all;
  return all;
}

}  // namespace

void Observer::run(Launch& launch) { run_grid(launch); }

ObserverKind::ObserverKind(Name name, Make make) { kinds().emplace_back(name, make); }

Observer* ObserverKind::make(Name name, const void* settings) {
  for (const auto& [offered, make] : kinds())
    if (offered == name) return make(settings);
  return nullptr;
}

std::string json_string(Name characters) {
  std::string quoted = "\"";
  for (const char each : characters)
    quoted += u8(each) < ' ' || each == '"' || each == '\\' ? text("\\u%04x", each) : std::string(1, each);
  return quoted + '"';
}

}  // namespace ptx
