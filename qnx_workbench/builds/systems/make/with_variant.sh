# Runs a compiler with a variant's flags after its own.
# variant.py sets these above: folder, and the functions compile and link.
# Called by a compiler's name, it runs that compiler. Otherwise the compiler is its first argument.

PATH=${PATH#*"$folder/bin":}
if [ "${0##*/}" != with-variant ]; then set -- "${0##*/}" "$@"; fi

step=link has_input='' is_value=1
for word do
    if [ -n "$is_value" ]; then is_value=''; continue; fi
    case $word in
        -o|-x|-I|-L|-D|-U|-MF|-MT|-MQ|-include|-isystem|-Xlinker) is_value=1 ;;
        -c|-E|-S|-M|-MM|-r|-A|-fsyntax-only) step=compile ;;
        -?*) ;;
        *) has_input=1 ;;
    esac
done
[ -n "$has_input" ] || exec "$@"
$step "$@"
