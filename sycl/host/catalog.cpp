#include "catalog.hpp"

#include <unordered_map>

namespace catalog {
namespace {

std::unordered_map<std::string_view, Loop>& loops() {
  static std::unordered_map<std::string_view, Loop> by_name;
  return by_name;
}

}  // namespace

AddLoop::AddLoop(const char* name, Loop loop) { loops().emplace(name, loop); }

Loop find_loop(std::string_view name) {
  const auto found = loops().find(name);
  return found == loops().end() ? nullptr : found->second;
}

}  // namespace catalog
