# A stand-in for the SDP's settings. As there, the folder that make runs in chooses the compiler.
MKFILES_ROOT := $(QNX_TARGET)/usr/include/mk
PROJECT_ROOT := $(abspath $(dir $(filter %common.mk,$(MAKEFILE_LIST))))
levels := $(subst -, ,$(subst /, ,$(CURDIR:$(PROJECT_ROOT)%=%)))
OS := $(filter nto linux,$(levels))
CPUVARDIR := $(if $(filter aarch64,$(levels)),aarch64le,x86_64)
CC := $(if $(filter nto,$(OS)),$(QNX_HOST)/usr/bin/qcc -Vgcc_nto$(CPUVARDIR),gcc)
