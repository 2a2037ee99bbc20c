"""The operators, as expressions. One that C++ has too keeps the same fields in the same order."""
