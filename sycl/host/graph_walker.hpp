// Walks the pending nodes of dpreduce/_graph/node.py. Every run of pending work does that, and in
// Python it would take longer than a small kernel.
#pragma once

#include <unordered_map>
#include <vector>

#include "python_calls.hpp"
#include "slots.hpp"

namespace dpreduce {

class GraphWalker {
 public:
  // `meet` says whether two forms have a byte in common, given how far apart they start.
  GraphWalker(nb::handle node, nb::handle step, nb::handle form, nb::handle memory, nb::object meet)
      : step_(node, "step"),
        operands_(node, "operands"),
        data_(node, "data"),
        form_(step, "form"),
        low_(form, "low"),
        high_(form, "high"),
        array_(memory, "array"),
        meet_(std::move(meet)) {}

  // Returns the key of the work, which dpreduce/_graph/work.py describes, and then the nodes, the
  // distinct inputs, their arrays, their addresses, the numbers' words, and the pairs of a written
  // input and an input that it overlaps.
  nb::tuple describe(const nb::list& results, const nb::list& stores, const nb::dict& held,
                     u64 alignment) const {
    std::vector<i64> key{i64(results.size()), i64(stores.size())};
    std::unordered_map<PyObject*, i64> numbers(32);
    std::vector<nb::handle> inputs;
    std::string words;
    nb::list nodes, distinct, arrays, addresses, overlaps;
    const auto add = [&](nb::handle node) {
      const auto [entry, is_new] = numbers.try_emplace(node.ptr(), numbers.size());
      if (is_new) nodes.append(node);
      key.push_back(entry->second);
    };
    const auto place_of = [&](nb::handle node) {
      const u64 address = address_of(node);
      const auto is_same = [&](nb::handle x) {
        return step_(x).is(step_(node)) && address_of(x) == address;
      };
      return size_t(std::find_if(inputs.begin(), inputs.end(), is_same) - inputs.begin());
    };

    key.reserve(128);
    for (const nb::handle node : results) add(node);
    for (const nb::handle store : stores) add(item(store, 0)), add(item(store, 1));
    for (size_t next = 0; next < numbers.size(); ++next) {
      const nb::handle node = PyList_GET_ITEM(nodes.ptr(), next);
      const nb::handle operands = operands_(node), data = data_(node);
      key.push_back(reinterpret_cast<i64>(step_(node).ptr()));
      if (PyBytes_Check(data.ptr())) {
        words.append(PyBytes_AS_STRING(data.ptr()), PyBytes_GET_SIZE(data.ptr()));
      } else if (is_input(node)) {
        const size_t place = place_of(node);
        if (place == inputs.size()) {
          inputs.push_back(node);
          distinct.append(node);
          arrays.append(array_(item(data, 0)));
          addresses.append(item(data, 1));
          const auto is_beside = [&](nb::handle x) { return item(data_(x), 0).is(item(data, 0)); };
          key.push_back(std::find_if(inputs.begin(), inputs.end(), is_beside) - inputs.begin());
        }
        key.push_back(place * alignment + address_of(node) % alignment);
      } else {
        key.push_back(2 * length(operands) + PyDict_Contains(held.ptr(), node.ptr()));
        for (Py_ssize_t k = 0; k < length(operands); ++k) add(item(operands, k));
      }
    }
    for (const nb::handle store : stores) {
      const nb::handle target = item(store, 1);
      const size_t written = place_of(target);
      for (size_t place = 0; place < inputs.size(); ++place) {
        if (place == written || overlap(inputs[place], form_(step_(target)), address_of(target))) {
          key.insert(key.end(), {i64(written), i64(place)});
          overlaps.append(nb::make_tuple(written, place));
        }
      }
    }
    return nb::make_tuple(nb::bytes(key.data(), key.size() * sizeof(i64)), nodes, distinct, arrays,
                          addresses, nb::bytes(words.data(), words.size()), overlaps);
  }

  // Returns those of the `held` nodes that read one of the regions, other than through the
  // `computed` nodes, and the inputs by which they do. A region is a form and an address.
  nb::tuple readers(const nb::dict& held, const nb::list& computed, const nb::list& regions) const {
    Search search{regions, std::unordered_map<PyObject*, bool>(32), {}};
    nb::list found;
    for (const nb::handle node : computed) search.known[node.ptr()] = false;
    for (const nb::handle node : held.keys()) {
      if (reads(node, search)) found.append(node);
    }
    return nb::make_tuple(found, search.inputs);
  }

 private:
  struct Search {
    const nb::list& regions;
    std::unordered_map<PyObject*, bool> known;
    nb::list inputs;
  };

  bool is_input(nb::handle node) const { return PyTuple_Check(data_(node).ptr()); }
  u64 address_of(nb::handle input) const { return nb::cast<u64>(item(data_(input), 1)); }

  bool overlap(nb::handle input, nb::handle other, u64 address) const {
    const nb::handle own = form_(step_(input));
    const i64 apart = address - address_of(input);
    return low_.integer(own) < apart + high_.integer(other) &&
           apart + low_.integer(other) < high_.integer(own) &&
           nb::cast<bool>(call(meet_, own, other, nb::int_(apart)));
  }

  // The recorder cuts a graph at a few hundred operations, which bounds the depth of this.
  bool reads(nb::handle node, Search& search) const {
    if (const auto known = search.known.find(node.ptr()); known != search.known.end()) {
      return known->second;
    }
    bool found = false;
    if (is_input(node)) {
      for (const nb::handle region : search.regions) {
        found = found || overlap(node, item(region, 0), nb::cast<u64>(item(region, 1)));
      }
      if (found) search.inputs.append(node);
    }
    const nb::handle operands = operands_(node);
    for (Py_ssize_t k = 0; k < length(operands); ++k) found |= reads(item(operands, k), search);
    return search.known[node.ptr()] = found;
  }

  Slot step_, operands_, data_, form_, low_, high_, array_;
  nb::object meet_;
};

}  // namespace dpreduce
