# Takes qcc's arguments, and compiles for the build's platform whatever -V they name.
# qcc_wrapper.py sets these above: folder, name, os, arch, is_qcc, keeps_arch, versions, run_cc and run_cxx.

# The real compiler may have the same name.
PATH=${PATH#*"$folder":}

variant='' is_cxx='' links=1 wants_cxx_library='' is_static='' archive='' pending=''
[ "$name" = qcc ] || is_cxx=1

for word do
    shift
    case $pending in
        -V) variant=$word pending=''; continue ;;
        -A) archive=$word pending=''; continue ;;
        drop) pending=''; continue ;;
        keep) pending=''; set -- "$@" "$word"; continue ;;
    esac
    case $word in
        -V) pending=-V; continue ;;
        -V*) variant=${word#-V}; continue ;;
        -o|-Xlinker|-MF|-MT|-MQ) pending=keep ;;
        -c|-E|-S) links='' ;;
    esac
    if [ -z "$is_qcc" ]; then
        case $word in
            -lang-c++) is_cxx=1; continue ;;
            -Y|-N) [ "$word" = -N ] || wants_cxx_library=1; pending=drop; continue ;;
            -Y_*) wants_cxx_library=1; continue ;;
            -A|-a) pending=-A; continue ;;
            -lang-c|-nopipe|-bootstrap|-EL|-N[0-9]*|-w[1-8]|-Wc,-auxbase*) continue ;;
            -w0) word=-w ;;
            -w9) word=-Wall ;;
            -vv) word=-v ;;
            -nostartup) word=-nostartfiles ;;
            -Bstatic|-Bdynamic) is_static=1 word=-Wl,$word ;;
            # To the compiler proper, -MD and -MMD take a file, as they do after gcc's -Wp.
            -Wc,-M*) word=-Wp,${word#-Wc,} ;;
            -Wc,*)
                rest=${word#-Wc,},
                while [ -n "$rest" ]; do
                    [ -z "${rest%%,*}" ] || set -- "$@" "${rest%%,*}"
                    rest=${rest#*,}
                done
                continue ;;
        esac
    fi
    if [ "$os" = linux ]; then
        case $word in
            -lsocket|-lregex|-lc++fs) continue ;;
            -lc++) word=-lstdc++ ;;
            -D_QNX_SOURCE) set -- "$@" -D_DEFAULT_SOURCE ;;
            -[IL]"${QNX_TARGET:-//none}"/*) continue ;;
        esac
    fi
    set -- "$@" "$word"
done

case $variant in
    *_gpp) library=_gpp ;;
    *_cxx) library=_cxx ;;
    *) library='' ;;
esac

if [ -n "$is_qcc" ]; then
    # A version that this SDP lacks gives way to its default.
    case " $versions " in
        *" ${variant%%,*} "*) version=${variant:+${variant%%,*},} ;;
        *) version='' ;;
    esac
    if [ "$pending" = -V ]; then
        set -- "$@" -V
    elif [ -n "$keeps_arch" ] && [ -n "$variant" ]; then
        set -- "-V$version${variant#*,}" "$@"
    else
        set -- "-V${version}gcc_nto$arch$library" "$@"
    fi
    [ -z "$is_cxx" ] || run_cxx "$@"
    run_cc "$@"
fi

for word do
    shift
    case $word in
        # When it links, qcc takes -M as asking for a map.
        -M) [ -n "$links" ] && [ -n "$variant" ] && continue ;;
        *.o) ;;
        *) [ -z "$archive" ] || continue ;;
    esac
    set -- "$@" "$word"
done
[ -z "$archive" ] || exec ${AR:-ar} rcs "$archive" "$@"
if [ -n "$links" ]; then
    [ -z "$is_static" ] || set -- "$@" -Wl,-Bdynamic
    [ "$os" != linux ] || [ -z "$library$wants_cxx_library" ] || set -- "$@" -lstdc++
fi
[ -z "$is_cxx" ] || run_cxx "$@"
run_cc "$@"
