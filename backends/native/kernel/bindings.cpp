// The Python face of the kernel. `_kernel.pyi` documents it.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "bits.h"
#include "builder.h"
#include "escapes.h"
#include "matcher.h"

namespace nb = nanobind;

namespace tg {
namespace {

using Bound = std::optional<u32>;
using Pairs = std::vector<std::pair<u32, u32>>;

struct LexiconHandle {
  std::shared_ptr<const Lexicon> lexicon;
};
struct GrammarHandle {
  std::shared_ptr<Grammar> grammar;
};
struct UnwritableText : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Gives up the GIL only once the work proves long: taking it back can cost more than a warm mask.
class Interpreter final : public Caller {
 public:
  Interpreter() = default;
  Interpreter(const Interpreter&) = delete;
  ~Interpreter() {
    try {
      if (saved_) PyEval_RestoreThread(saved_);
    } catch (...) {
      // At exit, Python ends a daemon thread by unwinding it, which would abort the process from here.
      for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  }
  void on_long_work() override {
    if (!saved_) saved_ = PyEval_SaveThread();
  }

 private:
  PyThreadState* saved_ = nullptr;
};

// A C-contiguous array of 4-byte items. The buffer protocol is several times quicker than DLPack.
class Array {
 public:
  Array(nb::handle object, const char* what, std::string_view formats, bool writable) {
    if (PyObject_GetBuffer(object.ptr(), &view_, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | (writable ? PyBUF_WRITABLE : 0))) {
      PyErr_Clear();
      if (PyObject_CheckBuffer(object.ptr())) throw nb::value_error(what);
      throw nb::type_error(what);
    }
    std::string_view format = view_.format ? view_.format : "B";
    if (format.size() == 2 && (format[0] == '=' || format[0] == '@')) format.remove_prefix(1);
    if (view_.itemsize != 4 || format.size() != 1 || formats.find(format[0]) == formats.npos ||
        address(view_.buf) % 4) {
      PyBuffer_Release(&view_);
      throw nb::type_error(what);
    }
  }
  Array(const Array&) = delete;
  ~Array() { PyBuffer_Release(&view_); }

  template <class T>
  T* data() const {
    return static_cast<T*>(view_.buf);
  }
  size_t size() const { return static_cast<size_t>(view_.len) / 4; }
  size_t rows() const {
    return view_.ndim < 2 || view_.shape[view_.ndim - 1] == 0 ? 1 : size() / view_.shape[view_.ndim - 1];
  }
  size_t one_row() const {
    if (rows() != 1) throw nb::value_error("expected one row");
    return size();
  }

