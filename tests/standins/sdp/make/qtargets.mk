# A stand-in for the SDP's rules for one program. As there, `install` writes into the SDP by default.
NAME ?= $(notdir $(PROJECT_ROOT))
install_root := $(if $(USE_INSTALL_ROOT),$(INSTALL_ROOT_$(OS)),$(QNX_TARGET))

.PHONY: all install clean
all: $(NAME)

$(NAME): $(wildcard $(PROJECT_ROOT)/*.c)
	$(CC) $(CCFLAGS) $(CCOPTS) -o $@ $^ $(addprefix -l,$(LIBS)) $(LDOPTS)

install: $(NAME)
	mkdir -p $(install_root)/$(CPUVARDIR)/bin
	cp $(NAME) $(install_root)/$(CPUVARDIR)/bin

clean:
	rm -f $(NAME)
