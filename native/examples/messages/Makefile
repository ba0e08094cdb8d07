PROGRAMS = server client device
CFLAGS ?= -g -O0 -Wall -Wextra

all: $(PROGRAMS)

$(PROGRAMS): %: %.c counter.h
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $<

clean:
	rm -f $(PROGRAMS)

.PHONY: all clean
