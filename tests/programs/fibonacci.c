/* Calls one function 177 times. gcc inlines it into itself. */
static volatile int ten = 10;

static int fibonacci(int n)
{
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

int main(void)
{
    return fibonacci(ten) - 55;
}
