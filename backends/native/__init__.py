"""The in-house engine: a Python compiler over a C++ kernel."""
