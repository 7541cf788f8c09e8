// The `Vocabulary` class.
#include <numeric>

#include "keys.h"
#include "numpy.h"
#include "ops/checks.h"
#include "tables/vocabulary/core.h"

namespace hotrow::bindings {
namespace {

using nb::handle;

template <class T>
std::vector<T> to_vector(handle state, const char* name) {
  const Checks check("Vocabulary");
  const auto array = Array::input({"Vocabulary", name}, state[name]);
  check.dtype({name, array}, dtype_of<T>());
  check.rank({name, array}, 1);
  std::vector<T> values(array.view().size());
  host_backend().copy(array, values);
  return values;
}

/// Strings are stored as their bytes in a row, and where each ends.
std::vector<std::string> to_strings(handle state) {
  const auto text = to_vector<std::uint8_t>(state, "text");
  std::vector<std::string> strings;
  std::int64_t begin = 0;
  for (const std::int64_t end : to_vector<std::int64_t>(state, "text_ends")) {
    if (end < begin || end > std::ssize(text)) {
      Checks("Vocabulary")
          .fail("text_ends[", strings.size(), "] is ", end, ", but must be from ", begin, " to ",
                text.size());
    }
    strings.emplace_back(text.begin() + begin, text.begin() + end);
    begin = end;
  }
  return strings;
}

Vocabulary py_vocabulary(handle given, handle saved) {
  const char* op = "Vocabulary";
  const VocabularyOptions options{real({op, "min_count"}, given["min_count"]),
                                  optional_integer({op, "max_rows"}, given["max_rows"]),
                                  optional_real({op, "halflife"}, given["halflife"])};
  if (saved.is_none()) return Vocabulary(options);
  const VocabularyState state{to_vector<std::int64_t>(saved, "keys"),
                              to_strings(saved),
                              to_vector<double>(saved, "counts"),
                              to_vector<std::int64_t>(saved, "last_steps"),
                              to_vector<std::int64_t>(saved, "waiting_keys"),
                              to_vector<float>(saved, "waiting_counts"),
                              to_vector<std::uint32_t>(saved, "waiting_steps"),
                              integer({op, "step"}, saved["step"]),
                              saved["holds_strings"].is(Py_True),
                              saved["frozen"].is(Py_True)};
  return interruptibly([&] { return Vocabulary(options, state); });
}

nb::object py_vocabulary_state(const Vocabulary& vocabulary) {
  VocabularyState state = interruptibly([&] { return vocabulary.state(); });
  std::vector<std::uint8_t> text;
  std::vector<std::int64_t> ends;
  for (const std::string& key : state.strings) {
    text.insert(text.end(), key.begin(), key.end());
    ends.push_back(std::ssize(text));
  }
  const nb::dict facts;
  facts["step"] = state.step;
  facts["holds_strings"] = state.holds_strings;
  facts["frozen"] = state.frozen;
  const nb::dict arrays;
  arrays["keys"] = to_array(std::move(state.keys));
  arrays["text"] = to_array(std::move(text));
  arrays["text_ends"] = to_array(std::move(ends));
  arrays["counts"] = to_array(std::move(state.counts));
  arrays["last_steps"] = to_array(std::move(state.last_steps));
  arrays["waiting_keys"] = to_array(std::move(state.waiting_keys));
  arrays["waiting_counts"] = to_array(std::move(state.waiting_counts));
  arrays["waiting_steps"] = to_array(std::move(state.waiting_steps));
  return nb::make_tuple(facts, arrays);
}

nb::list py_vocabulary_keys(const Vocabulary& vocabulary) {
  const VocabularyState state = interruptibly([&] { return vocabulary.state(); });
  nb::list keys;
  for (const std::int64_t key : state.keys) keys.append(key);
  for (const std::string& key : state.strings) {
    const auto text = nb::steal(PyUnicode_DecodeUTF8(key.data(), std::ssize(key), nullptr));
    PyErr_Clear();
    keys.append(text.is_valid() ? text : nb::bytes(key.data(), key.size()));
  }
  return keys;
}

nb::object py_vocabulary_update(Vocabulary& vocabulary, handle keys) {
  return Keys({"Vocabulary.update", "keys"}, keys).rows([&](const auto& batch, const View& out) {
    vocabulary.update(batch, out);
  });
}

std::uint64_t fingerprint_of(const Vocabulary& vocabulary) {
  const auto& core = hotrow::detail::core_of(vocabulary);
  const Lock::Read held(core.lock);
  return core.keys.fingerprint();
}

/// The keys of these rows or, for None, of all from row 1. A string's is its hash.
nb::object py_vocabulary_key_bits(const Vocabulary& vocabulary, handle rows_in) {
  const auto& core = hotrow::detail::core_of(vocabulary);
  auto rows =
      rows_in.is_none() ? std::vector<std::int64_t>() : integers({"Vocabulary", "rows"}, rows_in);
  without_gil([&] {
    const Lock::Read held(core.lock);
    if (rows_in.is_none()) {
      rows.resize(core.keys.rows() - 1);
      std::iota(rows.begin(), rows.end(), 1);
    }
    static_cast<void>(
        Checks("Vocabulary").ids_below(host_backend(), {"rows", rows}, core.keys.rows()));
    for (std::int64_t& row : rows) row = static_cast<std::int64_t>(core.keys.key_of(row));
  });
  return to_array(std::move(rows));
}

nb::object py_vocabulary_lookup(const Vocabulary& vocabulary, handle keys) {
  return Keys({"Vocabulary.lookup", "keys"}, keys).rows([&](const auto& batch, const View& out) {
    vocabulary.lookup(batch, out);
  });
}

nb::object py_vocabulary_counts(const Vocabulary& vocabulary) {
  return to_array(interruptibly([&] { return vocabulary.counts(); }));
}

}  // namespace

void bind_vocabulary(nb::module_& module) {
  const WithoutGil released;
  nb::class_<Vocabulary>(module, "Vocabulary")
      .def("rows", &Vocabulary::rows, released)
      .def("fingerprint", fingerprint_of, released)
      .def(
          "followers",
          [](const Vocabulary& own) { return hotrow::detail::core_of(own).follower_count(); },
          released)
      .def("frozen", &Vocabulary::frozen, released)
      .def("set_frozen", &Vocabulary::set_frozen, released);
  define(module, "vocabulary", py_vocabulary);
  define(module, "vocabulary_state", py_vocabulary_state);
  define(module, "vocabulary_keys", py_vocabulary_keys);
  define(module, "vocabulary_key_bits", py_vocabulary_key_bits);
  define(module, "vocabulary_update", py_vocabulary_update);
  define(module, "vocabulary_lookup", py_vocabulary_lookup);
  define(module, "vocabulary_counts", py_vocabulary_counts);
}

}  // namespace hotrow::bindings
