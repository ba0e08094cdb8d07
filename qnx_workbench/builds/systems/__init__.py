"""The build systems: plain sources, make and CMake."""
