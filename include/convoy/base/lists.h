// Making one list from another, and looking for a value in one.
#pragma once

#include <algorithm>
#include <functional>
#include <vector>

namespace convoy {

/// Returns map(item) for each item, in order. `map` may also be a pointer to a member.
template <class Items, class Map>
auto transformed(const Items& items, const Map& map) {
  std::vector<std::decay_t<decltype(std::invoke(map, *std::begin(items)))>> results;
  results.reserve(std::size(items));
  for (const auto& item : items) results.push_back(std::invoke(map, item));
  return results;
}

/// Returns the items that pass the test, in order.
template <class Item, class Test>
std::vector<Item> filtered(std::vector<Item> items, const Test& test) {
  std::erase_if(items, std::not_fn(test));
  return items;
}

auto keys_of(const auto& map) {
  return transformed(map, [](const auto& entry) { return entry.first; });
}

void append(auto& items, const auto& more) {
  items.insert(items.end(), more.begin(), more.end());
}

bool is_among(const auto& value, const auto& items) {
  return std::find(std::begin(items), std::end(items), value) != std::end(items);
}

template <class Item>
bool is_among(const auto& value, std::initializer_list<Item> items) {
  return std::find(items.begin(), items.end(), value) != items.end();
}

}  // namespace convoy
