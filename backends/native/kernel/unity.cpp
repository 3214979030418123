// The kernel as one translation unit, so that the compiler can inline across its files.
#include "core.cpp"

// Kept apart: the sanitizer tests build the core without Python.
#include "bindings.cpp"
#include "nb_combined.cpp"
