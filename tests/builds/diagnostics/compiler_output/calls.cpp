#include "ordering.h"
struct Point { int x; };
void move(int steps);
void move(const char *name, int steps);
int main()
{
    move(1, 2, 3);
    order(Point{1}, Point{2});
}
