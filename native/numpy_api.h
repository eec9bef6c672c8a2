// NumPy's C API, for kernels that make or read an array for each record: through Python, that
// costs more than the record's data. module.cpp loads it.
#pragma once

#include <nanobind/nanobind.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_1_24_API_VERSION  // One build serves that and all later ones.
#define PY_ARRAY_UNIQUE_SYMBOL feedline_numpy_api
#ifndef FEEDLINE_LOADS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>
