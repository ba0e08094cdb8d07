"""A small Linux guest for QEMU."""
