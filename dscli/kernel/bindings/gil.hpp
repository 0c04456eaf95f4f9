// Letting go of the GIL and taking it again, safely while the interpreter exits.
#pragma once

#include <Python.h>
#include <cxxabi.h>
#include <unistd.h>

#include <exception>
#include <utility>

namespace dscli {

[[noreturn]] inline void park_thread() {
  for (;;) pause();
}

// Before 3.14, an exiting Python ends any other thread that asks for the GIL by unwinding its
// stack, which would abort the process or run destructors without the GIL. So whatever may take the
// GIL or run Python code goes through here, and such a thread sleeps instead, as it does in 3.14.
// The sanitizers misjudge such an unwinding: it throws no object, and leaves the stack poisoned.
template <class Enter>
__attribute__((no_sanitize("address", "null"))) auto enter_python(Enter enter) {
  try {
    return enter();
#ifdef __GLIBCXX__
  } catch (abi::__forced_unwind&) {
    park_thread();
#else
  } catch (...) {
    if (std::current_exception()) throw;  // libc++ has no type for that unwinding
    park_thread();
#endif
  }
}

// Holds the GIL or not for a scope, whichever was the case before.
class GilScope {
 public:
  explicit GilScope(bool held) : was_held_(!released_) { set(held); }
  GilScope(const GilScope&) = delete;
  ~GilScope() { set(was_held_); }

 private:
  // PyGILState_Ensure would look for this in an interpreter that may be gone.
  static inline thread_local PyThreadState* released_ = nullptr;
  bool was_held_;

  __attribute__((noinline)) static void set(bool held) {
    if (!held && !released_) released_ = PyEval_SaveThread();
    if (held && released_)
      enter_python([] { PyEval_RestoreThread(std::exchange(released_, nullptr)); });
  }
};

struct WithoutGil {
  GilScope released{false};
};

template <class Work> auto without_gil(Work work) {
  const WithoutGil scope;
  return work();
}

}  // namespace dscli
