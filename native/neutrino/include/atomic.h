#ifndef NEUTRINO_ATOMIC_H
#define NEUTRINO_ATOMIC_H

/* They are inline, so that ThreadSanitizer sees them. Each `_value` form returns the old value. */
#define NEUTRINO_ATOMIC(name, operation, operand)                                                            \
    static __inline__ unsigned atomic_##name##_value(volatile unsigned *place, unsigned value)               \
    {                                                                                                        \
        return __atomic_fetch_##operation(place, operand, __ATOMIC_SEQ_CST);                                 \
    }                                                                                                        \
    static __inline__ void atomic_##name(volatile unsigned *place, unsigned value)                           \
    {                                                                                                        \
        atomic_##name##_value(place, value);                                                                 \
    }

NEUTRINO_ATOMIC(add, add, value)
NEUTRINO_ATOMIC(sub, sub, value)
NEUTRINO_ATOMIC(set, or, value)
NEUTRINO_ATOMIC(clr, and, ~value)
NEUTRINO_ATOMIC(toggle, xor, value)

#endif
