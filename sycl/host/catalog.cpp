#include "catalog.hpp"

#include <unordered_map>

namespace catalog {
namespace {

std::unordered_map<std::string_view, Entry>& loops() {
  static std::unordered_map<std::string_view, Entry> by_name;
  return by_name;
}

}  // namespace

AddLoop::AddLoop(const char* name, Loop loop, std::size_t state_bytes) {
  loops().emplace(name, Entry{loop, state_bytes});
}

const Entry* find_loop(std::string_view name) {
  const auto found = loops().find(name);
  return found == loops().end() ? nullptr : &found->second;
}

}  // namespace catalog
