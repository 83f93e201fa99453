/* A second compilation unit. */
#include "shapes.h"

volatile long sink;

long elsewhere(struct point point, union either either, enum colour colour)
{
    mark(point.id);
    return either.whole[1] + colour;
}
