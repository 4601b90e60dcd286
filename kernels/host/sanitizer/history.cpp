#include "history.h"

#include <algorithm>

namespace ptx {

Event History::after(Event earlier, const Accesses& accesses) {
  events_.push_back({accesses, {earlier}});
  return events_.size() - 1;
}

Event History::after_both(Event a, Event b) {
  const Event older = lesser(a, b), newer = greater(a, b);
  const Event* parents = events_[newer].parents;
  if (!older || older == newer || parents[0] == older || parents[1] == older) return newer;
  events_.push_back({{}, {older, newer}});
  return events_.size() - 1;
}

Accesses History::before(Event event, const Accesses& wanted, bool is_one_enough) {
  if (std::exchange(root_, event) != event) ++search_, frontier_.clear(), reach(event);
  Accesses known = {wanted.agent, 0, ~0u};
  const auto learn = [&](const Accesses& found) {
    if (!found.include({wanted.agent, 0, wanted.until, wanted.are_reads}) || !(found.lanes & ~known.lanes)) return;
    known.lanes |= found.lanes, known.until = lesser(known.until, found.until), known.are_reads |= found.are_reads;
  };
  for (Event at = first_found(wanted.agent); at; at = events_[at].next_found) learn(events_[at].accesses);
  while ((is_one_enough ? !(wanted.lanes & known.lanes) : wanted.lanes & ~known.lanes) && !frontier_.empty() &&
         frontier_.front() >= wanted.until)
    learn(take_newest());
  return known;
}

void History::reach(Event event) {
  if (!event || std::exchange(events_[event].search, search_) == search_) return;
  frontier_.push_back(event);
  std::push_heap(frontier_.begin(), frontier_.end());
}

Event& History::first_found(u32 agent) {
  if (agent >= found_.size()) found_.resize(2 * agent + 1);
  if (found_[agent].search != search_) found_[agent] = {search_};
  return found_[agent].first;
}

const Accesses& History::take_newest() {
  std::pop_heap(frontier_.begin(), frontier_.end());
  const Event event = frontier_.back();
  frontier_.pop_back(), ++steps;
  Node& node = events_[event];
  for (const Event parent : node.parents) reach(parent);
  if (!node.accesses.lanes) return node.accesses;
  Event& first = first_found(node.accesses.agent);
  for (Event at = first; at; at = events_[at].next_found)
    if (events_[at].accesses.include(node.accesses)) return node.accesses;
  node.next_found = std::exchange(first, event);
  return node.accesses;
}

}  // namespace ptx
