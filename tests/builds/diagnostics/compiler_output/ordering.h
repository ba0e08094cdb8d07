template <int Depth> struct Level {
    template <class T> static bool before(T a, T b) { return Level<Depth - 1>::before(a, b); }
};
template <> struct Level<0> {
    template <class T> static bool before(T a, T b) { return a < b; }
};
template <class T> bool order(T a, T b) { return Level<7>::before(a, b); }
