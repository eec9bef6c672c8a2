"""C++ kernels, one submodule for each folder under native/."""
