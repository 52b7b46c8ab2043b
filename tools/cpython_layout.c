/* Prints the offsets in capture/cpython/layout.py for the CPython whose headers it is built with:
 *   cc -I"$(python -c 'import sysconfig; print(sysconfig.get_path("include"))')" cpython_layout.c */
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>

#include "internal/pycore_interp.h"
#include "internal/pycore_runtime.h"
#if PY_MINOR_VERSION >= 11
#include "internal/pycore_frame.h"
#endif
#if PY_MINOR_VERSION >= 14
#include "internal/pycore_interpframe.h"
#endif

#define SHOW(name, type, field) printf("%s=%zu,\n", name, offsetof(type, field))

int main(void) {
  SHOW("interpreters", _PyRuntimeState, interpreters.head);
  SHOW("pthread", PyThreadState, thread_id);
  SHOW("code_name", PyCodeObject, co_name);
  SHOW("code_file", PyCodeObject, co_filename);
  SHOW("code_names", PyCodeObject, co_names);
  SHOW("code_constants", PyCodeObject, co_consts);
  SHOW("code_first_line", PyCodeObject, co_firstlineno);
  SHOW("code_lines", PyCodeObject, co_linetable);
  SHOW("tuple_items", PyTupleObject, ob_item);
  SHOW("cached_keys", PyHeapTypeObject, ht_cached_keys);
  SHOW("function_code", PyFunctionObject, func_code);
  SHOW("function_globals", PyFunctionObject, func_globals);
  SHOW("function_closure", PyFunctionObject, func_closure);
  printf("ascii_data=%zu,\n", sizeof(PyASCIIObject));
#if PY_MINOR_VERSION == 10
  SHOW("threads", PyInterpreterState, tstate_head);
  SHOW("current_frame", PyThreadState, frame);
  SHOW("frame_back", PyFrameObject, f_back);
  SHOW("frame_code", PyFrameObject, f_code);
  SHOW("frame_globals", PyFrameObject, f_globals);
  SHOW("frame_locals", PyFrameObject, f_localsplus);
  SHOW("frame_position", PyFrameObject, f_lasti);
  SHOW("code_variables", PyCodeObject, co_varnames);
  SHOW("code_bytes", PyCodeObject, co_code);
  SHOW("generator_frame", PyGenObject, gi_frame);
#else
  SHOW("threads", PyInterpreterState, threads.head);
  SHOW("frame_back", _PyInterpreterFrame, previous);
  SHOW("frame_globals", _PyInterpreterFrame, f_globals);
  SHOW("frame_locals", _PyInterpreterFrame, localsplus);
  SHOW("frame_owner", _PyInterpreterFrame, owner);
  SHOW("code_variables", PyCodeObject, co_localsplusnames);
  SHOW("code_bytes", PyCodeObject, co_code_adaptive);
  SHOW("code_handlers", PyCodeObject, co_exceptiontable);
  SHOW("generator_frame", PyGenObject, gi_iframe);
  SHOW("generator_state", PyGenObject, gi_frame_state);
#if PY_MINOR_VERSION < 13
  SHOW("current_frame", PyThreadState, cframe);
  SHOW("cframe_frame", _PyCFrame, current_frame);
  SHOW("frame_code", _PyInterpreterFrame, f_code);
  SHOW("frame_position", _PyInterpreterFrame, prev_instr);
#else
  SHOW("current_frame", PyThreadState, current_frame);
  SHOW("frame_code", _PyInterpreterFrame, f_executable);
  SHOW("frame_position", _PyInterpreterFrame, instr_ptr);
  SHOW("debug_interpreters", _Py_DebugOffsets, runtime_state.interpreters_head);
  SHOW("debug_threads", _Py_DebugOffsets, interpreter_state.threads_head);
#endif
#if PY_MINOR_VERSION < 14
  SHOW("frame_stack_top", _PyInterpreterFrame, stacktop);
#else
  SHOW("frame_stack_top", _PyInterpreterFrame, stackpointer);
#endif
#endif
#if PY_MINOR_VERSION < 12
  SHOW("gil", _PyRuntimeState, ceval.gil);
#else
  SHOW("gil", PyInterpreterState, ceval.gil);
#endif
}
