/* A small service with a fault to find: now and then an order takes far longer than the others. */
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define APART __attribute__((noinline))

enum shipping {
    STANDARD,
    EXPRESS,
};

static const char *const items[] = {"teapot", "lamp", "rug", "clock", "vase"};

APART int fetch_from_supplier(const char *item)
{
    usleep(12000);
    return 100 * (int)strlen(item);
}

/* The cache has room for one item too few. */
APART int price_of(const char *item)
{
    static struct {
        const char *item;
        int cents;
    } cache[4];
    for (size_t i = 0; i < sizeof cache / sizeof *cache; i++) {
        if (!cache[i].item) {
            cache[i].item = item;
            cache[i].cents = fetch_from_supplier(item);
        }
        if (cache[i].item == item)
            return cache[i].cents;
    }
    int cents = fetch_from_supplier(item);
    printf("the cache is full: %s is not kept\n", item);
    return cents;
}

APART double postage(enum shipping shipping, double kilograms)
{
    return (shipping == EXPRESS ? 9.5 : 4.0) + kilograms / 2;
}

APART int handle_order(int number)
{
    int cents = price_of(items[number % 5]);
    return cents + (int)(100 * postage(number % 3 ? STANDARD : EXPRESS, 1 + number % 4));
}

int main(void)
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* under Yama, only a parent could attach otherwise */
    puts("open for orders");
    fflush(stdout);
    for (int number = 0; handle_order(number) > 0; number = (number + 1) % 1000000)
        usleep(20000);
    return 1;
}
