"""Makes gdb show C++'s standard types as their values. All but `loading` runs inside gdb's own Python."""
