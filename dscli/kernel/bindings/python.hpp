// What every binding shares: how C++ types look from Python, and batches with their owners.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/typing.h>

#include <deque>

// This file is precompiled, so it also takes the headers that nearly every binding needs.
#include "bindings/gil.hpp"
#include "json/print.hpp"
#include "rows/batches.hpp"
#include "value/node.hpp"
#include "value/paths.hpp"

namespace dscli {

namespace nb = nanobind;
using namespace nb::literals;

template <class T> using Object = nb::typed<nb::object, T>;
template <class Key, class Item> using Dict = nb::typed<nb::dict, Key, Item>;
template <class Item> using List = nb::typed<nb::list, Item>;
using Report = Dict<nb::str, nb::any>;
using Released = nb::call_guard<WithoutGil>;

// Takes over the result of a call to Python's C API, or raises its error.
nb::object owned(PyObject* result);

// Likewise, for a call that may run Python code, as even an allocation may by collecting garbage.
template <class... Parameters, class... Arguments>
nb::object python(PyObject* (*function)(Parameters...), Arguments... arguments) {
  return owned(enter_python([&] { return function(arguments...); }));
}

template <class... Arguments> nb::object call(nb::handle function, Arguments&&... arguments) {
  const nb::object held[] = {nb::none(), nb::cast(std::forward<Arguments>(arguments))...};
  PyObject* raw[std::size(held)];
  for (size_t i = 0; i < std::size(held); ++i) raw[i] = held[i].ptr();
  return python(PyObject_Vectorcall, function.ptr(), raw + 1, std::size(held) - 1, nullptr);
}

inline nb::object attribute(nb::handle object, const char* name) {
  return python(PyObject_GetAttrString, object.ptr(), name);
}

// Unlike a std::string, which Python gets with its bad bytes escaped, this must be UTF-8.
inline nb::object strict_str(Text text) {
  return owned(PyUnicode_DecodeUTF8(text.data(), text.size(), nullptr));
}

std::string encoded(nb::handle text, const char* errors);

// The bytes of one packed value that Python supplies, once they are validated.
std::string packed_value(Text bytes);

size_t index_of(Text name, const char* const* names, size_t count);

// A bool that may be given as any object, as in an `if`.
struct Flag {
  bool holds;
  operator bool() const { return holds; }
};

// The bytes of any contiguous buffer, which stay where they are while `view` lives.
struct Borrowed : Chunk {
  nb::object view;
};

struct Rows : Batch {
  nb::object lenders;  // of the rows that do not lie in `data`

  Rows(Form form, nb::handle lenders) : lenders(nb::borrow(lenders)) { this->form = form; }
  Rows(Rows&&) noexcept;
  ~Rows();
};

// A lambda that fills a batch, as one type: a template would repeat `make_rows` for each.
struct Fill {
  const void* closure;
  void (*invoke)(const void*, Batch&);

  template <class Lambda>
  Fill(const Lambda& fill)
      : closure(&fill),
        invoke([](const void* self, Batch& out) { (*static_cast<const Lambda*>(self))(out); }) {}
};

// The rows that `fill` makes while the GIL is released. A fault that it leaves is raised.
Rows make_rows(Form form, nb::handle lenders, Fill fill);
inline Rows make_rows(Form form, Fill fill) { return make_rows(form, {}, fill); }

// For work that makes no rows, but may leave a fault.
inline void run(Fill work) { make_rows(Form::ANY, work); }

const Rows& rows_in(nb::handle object);
std::vector<const Batch*> equally_long(const std::vector<Object<Rows>>& inputs, Form form);

// What Python passes for a parameter of a kernel function.
template <class T>
using Argument = std::conditional_t<std::is_same_v<T, bool>, Flag,
                                    std::conditional_t<std::is_same_v<T, Chunk>, Borrowed, T>>;

enum Result { OWN_ROWS, BORROWED_ROWS, NO_ROWS };

inline void note_lender(nb::object& lender, const Borrowed& bytes) { lender = bytes.view; }
inline void note_lender(nb::object& lender, const Batch& in) {
  lender = nb::find(static_cast<const Rows&>(in));
}
template <class Other> void note_lender(nb::object&, const Other&) {}

template <Result RESULT, class Parameters, class Function, size_t... AT>
auto filling(Function fill, std::index_sequence<AT...>) {
  return [fill](Argument<std::tuple_element_t<AT, Parameters>>... arguments) {
    nb::object lender;
    if constexpr (RESULT == BORROWED_ROWS) (note_lender(lender, arguments), ...);
    Rows rows =
        make_rows(Form::ANY, lender, [&](Batch& out) { std::invoke(fill, arguments..., out); });
    if constexpr (RESULT != NO_ROWS) return rows;
  };
}

// Binds a function or a method whose last parameter is a batch to fill. Borrowed rows keep alive
// the one batch or chunk among its arguments.
template <Result RESULT = OWN_ROWS, class... All> auto filling(void (*fill)(All...)) {
  return filling<RESULT, std::tuple<All...>>(fill, std::make_index_sequence<sizeof...(All) - 1>());
}

template <Result RESULT = OWN_ROWS, class Self, class... All>
auto filling(void (Self::*fill)(All...)) {
  return filling<RESULT, std::tuple<Self&, All...>>(fill, std::index_sequence_for<All...>());
}

// Binds a function that makes a converter, with the forms that the converter takes and gives.
template <class... Parameters>
auto converter(Convert (*make)(Parameters...), Form takes = Form::VALUES,
               Form gives = Form::VALUES) {
  return [=](Argument<Parameters>... arguments) {
    return Converter{takes, gives, make(arguments...)};
  };
}

// Two ways to make one: from a class, and from a function that keeps no state.
template <class Class, class... Parameters> Convert construct(Parameters... arguments) {
  return Class(arguments...);
}

template <auto CONVERT> Convert stateless() {
  return [](const Row& row, Buffer& out) { CONVERT(row, out); };
}

}  // namespace dscli