 private:
  Py_buffer view_;
};

constexpr const char* kMaskShape = "the mask must be a writable, contiguous int32 array";

std::string_view utf8_of(nb::handle text) {
  if (!PyUnicode_Check(text.ptr())) throw nb::type_error("expected a str");
  Py_ssize_t size;
  const char* bytes = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (bytes) return {bytes, static_cast<size_t>(size)};
  PyErr_Clear();
  nb::str shown(nb::repr(text)[nb::slice(80)]);
  throw UnwritableText(shown.c_str() + std::string(" has a lone surrogate, which UTF-8 cannot hold"));
}

u32 upper(Bound most) { return most.value_or(kUnbounded); }

std::vector<Range> ranges_of(const Pairs& pairs) {
  std::vector<Range> ranges;
  for (auto [lo, hi] : pairs) ranges.push_back({lo, hi});
  return ranges;
}

Limits limits_of(nb::handle limits) {
  auto field = [&](const char* name) { return std::min(nb::cast<u64>(limits.attr(name)), u64{1} << 56); };
  return {field("max_states"), field("max_parser_items"), field("max_compile_work"), field("max_mask_work"),
          field("max_cache_bytes")};
}

void raise_ours(const char* name, const char* message) {
  PyErr_SetString(nb::module_::import_("tabby_grammar.errors").attr(name).ptr(), message);
}

void translate(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const LimitError& error) {
    raise_ours("LimitExceeded", error.what());
  } catch (const UnsupportedError& error) {
    raise_ours("UnsupportedFeature", error.what());
  } catch (const UnwritableText& error) {
    raise_ours("InvalidGrammar", error.what());
  }
}

// A builder belongs to one compile, so one that searches at length may let go of the GIL.
template <class Make>
auto unhurried(Builder& builder, Make make) {
  struct Listening {
    Fuel& fuel;
    ~Listening() { fuel.listen(nullptr); }
  };
  Interpreter interpreter;
  Listening listening{builder.fuel()};
  listening.fuel.listen(&interpreter);
  return make();
}

Lang lang(Builder& builder, u32 id) { return builder.languages().by_id(id); }
Lang whole(Builder& builder, u32 id) { return builder.languages().scope(lang(builder, id)); }

std::vector<Lang> langs(Builder& builder, const std::vector<u32>& ids) {
  std::vector<Lang> found;
  found.reserve(ids.size());
  for (u32 id : ids) found.push_back(lang(builder, id));
  return found;
}

Builder builder_for_vocabulary(nb::sequence tokens, std::vector<u32> ends, std::vector<u32> special_ids) {
  std::vector<std::string> texts;
  for (nb::handle token : tokens) {
    nb::bytes bytes = nb::cast<nb::bytes>(token);
    texts.emplace_back(bytes.c_str(), bytes.size() > kLongestToken ? 0 : bytes.size());
  }
  std::vector<bool> special(texts.size());
  special_ids.insert(special_ids.end(), ends.begin(), ends.end());
  for (u32 id : special_ids) {
    if (id >= texts.size()) throw nb::value_error("a special token is outside the vocabulary");
    special[id] = true;
    texts[id].clear();
  }
  Interpreter interpreter;
  interpreter.on_long_work();
  return Builder(std::make_shared<Lexicon>(std::move(texts), std::move(ends), std::move(special)));
}

u32 make_object(Builder& b, u32 style, nb::sequence members, const std::vector<std::tuple<u32, u32, u32>>& regions,
                u32 witnesses, u32 least, Bound most, bool flexible) {
  nb::tuple held(members);  // keeps the keys' text alive
  std::vector<Builder::MemberSpec> specs;
  specs.reserve(held.size());
  for (nb::handle each : held) {
    if (!PyTuple_Check(each.ptr()) || PyTuple_Size(each.ptr()) != 4) throw nb::type_error("a member is a 4-tuple");
    auto field = [&](int i) { return nb::handle(PyTuple_GetItem(each.ptr(), i)); };
    specs.push_back({utf8_of(field(0)), nb::cast<u32>(field(1)), nb::cast<bool>(field(2)), nb::cast<i64>(field(3))});
  }
  std::vector<Region> free;
  for (auto [keys, value, bits] : regions) free.push_back({lang(b, keys), value, bits, 0});
  return unhurried(b, [&] { return b.object(style, specs, std::move(free), witnesses, least, upper(most), flexible); });
}

void bind_languages(nb::class_<Builder>& builder) {
  using Ids = const std::vector<u32>&;
  using nb::arg;
  builder
      .def("chars", [](Builder& b, const Pairs& pairs) { return b.languages().chars(ranges_of(pairs))->id; })
      .def("literals",
           [](Builder& b, nb::sequence texts) {
             nb::tuple held(texts);
             std::vector<std::string_view> views;
             for (nb::handle text : held) views.push_back(utf8_of(text));
             return b.literals(views)->id;
           })
      .def("concat",
           [](Builder& b, Ids ids) {
             Lang rest = b.languages().empty;
             for (size_t i = ids.size(); i--;) rest = b.languages().concat(lang(b, ids[i]), rest);
             return rest->id;
           })
      .def("union", [](Builder& b, Ids ids) { return b.languages().unite(langs(b, ids))->id; })
      .def("intersect", [](Builder& b, Ids ids) { return b.languages().intersect(langs(b, ids))->id; })
      .def("complement", [](Builder& b, u32 id) { return b.languages().complement(lang(b, id))->id; })
      .def(
          "repeat",
          [](Builder& b, u32 id, u32 lo, Bound hi) { return b.languages().repeat(lang(b, id), lo, upper(hi))->id; },
          arg("part"), arg("least"), arg("most").none())
      .def(
          "sized",
          [](Builder& b, u32 id, u32 lo, Bound hi) { return b.languages().sized(whole(b, id), lo, upper(hi))->id; },
          arg("part"), arg("least"), arg("most").none())
      .def("multiple",
           [](Builder& b, u32 modulus, u32 scale) {
             if (modulus == 0 || scale >> 30)
               throw nb::value_error("the modulus must be positive, and the scale modest");
             return b.languages().multiple(modulus, 0, scale, false)->id;
           })
      .def("ahead", [](Builder& b, u32 id) { return b.languages().ahead(lang(b, id))->id; })
      .def(
          "behind", [](Builder& b, u32 id, bool at_start) { return b.languages().behind(lang(b, id), at_start)->id; },
          arg("chars"), arg("at_start"))
      .def("scope", [](Builder& b, u32 id) { return whole(b, id)->id; })
      .def("escaped",
           [](Builder& b, u32 id, const Pairs& pairs) {
             std::map<u32, Lang> spellings;
             for (auto [c, spelling] : pairs) spellings[c] = whole(b, spelling);
             return unhurried(b, [&] { return escaped(b.languages(), b.fuel(), whole(b, id), spellings)->id; });
           })
      .def("is_empty",
           [](Builder& b, u32 id) { return unhurried(b, [&] { return !b.languages().live(whole(b, id)); }); })
      .def("matches",
           [](Builder& b, u32 id, nb::handle text) {
             std::string_view bytes = utf8_of(text);
             return unhurried(b, [&] { return b.languages().matches(whole(b, id), bytes); });
           })
      .def("count",
           [](Builder& b, u32 id, u64 cap) {
             return unhurried(b, [&] { return b.languages().count(whole(b, id), std::min(cap, kImpossible)); });
           })
      .def("examples", [](Builder& b, u32 id, u64 most) {
        std::vector<std::string> texts;
        for (Example& example : unhurried(b, [&] { return b.languages().shortest(whole(b, id), most, false); }))
          texts.push_back(std::move(example.text));
        return texts;
      });
}

void bind_symbols(nb::class_<Builder>& builder) {
  using nb::arg;
  builder
      .def("text", [](Builder& b, u32 id) { return unhurried(b, [&] { return b.terminal(lang(b, id), Mode::kRaw); }); })
      .def("timed_text",
           [](Builder& b, u32 id, u32 deadline) {
             return unhurried(b, [&] { return b.terminal(lang(b, id), Mode::kRaw, deadline); });
           })
      .def("json_string", [](Builder& b, u32 id) { return unhurried(b, [&] { return b.json_string(lang(b, id)); }); })
      .def("token", &Builder::token)
      .def("tokens", [](Builder& b, const Pairs& pairs) { return b.tokens(ranges_of(pairs)); })
      .def("sequence", &Builder::sequence)
      .def("choice", &Builder::choice)
      .def(
          "loop", [](Builder& b, u32 part, u32 lo, Bound hi) { return b.loop(part, lo, upper(hi)); }, arg("part"),
          arg("least"), arg("most").none())
      .def("forward", &Builder::forward)
      .def("define", &Builder::define)
      .def("is_productive", &Builder::is_productive)
      .def(
          "json_style",
          [](Builder& b, u32 inside, u32 before, u32 after) {
            return b.style(lang(b, inside), lang(b, before), lang(b, after));
          },
          arg("inside"), arg("before"), arg("after"))
      .def(
          "json_array",
          [](Builder& b, u32 style, std::vector<u32> prefix, u32 rest, u32 lo, Bound hi) {
            return b.array(style, std::move(prefix), rest, lo, upper(hi));
          },
          arg("style"), arg("prefix"), arg("rest"), arg("least"), arg("most").none())
      .def(
          "json_set",
          [](Builder& b, u32 style, u32 strings, u32 scalars, u32 containers, u32 lo, Bound hi, u32 distinct_items) {
            return unhurried(b, [&] {
              return b.set(style, lang(b, strings), lang(b, scalars), containers, lo, upper(hi), distinct_items);
            });
          },
          arg("style"), arg("strings"), arg("scalars"), arg("containers"), arg("least"), arg("most").none(),
          arg("distinct_items") = 0)
      .def("spelled_style",
           [](Builder& b, u32 first, u32 separator, const std::vector<std::string>& marks) {
             return b.spelled_style(first, separator, {marks.begin(), marks.end()});
           })
      .def("with_condition", &Builder::with_condition)
      .def("describe",
           [](Builder& b, u32 id) {
             const Symbol& s = b.symbol(id);
             bool is_text = s.kind == Symbol::kTerminal && s.mode == Mode::kRaw && s.hi == kUnbounded;
             std::string kind = is_text                       ? "text"
                                : s.kind == Symbol::kChoice   ? "choice"
                                : s.kind == Symbol::kSequence ? "sequence"
                                : s.kind == Symbol::kLoop     ? "loop"
                                                              : "other";
             std::vector<u32> parts(s.parts.begin(), s.parts.end());
             if (is_text) parts.push_back(s.lang->id);
             return std::tuple(kind, parts, s.lo, s.hi == kUnbounded ? Bound() : Bound(s.hi));
           })
      .def("json_object", &make_object, arg("style"), arg("members"), arg("regions"), arg("witnesses"), arg("least"),
           arg("most").none(), arg("flexible") = false);
}

void bind_builder(nb::module_& module) {
  nb::class_<LexiconHandle>(module, "Lexicon").def("nbytes", [](const LexiconHandle& handle) {
    return handle.lexicon->trie.bytes_held() + handle.lexicon->primitives.store.bytes();
  });
  nb::class_<Builder> builder(module, "Builder");
  builder
      .def("__init__", [](Builder* self, const LexiconHandle& handle,
                          nb::handle limits) { new (self) Builder(handle.lexicon, limits_of(limits)); })
      .def_static("for_vocabulary", &builder_for_vocabulary)
      .def("freeze",
           [](Builder& b) {
             Interpreter interpreter;
             interpreter.on_long_work();
             return LexiconHandle{b.freeze()};
           })
      .def("finish", [](Builder& b, u32 root) { return GrammarHandle{b.finish(root)}; })
      .def("spend", [](Builder& b, u64 steps) { b.fuel().spend(std::min(steps, u64{1} << 50) * Fuel::kTicksPerStep); });
  bind_languages(builder);
  bind_symbols(builder);
}

void fill_masks(nb::sequence matchers, nb::handle out) {
  nb::tuple held(matchers);
  std::vector<Matcher*> all;
  for (nb::handle each : held) {
    if (!nb::isinstance<Matcher>(each)) throw nb::type_error("expected matchers of the native engine");
    all.push_back(nb::cast<Matcher*>(each));
  }
  Array masks(out, kMaskShape, "iIlL", true);
  if (masks.rows() < all.size()) throw nb::value_error("the masks need one row per matcher");
  Interpreter interpreter;
  interpreter.on_long_work();
  for (size_t i = 0; i < all.size(); ++i) {
    size_t words = masks.size() / masks.rows();
    all[i]->fill_mask(masks.data<u32>() + i * words, words, interpreter);
  }
}

using SlowRows = std::vector<std::pair<size_t, double>>;

std::pair<std::vector<size_t>, SlowRows> fill_rows(nb::sequence matchers, const std::vector<size_t>& rows,
                                                   nb::handle out) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::microseconds kSlow(100);
  nb::tuple held(matchers);
  std::vector<Matcher*> all;
  for (nb::handle each : held) {
    if (!each.is_none() && !nb::isinstance<Matcher>(each))
      throw nb::type_error("expected matchers of the native engine");
    all.push_back(each.is_none() ? nullptr : nb::cast<Matcher*>(each));
  }
  Array masks(out, kMaskShape, "iIlL", true);
  if (rows.size() != all.size() || std::any_of(rows.begin(), rows.end(), [&](size_t i) { return i >= masks.rows(); }))
    throw nb::value_error("each matcher needs a row of the masks");
  std::vector<size_t> unfilled;
  SlowRows slow;
  Interpreter interpreter;
  interpreter.on_long_work();
  Clock::time_point started = Clock::now();
  for (size_t i = 0; i < all.size(); ++i) {
    size_t words = masks.size() / masks.rows();
    u32* row = masks.data<u32>() + rows[i] * words;
    try {
      if (all[i]) all[i]->fill_mask(row, words, interpreter);
      if (!all[i] || std::all_of(row, row + words, [](u32 word) { return !word; })) unfilled.push_back(i);
    } catch (const std::exception&) {
      unfilled.push_back(i);
    }
    Clock::time_point ended = Clock::now();
    if (ended - started > kSlow) slow.emplace_back(i, std::chrono::duration<double>(ended - started).count());
    started = ended;
  }
  return {std::move(unfilled), std::move(slow)};
}

bool apply_mask(nb::handle logits_object, nb::handle mask_object) {
  Array logits(logits_object, "the logits must be a writable, contiguous float32 array", "f", true);
  Array mask(mask_object, "the mask must be a contiguous int32 array", "iIlL", false);
  return mask_logits(logits.data<float>(), logits.one_row(), mask.data<u32>(), mask.one_row());
}

// Runs a method of Matcher with a fresh Interpreter as its caller.
template <auto method, class... Arguments>
auto called(Matcher& matcher, Arguments... arguments) {
  Interpreter interpreter;
  return (matcher.*method)(arguments..., interpreter);
}

nb::object outlook_after(Matcher& matcher, nb::bytes text) {
  Outlook outlook = called<&Matcher::outlook>(matcher, std::string_view(text.c_str(), text.size()));
  if (!outlook.allowed) return nb::none();
  auto bytes = [](const std::string& part) { return nb::bytes(part.data(), part.size()); };
  const NextKey& key = outlook.key;
  nb::object next = nb::none();
  if (key.choices) next = nb::make_tuple(bytes(key.rest), key.choices, key.required, key.passed);
  Bound token = outlook.token == kUnbounded ? Bound() : outlook.token;
  return nb::make_tuple(bytes(outlook.forced), bytes(outlook.next_bytes), next, outlook.can_end, token);
}

void bind_matcher(nb::module_& module) {
  nb::class_<Matcher>(module, "Matcher")
      .def("fill_mask",
           [](Matcher& matcher, nb::handle out) {
             Array mask(out, kMaskShape, "iIlL", true);
             called<&Matcher::fill_mask>(matcher, mask.data<u32>(), mask.one_row());
           })
      .def("accept", &called<&Matcher::accept, i64>)
      .def("rollback", &called<&Matcher::rollback, i64>)
      .def("reset", &called<&Matcher::reset>)
      .def("can_end", &called<&Matcher::can_end>)
      .def("is_finished", &called<&Matcher::is_finished>)
      .def("was_shaped", &called<&Matcher::was_shaped>)
      .def("forced_bytes",
           [](Matcher& matcher) {
             std::string forced = called<&Matcher::forced_bytes>(matcher);
             return nb::bytes(forced.data(), forced.size());
           })
      .def("outlook", &outlook_after)
      .def("clone",
           [](const Matcher& matcher) {
             Interpreter interpreter;
             return new Matcher(matcher, interpreter);
           })
      .def_static("fill_masks", &fill_masks)
      .def_static("fill_rows", &fill_rows)
      .def_static("apply_mask", &apply_mask);

  nb::class_<GrammarHandle>(module, "Grammar")
      .def(
          "matcher",
          [](const GrammarHandle& handle, std::optional<i64> max_tokens) {
            if (max_tokens && *max_tokens < 0) throw nb::value_error("max_tokens cannot be negative");
            Interpreter interpreter;
            u32 budget = max_tokens ? static_cast<u32>(std::min<i64>(*max_tokens, kUnbounded - 1)) : kUnbounded;
            return new Matcher(handle.grammar, budget, interpreter);
          },
          nb::arg("max_tokens").none())
      .def("nbytes", [](const GrammarHandle& handle) { return handle.grammar->bytes(); });
}

}  // namespace
}  // namespace tg

NB_MODULE(_kernel, module) {
  // A server may exit with matchers alive in daemon threads; that is not worth a warning.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(tg::translate);
  module.attr("NOTHING") = 0;
  module.attr("EMPTY") = 1;
  module.attr("ANY_TEXT") = 2;
  module.attr("NEVER") = tg::kNever;
  tg::bind_builder(module);
  tg::bind_matcher(module);
}
