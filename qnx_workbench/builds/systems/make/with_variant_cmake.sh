# Runs cmake for a Makefile, and gives the variant to each folder that it configures.
# variant.py sets these above: folder, and script.

# CMake would remember a wrapped compiler for good.
PATH=${PATH#*"$folder/bin":}
[ -z "$CC" ] || CC=${CC#"$folder/with-variant "}
[ -z "$CXX" ] || CXX=${CXX#"$folder/with-variant "}

for word do
    case $word in
        -E|-P|--build|--install|--open|--workflow|--find-package|--version|--help*) exec cmake "$@" ;;
    esac
done
exec cmake "-DCMAKE_PROJECT_INCLUDE=$script" "$@"
