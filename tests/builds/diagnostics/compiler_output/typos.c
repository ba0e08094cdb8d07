int count_items(int limit);
int count_items(long limit) { return y; }
int main(void)
{
	int unused, colour = 1;
    /* é */ printf("%d\n", color);
    return colour
}
