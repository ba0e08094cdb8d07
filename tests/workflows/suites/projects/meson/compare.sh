#!/usr/bin/env sh
[ "$("$1" say)" = "from the environment" ] && "$1" "$2"