namespace nanobind::detail {

template <> struct type_caster<std::string> {
  NB_TYPE_CASTER(std::string, const_name("str"))
  bool from_python(handle text, uint32_t, cleanup_list*) {
    return PyUnicode_Check(text.ptr()) && (value = dscli::encoded(text, "surrogateescape"), true);
  }
  static handle from_cpp(const Value& text, rv_policy, cleanup_list*) noexcept {
    return PyUnicode_DecodeUTF8(text.data(), text.size(), "backslashreplace");
  }
};

template <> struct type_caster<dscli::Text> {
  NB_TYPE_CASTER(dscli::Text, const_name("bytes"))
  bool from_python(handle bytes, uint32_t, cleanup_list*) noexcept {
    if (!PyBytes_Check(bytes.ptr())) return false;
    return value = Value(PyBytes_AS_STRING(bytes.ptr()), PyBytes_GET_SIZE(bytes.ptr())), true;
  }
  static handle from_cpp(Value bytes, rv_policy, cleanup_list*) noexcept {
    return PyBytes_FromStringAndSize(bytes.data(), bytes.size());
  }
};

template <> struct type_caster<dscli::Batch> : type_caster_base<dscli::Rows> {
  template <class> using Cast = dscli::Rows&;
};

template <> struct type_caster<dscli::Flag> {
  NB_TYPE_CASTER(dscli::Flag, const_name("bool"))
  bool from_python(handle object, uint32_t, cleanup_list*) {
    const int truth = dscli::enter_python([&] { return PyObject_IsTrue(object.ptr()); });
    if (truth < 0) raise_python_error();
    return value.holds = truth, true;
  }
};

template <> struct type_caster<dscli::Borrowed> {
  NB_TYPE_CASTER(dscli::Borrowed, const_name("typing_extensions.Buffer"))
  bool from_python(handle object, uint32_t, cleanup_list*) {
    value.view = dscli::python(PyMemoryView_FromObject, object.ptr());
    const Py_buffer* buffer = PyMemoryView_GET_BUFFER(value.view.ptr());
    value.size = buffer->len;
    value.data = value.size ? static_cast<const dscli::u8*>(buffer->buf) : dscli::bytes_of("");
    return PyBuffer_IsContiguous(buffer, 'C');
  }
};

// Python sees a row as its origin.
template <> struct type_caster<dscli::Row> {
  NB_TYPE_CASTER(dscli::Row, const_name("tuple[int, int, int]"))
  static handle from_cpp(const Value& row, rv_policy, cleanup_list*) noexcept {
    using Long = unsigned long long;
    const Long index = row.origin.index, position = row.origin.position;
    return dscli::enter_python([&] { return Py_BuildValue("IKK", row.source, index, position); });
  }
};

template <class Item> struct type_caster<std::vector<Item>> {
  NB_TYPE_CASTER(std::vector<Item>, io_name("collections.abc.Iterable[", "list[") +
                                        make_caster<Item>::Name + const_name("]"))
  bool from_python(handle iterable, uint32_t flags, cleanup_list* cleanup) {
    const object items = dscli::python(PySequence_Tuple, iterable.ptr());
    for (handle item : borrow<nanobind::tuple>(items)) {
      make_caster<Item> caster;
      if (item.is_none() || !caster.from_python(item, flags, cleanup)) return false;
      value.push_back(caster.operator cast_t<Item>());
    }
    return true;
  }
  static handle from_cpp(const Value& items, rv_policy, cleanup_list*) {
    list result;
    for (const Item& item : items) result.append(item);
    return result.release();
  }
};

}  // namespace nanobind::detail
