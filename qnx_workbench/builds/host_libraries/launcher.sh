# Runs a compiler with QNX's headers, and puts the library last if it links.
# neutrino.py sets these above: folder, and the functions run_compiler, with_old_c and with_library.
# Called by a compiler's name, it runs that compiler. Otherwise the compiler is its first argument.

PATH=${PATH#*"$folder/bin":}
if [ "${0##*/}" != with-neutrino ]; then set -- "${0##*/}" "$@"; fi

links=1 has_input='' has_c='' has_cxx='' is_value=1
case $1 in *++*) has_cxx=1 ;; esac
for word do
    if [ -n "$is_value" ]; then is_value=''; continue; fi
    case $word in
        -o|-x|-I|-L|-D|-U|-MF|-MT|-MQ|-include|-isystem|-Xlinker) is_value=1 ;;
        -c|-E|-S|-M|-MM|-r|-fsyntax-only|-nostdlib|-nodefaultlibs) links='' ;;
        -?*|*.h|*.hh|*.hpp|*.hxx) ;;
        *.c) has_input=1 has_c=1 ;;
        *.cc|*.cpp|*.cxx|*.c++|*.C) has_input=1 has_cxx=1 ;;
        *) has_input=1 ;;
    esac
done

steps=run_compiler
[ -z "$links" ] || [ -z "$has_input" ] || steps="with_library $steps"
[ -z "$has_c" ] || [ -n "$has_cxx" ] || steps="with_old_c $steps"
$steps "$@"
