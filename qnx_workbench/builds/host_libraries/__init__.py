"""The workbench's own versions of QNX's libraries, which let QNX programs build for Linux."""
