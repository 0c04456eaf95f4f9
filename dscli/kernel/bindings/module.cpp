// The module itself, and the bodies of what python.hpp declares.
#include "bindings/python.hpp"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace dscli {

nb::object owned(PyObject* result) {
  if (!result) nb::raise_python_error();
  return nb::steal(result);
}

std::string encoded(nb::handle text, const char* errors) {
  return std::string(nb::cast<Text>(owned(PyUnicode_AsEncodedString(text.ptr(), "utf-8", errors))));
}

size_t index_of(Text name, const char* const* names, size_t count) {
  const size_t position = std::find(names, names + count, name) - names;
  if (name.empty() || position == count) throw nb::key_error(std::string(name).c_str());
  return position;
}

Rows::Rows(Rows&&) noexcept = default;

Rows::~Rows() {
  enter_python([&] { Py_XDECREF(lenders.release().ptr()); });
}

Rows make_rows(Form form, nb::handle lenders, Fill fill) {
  Rows sound(form, lenders);
  without_gil([&] { fill.invoke(fill.closure, sound), sound.finish(); });
  if (!sound.fault) return sound;
  const Fault fault = *std::exchange(sound.fault, std::nullopt);
  const Row at = sound.fault_at;
  const nb::object type = attribute(python(PyImport_ImportModule, "dscli.kernel"), "Fault");
  const nb::object error = call(type, fault.code, fault.message, fault.field, at, std::move(sound));
  PyErr_SetObject(type.ptr(), error.ptr());
  nb::raise_python_error();
}

const Rows& rows_in(nb::handle object) {
  if (!nb::isinstance<Rows>(object)) throw nb::type_error("expected Rows");
  return nb::cast<const Rows&>(object);
}

std::vector<const Batch*> equally_long(const std::vector<Object<Rows>>& inputs, Form form) {
  std::vector<const Batch*> batches;
  require(!inputs.empty(), "there must be a batch");
  for (nb::handle input : inputs) {
    batches.push_back(&rows_in(input).as(form));
    require(batches.back()->rows.size() == batches[0]->rows.size(),
            "the batches must be equally long");
  }
  return batches;
}

static void translate(const std::exception_ptr& error, void*) {
  if (!error) park_thread();  // not an exception but the end of this thread: see gil.hpp
  try {
    std::rethrow_exception(error);
  } catch (const WrongForm& wrong) {
    PyErr_SetString(PyExc_TypeError, wrong.what());
  } catch (const Fault& fault) {
    PyErr_SetString(PyExc_RuntimeError, fault.message.c_str());
  }
}

// glibc hands freed blocks back to the system, until it has seen a larger one freed. Unlike
// `keep_freed_memory`, this overrides nothing that a host program has set.
static void show_large_block() {
  void* volatile block = std::malloc(16 << 20);
  std::free(block);
}

static void keep_freed_memory() {
#ifdef __GLIBC__
  mallopt(M_MMAP_THRESHOLD, 8 << 20);
  mallopt(M_TRIM_THRESHOLD, 32 << 20);
  mallopt(M_TOP_PAD, 2 << 20);
#endif
}

static void limit_arenas([[maybe_unused]] int most) {
#ifdef __GLIBC__
  mallopt(M_ARENA_MAX, most);
#endif
}

static void release_freed_memory() {
#ifdef __GLIBC__
  without_gil([] { malloc_trim(0); });
#endif
}

#define BIND(subject)                \
  void bind_##subject(nb::module_&); \
  bind_##subject(module)

// Each has a file here. A class must be bound before the functions that name it.
static void bind_subjects(nb::module_& module) {
  BIND(rows);
  BIND(values);
  BIND(formats);
  BIND(expressions);
  BIND(records);
  BIND(padding);
  BIND(ordering);
  BIND(reports);
  BIND(indexing);
  BIND(columns);
  BIND(seeking);
  BIND(text);
  BIND(statistics);
  BIND(tokens);
  BIND(training_formats);
  BIND(words);
  BIND(images);
}

}  // namespace dscli

NB_MODULE(_native, module) {
  using namespace dscli;
  nb::set_leak_warnings(false);  // daemon threads may hold batches at exit
  nb::register_exception_translator(translate);
  bind_subjects(module);
  show_large_block();
  module.def(
      "keep_freed_memory", keep_freed_memory,
      "Has the allocator reuse batch-sized blocks, for the whole process: page faults are slow.");
  module.def("limit_arenas", limit_arenas,
             "Has threads share the allocator's heaps, each of which keeps what was freed in it.");
  module.def("release_freed_memory", release_freed_memory);
}
