"""Work that takes several parts of the workbench, such as building, running and then reading a crash."""
